// The transition that ends one of `LevelTracker`'s windows.
#pragma once

#include <optional>

#include "fastvfa/rules/transition.hpp"

namespace fastvfa {

// The fields mean the same as in `Transition`, which a step keeps in registers, and so cannot pass
// on.
struct WindowEnd {
  FeatureVector x;
  std::optional<FeatureVector> next_x;
  Mask next_mask;
  int action;
  const int* action_entries;
  double reward;
  int64_t step;
  Source source;

  const int* entries() const { return action_entries ? action_entries : &action; }
};

}  // namespace fastvfa
