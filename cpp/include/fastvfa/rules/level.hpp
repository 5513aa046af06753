// The part of a value that every state shares.
#pragma once

#include <algorithm>
#include <cmath>

namespace fastvfa {

// A rule's weights give each value less `value`. Over a long horizon that shared part is far larger
// than the differences between states, and TD would need many horizons to learn it state by state.
// So it is kept apart, and learned from all the transitions together (see `LevelTracker`).
struct Level {
  double value = 0;
  double rate = 0;   // what the differential form takes from each reward
  double moved = 0;  // the sum of the shifts that went into the weights, instead of into `value`
  double reach = 0;  // the size of any initial value or optimism; positive once the level has moved

  void raise(double shift) {
    value += shift;
    reach = std::max(reach, std::abs(shift));
  }

  // The reward that leaves the TD error the same when `value` is left out of both states' values.
  double centered(double reward, double discount, double steps = 1) const {
    return reward - (steps * rate + (1 - discount) * value);
  }
};

}  // namespace fastvfa
