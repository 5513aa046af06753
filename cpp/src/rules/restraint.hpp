// Keeps an off-policy rule's values from running away on actions that another policy chose.
#pragma once

#include <algorithm>

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

// Nothing runs away within the first few transitions, whose rewards say little about the others.
inline bool may_need_restraint(const Transition& t) {
  constexpr int64_t kUnrestrainedSteps = 100;
  return t.source != Source::own && t.step >= kUnrestrainedSteps;
}

// Another policy's data hold too few of the states and actions that the values bootstrap from, so
// an overestimate can feed itself. This limits the next state's value to what the rewards could add
// up to, or to the initial value if that is larger.
template <class R>
[[gnu::always_inline]] inline double feasible(double next_value, const Transition& t,
                                              const R& rule) {
  if (!rule.has_bounded_values || t.discount == 1) return next_value;
  const Level& level = rule.levels()[0];
  const double reward = std::max(rule.largest_reward_seen(), std::abs(t.reward));
  const double bound = std::max(reward / (1 - t.discount), level.reach);
  return std::clamp(next_value, -bound - level.value, bound - level.value);
}

// A trace that runs through such actions converges only if the two policies are close (Harutyunyan
// and others 2016), so it is cut as Watkins's is.
template <class R>
[[gnu::always_inline]] inline void restrain(Transition& t, const R& rule) {
  if (!t.was_greedy) t.trace_ratio = 0;
  t.next_value = feasible(t.next_value, t, rule);
}

}  // namespace fastvfa
