// Temporally extended ε-greedy (Dabney, Ostrovski and Barreto 2021): a random action is held for a
// random number of steps. Independent random steps cancel out, and so never build up momentum.
#pragma once

#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/policies/branches.hpp"

namespace fastvfa {

// What one episode is holding in each branch.
class HeldActions {
 public:
  void release() { steps_left_.clear(); }

  // Writes the next action: a held one while it is legal, or else one that the policy draws.
  void choose(const Branches& branches, const Policy& policy, const double* values, Mask mask,
              Random& random, int* action);

  void serialize(Archive& archive, const Branches& branches);

 private:
  std::vector<int> entries_, steps_left_;
};

}  // namespace fastvfa
