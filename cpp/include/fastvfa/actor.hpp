// Whatever chooses actions in a loop.
#pragma once

#include "fastvfa/transitions.hpp"

namespace fastvfa {

class Actor {
 public:
  virtual ~Actor() = default;

  virtual int begin(const Observation& obs, Mask mask) = 0;

  // Returns kNoAction when the episode ends.
  virtual int step(const Outcome& outcome) {
    return outcome.ends_episode() ? kNoAction : begin(outcome.obs, outcome.mask);
  }

  // Changes when the actor starts or leaves an episode, so a loop can tell if its own is still
  // open.
  virtual int64_t episode_token() const { return 0; }
};

}  // namespace fastvfa
