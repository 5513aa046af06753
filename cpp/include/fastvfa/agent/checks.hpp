// A transition before its observations are encoded, and the checks on its other fields.
#pragma once

#include <optional>

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

struct RawTransition {
  Observation obs{};
  int action = 0;
  Outcome outcome{};
  int next_action = kNoAction;
  double rho = 1;
  std::optional<double> discount{};  // in place of γ

  // For a rule with several branches, each action's entry in every branch. `action` and
  // `next_action` are then those of the first.
  const int *entries = nullptr, *next_entries = nullptr;

  const double* next_values = nullptr;  // as `Transition` has them
};

// Throws std::invalid_argument if a reward is out of range, or the mask allows no action.
inline void check_outcome(const Outcome& outcome, const Rule& rule) {
  const auto check_reward = [largest = rule.traits().largest_reward](double reward) {
    require(std::abs(reward) <= largest, "reward must be a finite number within ±", largest,
            ", got ", reward);
  };
  check_reward(outcome.reward);
  for (int k = 0; outcome.rewards && k < rule.n_outputs(); ++k) check_reward(outcome.rewards[k]);
  if (outcome.mask && !outcome.terminated) rule.branches().check_mask(outcome.mask);
}

// Also checks the actions, the importance ratio and the discount.
inline void check_transition(const RawTransition& given, const Rule& rule) {
  const auto check_action = [n_actions = rule.n_actions()](int action, const char* name) {
    require(action >= 0 && action < n_actions, "the index of ", name, " must be between 0 and ",
            n_actions - 1, ", got ", action);
  };
  check_outcome(given.outcome, rule);
  check_action(given.action, "action");
  require_between(given.rho, 0, kLargestNumber, "rho");
  if (given.discount) require_between(*given.discount, 0, 1, "discount");
  if (given.next_action == kNoAction || given.outcome.terminated) return;
  check_action(given.next_action, "next_action");
  require(!given.outcome.mask || given.outcome.mask[given.next_action],
          "next_action is one that next_mask forbids");
}

// The further checks for a rule with several branches.
inline void check_entries(const RawTransition& given, const Branches& branches) {
  require(given.entries && branches.holds(given.entries), "action needs an entry in each branch");
  if (given.next_action == kNoAction || given.outcome.terminated) return;
  const int* next = given.next_entries;
  require(next && branches.holds(next), "next_action needs an entry in each branch");
  for (int branch = 0; given.outcome.mask && branch < branches.count(); ++branch) {
    require(given.outcome.mask[next[branch]], "next_action is one that next_mask forbids");
  }
}

}  // namespace fastvfa
