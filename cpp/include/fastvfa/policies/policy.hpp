// Policies: from the values of the actions in one state to a choice. Every argmax, tie and mask is
// handled here.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "fastvfa/base/errors.hpp"
#include "fastvfa/base/random.hpp"
#include "fastvfa/base/transitions.hpp"

namespace fastvfa {

inline void check_mask(Mask mask, int n_actions) {
  require(!mask || std::any_of(mask, mask + n_actions, [](uint8_t legal) { return legal != 0; }),
          "the mask allows no action; expected at least one");
}

// The index of the first maximum, and whether another value ties with it.
std::pair<int, bool> first_greatest(std::span<const double> values);

// A view of one state's action values, with the best and second-best values of the legal actions.
template <class Number = double>
struct ActionValues {
  static constexpr Number kLowest = -std::numeric_limits<Number>::infinity();

  // The mask must allow at least one action.
  [[gnu::always_inline]] ActionValues(std::span<const Number> given, Mask legal)
      : values(given), mask(legal) {
    // With this many actions, vector instructions beat the plain loop.
    if constexpr (std::is_same_v<Number, double>) {
      if (values.size() >= 24 && !mask) {
        const auto [place, tied] = first_greatest(values);
        best = place;
        greatest = values[place];
        if (tied) runner_up = greatest;
        return;
      }
    }
    for (int action = 0; action < size(); ++action) {
      if (!is_legal(action)) continue;
      // The processor cannot predict which action wins, so this avoids a branch.
      best += (action - best) & -int{values[action] > greatest};
      runner_up = std::max(runner_up, std::min(values[action], greatest));
      greatest = std::max(values[action], greatest);
    }
  }

  int size() const { return static_cast<int>(values.size()); }
  bool is_legal(int action) const { return !mask || mask[action]; }

  std::span<const Number> values;
  Mask mask;
  int best = 0;  // the first of the best legal actions
  Number greatest = kLowest, runner_up = kLowest;
};

// The greedy step of policy iteration: the best legal action and its value, given `value(action)`.
// The current action wins a tie to within rounding, so that iteration cannot cycle among equals.
template <class Value>
std::pair<int, double> improved_action(int current, int n_actions, Mask mask, Value value) {
  std::pair best{current, value(current)};
  for (int action = 0; action < n_actions; ++action) {
    if (action == current || !mask[action]) continue;
    const double rival = value(action);
    if (rival > best.second + 1e-10 * std::abs(best.second)) best = {action, rival};
  }
  return best;
}

// With probability `epsilon`, a uniformly random legal action. Otherwise a softmax of the values at
// `temperature`, or if that is zero, the best action with ties broken at random.
struct Policy {
  double epsilon = 0, temperature = 0;

  struct Choice {
    int action;
    double value;
  };

  // Draws an action. The best one's value is known before its number, so it is not looked up.
  [[gnu::always_inline]] Choice choose_with_value(const ActionValues<>& q, Random& random) const {
    const auto with_value = [&](int action) { return Choice{action, q.values[action]}; };
    if (temperature > 0) [[unlikely]] {
      return with_value(choose_by_softmax(*this, q, random));
    }
    if (epsilon > 0 && random.uniform() < epsilon) {
      return with_value(draw(q.values, q.mask, q.kLowest, random));
    }
    if (q.runner_up < q.greatest) return {q.best, q.greatest};
    return with_value(draw(q.values, q.mask, q.greatest, random));
  }

  [[gnu::always_inline]] int choose(const ActionValues<>& q, Random& random) const {
    return choose_with_value(q, random).action;
  }

  // The mean value of the action that `choose` would draw.
  [[gnu::always_inline]] double expected(const ActionValues<>& q) const {
    double sum = 0;
    int count = 0;
    for (int action = 0; action < q.size(); ++action) {
      if (!q.is_legal(action)) continue;
      sum += q.values[action];
      ++count;
    }
    const double usual = temperature > 0 ? softmax_mean(q, temperature) : q.greatest;
    return usual + epsilon * (sum / count - usual);
  }

  // Writes the probability with which `choose` would draw each action.
  void probabilities(const ActionValues<>& q, double* out) const;

 private:
  // These are static and take copies, so that the inlined ε-greedy path can stay in registers.
  static int draw(std::span<const double> values, Mask mask, double least, Random& random);
  static int choose_by_softmax(Policy policy, ActionValues<> q, Random& random);
  static double softmax_mean(ActionValues<> q, double temperature);
};

}  // namespace fastvfa
