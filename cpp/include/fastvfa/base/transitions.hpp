// What follows an action: one outcome, or a table of transitions in time order.
#pragma once

#include <cstdint>

#include "fastvfa/base/observation.hpp"

namespace fastvfa {

// Which actions are legal, one byte each; null means all.
using Mask = const uint8_t*;

inline constexpr int kNoAction = -1;

struct Outcome {
  Observation obs{};  // not read after termination
  double reward = 0;
  bool terminated = false, truncated = false;
  Mask mask = nullptr;
  const double* rewards = nullptr;  // one for each output; null gives each `reward`

  bool ends_episode() const { return terminated || truncated; }
};

// A view of a table with a row for each transition. Every column after `truncated` may be null.
// Actions count from zero.
struct Transitions {
  Observations obs, next_obs;
  const double* reward = nullptr;
  const uint8_t *terminated = nullptr, *truncated = nullptr;
  const int32_t *action = nullptr, *next_action = nullptr;
  const double *rho = nullptr, *discount = nullptr;
  const uint8_t* next_mask = nullptr;
  size_t reward_width = 0;  // not zero if each row has a reward for each output
  size_t action_width = 1;  // an action has an entry for each of the agent's branches

  size_t rows() const { return obs.rows; }
};

}  // namespace fastvfa
