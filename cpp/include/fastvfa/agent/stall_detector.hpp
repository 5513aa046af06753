// Notices when a falling step size has become too small for what is left to learn.
//
// Weights that have converged wander back and forth, so their net movement over several intervals
// is no longer than that of a random walk. Weights that are held back keep moving one way (compare
// Pesme, Dieuleveut and Flammarion 2020). A short hashed sketch stands in for the weights.
#pragma once

#include <array>
#include <optional>

#include "fastvfa/features/constant_fit.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class StallDetector {
 public:
  // Whether an interval has passed since the last look. `pass` is the number of steps that take as
  // long as reading every weight does, which has to stay a small part of the cost.
  bool is_due(int64_t age, double pass) const {
    const double interval = std::max({static_cast<double>(age) / 24, 512.0, 16 * pass});
    return static_cast<double>(age - last_look_) >= interval;
  }

  // Takes a look at a predictor's weights. `constant` is set if they have to hold the level.
  bool has_stalled(int64_t age, Rule& rule, const std::optional<ConstantFit>& constant);

  void serialize(Archive& archive);

 private:
  using Sketch = std::array<double, 64>;

  Sketch first_{}, latest_{};
  double path_ = 0;  // the sum of the intervals' squared movements
  int64_t looks_ = 0, last_look_ = 0;
};

}  // namespace fastvfa
