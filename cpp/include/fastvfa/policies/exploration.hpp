// How an agent's policy changes as it learns.
#pragma once

#include <optional>

#include "fastvfa/base/schedule.hpp"
#include "fastvfa/policies/policy.hpp"

namespace fastvfa {

struct Exploration {
  // Outside its own episodes, an agent may be greedy without being asked to be.
  enum class Greedy { never, after_logs_only, always };

  // The schedule alone gives ε-greedy. With a temperature, the rest of the policy is a softmax.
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
};

}  // namespace fastvfa
