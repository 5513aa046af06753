// Notices when a falling step size has become too small for what is left to learn.
//
// Weights that have converged wander back and forth, so their net movement over several intervals
// is no longer than that of a random walk. Weights that are held back keep moving one way (compare
// Pesme, Dieuleveut and Flammarion 2020). A short hashed sketch stands in for the weights.
#pragma once

#include <array>

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class StallDetector {
 public:
  // Looks at the weights if an interval has passed since it last did, and returns whether they have
  // stalled. `active` is the number of features that one step touches.
  bool has_stalled(Rule& rule, int64_t age, double active);

  void serialize(Archive& archive);

 private:
  using Sketch = std::array<double, 64>;

  Sketch first_{}, latest_{};
  double path_ = 0;  // the sum of the intervals' squared movements
  int64_t looks_ = 0, last_look_ = 0;
};

}  // namespace fastvfa
