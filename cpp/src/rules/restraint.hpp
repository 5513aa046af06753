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

// The values bootstrap from states that the data do not weight to match, so an overestimate can
// feed itself. This limits the value of the next state to what the rewards could add up to.
template <class R>
[[gnu::always_inline]] inline double feasible(double next_value, const Transition& t,
                                              const R& rule) {
  // If each transition has its own discount, later ones may be discounted less.
  if (t.discount_given || t.discount == 1) return next_value;
  const double bound = std::max(rule.reward_bound(), std::abs(t.reward)) / (1 - t.discount);
  const double level = rule.levels()[0].value;
  return std::clamp(next_value, -bound - level, bound - level);
}

// A trace that runs through such actions converges only if the two policies are close (Harutyunyan
// and others 2016), so it is cut as Watkins's is.
template <class R>
[[gnu::always_inline]] inline void restrain(Transition& t, const R& rule) {
  if (!t.was_greedy) t.trace_ratio = 0;
  t.next_value = feasible(t.next_value, t, rule);
}

}  // namespace fastvfa
