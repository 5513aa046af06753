// Temporally extended ε-greedy (Dabney, Ostrovski and Barreto 2021): some random actions are held
// for a random number of steps. Independent random steps cancel out, and so never build up
// momentum.
#pragma once

#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/features/feature_vector.hpp"
#include "fastvfa/policies/branches.hpp"

namespace fastvfa {

// What one episode is holding in each branch.
class HeldActions {
 public:
  void release() { steps_left_.clear(); }

  // Writes the next action in the state `x`. A hold ends early if its action is illegal, or has
  // left the state as it was.
  void choose(const Branches& branches, const Policy& policy, const FeatureVector& x,
              const double* values, Mask mask, Random& random, int* action);

  void serialize(Archive& archive, const Branches& branches);

 private:
  std::vector<int> entries_, steps_left_;
  int64_t digest_ = 0;  // of the last state, if any action was being held there
};

}  // namespace fastvfa
