// The interface of anything that chooses the actions in a loop.
#pragma once

#include "fastvfa/agent/stretch.hpp"
#include "fastvfa/envs/vector_env.hpp"

namespace fastvfa {

class Actor {
 public:
  virtual ~Actor() = default;

  // How many numbers make up one action: one for each of its `Branches`.
  virtual int action_width() const { return 1; }

  // Returns the environment's next action, or its first number. After the end of an episode, the
  // result is ignored.
  virtual int respond(const Event& event) = 0;

  // Writes the action for each event, in order. An actor overrides this to value them in one batch,
  // and has to if its actions are wider than one number.
  virtual void respond_to_all(std::span<const Event> events, int* actions) {
    for (const Event& event : events) *actions++ = respond(event);
  }

  // Answers each outcome of the stretch as `respond` would. An actor overrides this to work out
  // only once what its steps have in common.
  virtual void play(Stretch& stretch) {
    while (stretch.goes_on()) stretch.take(respond({.outcome = stretch.outcome}));
  }

  // A number that changes whenever the actor leaves an episode. A loop compares it between runs,
  // to tell whether the actor has been used elsewhere in the meantime.
  virtual int64_t episode_token() const { return 0; }
};

}  // namespace fastvfa
