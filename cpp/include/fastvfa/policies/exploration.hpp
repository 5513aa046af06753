// How an agent's policy changes as it learns.
#pragma once

#include <optional>

#include "fastvfa/base/schedule.hpp"
#include "fastvfa/policies/policy.hpp"

namespace fastvfa {

struct Exploration {
  // When the agent acts greedily by default, outside the episodes that it learns from.
  enum class Greedy { never, after_logs_only, always };

  // With only `chance`, the policy is ε-greedy. With `softmax`, a schedule of temperatures, a
  // softmax replaces the greedy choice. Throws if a schedule is out of range.
  Exploration(const Schedule& chance = {}, std::optional<Schedule> softmax = {},
              Greedy when = Greedy::never, bool by_rule = false)
      : epsilon(chance.checked(1, "epsilon")),
        temperature(softmax.value_or(Schedule{})),
        greedy(when),
        rule_sets_temperature(by_rule) {
    if (!softmax) return;
    require_between(temperature.start, 1e-40, kLargestNumber, "temperature");
    require_between(temperature.end, 1e-40, kLargestNumber, "temperature");
  }

  Policy at(int64_t step) const { return {epsilon.at(step), temperature.at(step)}; }

  Schedule epsilon, temperature;
  Greedy greedy;
  bool rule_sets_temperature;  // the rule's own `SoftmaxRule::temperature` replaces the schedule

  // Some random actions are held, as `HeldActions` does. The rule's target must not be `sampled`.
  bool holds_actions = false;

  // Where rewards are rare, ε falls with their number instead of with the steps, since until they
  // come there is nothing to exploit. It needs a rule that is a `RewardCounter`.
  bool waits_for_rewards = false;
};

}  // namespace fastvfa
