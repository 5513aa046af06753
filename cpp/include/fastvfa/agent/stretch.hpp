// A stretch of steps in the middle of one environment's episode.
//
// Nothing ends or pauses within it, so a loop can leave all of them to an actor in one call.
#pragma once

#include "fastvfa/base/interrupt_check.hpp"
#include "fastvfa/envs/environment.hpp"

namespace fastvfa {

struct Stretch {
  // Returns whether the actor should answer `outcome`, and if so counts it.
  [[gnu::always_inline]] bool goes_on() {
    if (room == 0 || outcome->ends_episode()) return false;
    if (interrupts.due()) [[unlikely]] {
      is_check_due = true;
      return false;
    }
    --room;
    episode_return += outcome->reward;
    total_reward += outcome->reward;
    return true;
  }

  // Answers `outcome` with this action.
  void take(int action) { outcome = &env.step(action); }

  Environment& env;
  InterruptCheck& interrupts;
  const Outcome* outcome;  // the latest, which has not been answered
  int64_t room;            // how many more steps it may have
  double episode_return, total_reward;
  bool is_check_due = false;  // it stopped so that the loop can handle interrupts
};

}  // namespace fastvfa
