// The value that a transition bootstraps from.
#pragma once

#include "fastvfa/agent/stream.hpp"
#include "fastvfa/rules/transition.hpp"

namespace fastvfa {

// Fills in the transition's target from the next state's values, and notes it in the stream.
[[gnu::always_inline]] inline void form_target(Target target, const ActionValues<>& next,
                                               const Policy& policy, Transition& t,
                                               Stream& stream) {
  if (target == Target::greatest) {
    t.next_value = next.greatest;
  } else if (target == Target::sampled && t.next_action != kNoAction) {
    t.next_value = next.values[t.next_action];
  } else {
    // Sarsa does not guess a next action that it was not told. It takes the mean for now, and
    // revises the update when the next transition shows the action.
    t.next_value = policy.expected(next);
    t.may_be_revised = target == Target::sampled && t.discount != 0;
    if (t.may_be_revised) stream.unsettled_discount = t.discount;
  }
  t.next_greedy_action = next.best;
  stream.greatest = next.greatest;
  stream.bootstrap = t.next_value;
}

}  // namespace fastvfa
