// The value that a transition bootstraps from.
#pragma once

#include <optional>

#include "fastvfa/agent/stream.hpp"
#include "fastvfa/rules/transition.hpp"

namespace fastvfa {

struct Bootstrap {
  double value = 0, greatest = 0;
  bool awaits_action = false;  // `value` stands in for that of a next action that is not yet known
};

// The value of an action, or nothing for `kNoAction`.
[[gnu::always_inline]] inline std::optional<double> value_of(const ActionValues<>& q, int action) {
  return action == kNoAction ? std::nullopt : std::optional(q.values[action]);
}

// `taken` is the value of the next action, if that is known.
[[gnu::always_inline]] inline Bootstrap bootstrap_from(const ActionValues<>& next, Target target,
                                                       const Policy& policy,
                                                       std::optional<double> taken) {
  if (target == Target::sampled && taken) return {*taken, next.greatest};
  if (target == Target::greatest) return {next.greatest, next.greatest};
  // Sarsa does not guess a next action that it was not told. It takes the mean for now, and revises
  // the update when the next transition shows the action.
  return {policy.expected(next), next.greatest, target == Target::sampled};
}

// The same for several branches, where `next_action` is null if it is not known. It also writes the
// best action to `greedy`.
inline Bootstrap mean_over(const Branches& branches, Target target, const double* values, Mask mask,
                           const Policy& policy, const int* next_action, int* greedy) {
  Bootstrap sum;
  for (int branch = 0; branch < branches.count(); ++branch) {
    const ActionValues<> q = branches.of(branch, values, mask);
    const int first = branches.start(branch);
    const int action = next_action ? next_action[branch] - first : kNoAction;
    const Bootstrap own = bootstrap_from(q, target, policy, value_of(q, action));
    sum = {sum.value + own.value, sum.greatest + own.greatest, own.awaits_action};
    greedy[branch] = first + q.best;
  }
  return {sum.value / branches.count(), sum.greatest / branches.count(), sum.awaits_action};
}

// Fills in the transition's target, and notes it in the stream.
[[gnu::always_inline]] inline void note_target(const Bootstrap& bootstrap, Transition& t,
                                               Stream& stream) {
  t.next_value = stream.bootstrap = bootstrap.value;
  stream.greatest = bootstrap.greatest;
  t.may_be_revised = bootstrap.awaits_action && t.discount != 0;
  if (t.may_be_revised) stream.unsettled_discount = t.discount;
}

}  // namespace fastvfa
