// The parts of a learner's step, for each function that takes steps to flatten into itself.
#pragma once

#include <utility>

#include "fastvfa/learner.hpp"
#include "fastvfa/policy.hpp"
#include "td/td_rule.hpp"

namespace fastvfa {

inline void check_action(int action, int n_actions, const char* name) {
  require(action >= 0 && action < n_actions, "the index of ", name, " must be between 0 and ",
          n_actions - 1, ", got ", action);
}

inline void Learner::check_reward(double reward) const {
  require(std::abs(reward) <= largest_reward_, "reward must be a finite number within ±",
          largest_reward_, ", got ", reward);
}

inline void Learner::check(const Outcome& outcome) const {
  check_reward(outcome.reward);
  for (size_t k = 0; outcome.rewards && k < rewards_.size(); ++k) check_reward(outcome.rewards[k]);
  if (!outcome.terminated) check_mask(outcome.mask, n_actions());
}

inline void Learner::check(const Row& row) const {
  check(row.outcome);
  check_action(row.action, n_actions(), "action");
  require_between(row.rho, 0, kLargestNumber, "rho");
  if (row.discount) require_between(*row.discount, 0, 1, "discount");
  if (row.next_action == kNoAction || row.outcome.terminated) return;
  check_action(row.next_action, n_actions(), "next_action");
  require(!row.outcome.mask || row.outcome.mask[row.next_action],
          "next_action is one that next_mask forbids");
}

inline void Learner::encode_next(const Outcome& outcome) {
  if (!outcome.terminated) features_.encode(outcome.obs, *next_);
}

// Takes the next row as the open episode's, or else as the first of a new one.
inline void Learner::follow(bool continues) {
  if (!continues) end_episode();
  episode_token_ += episode_ == Episode::acting;
  episode_ = Episode::following;
}

// Sparse TD's step is so short that virtual calls would be a third of it, so it goes by its own
// type.
template <class Use>
inline decltype(auto) Learner::with_rule(Use use) {
  return is_sparse_td_ ? use(static_cast<Td<SparseStore>&>(*estimator_)) : use(*estimator_);
}

template <class Use>
void with_values(Estimator& rule, const FeatureVector& x, std::span<double> out, Use use) {
  rule.values(x, out.data());
  use(out);
}

template <class Use>
void with_values(Td<SparseStore>& rule, const FeatureVector& x, std::span<double> out, Use use) {
  rule.store().with_values(x, out.data(), use);
}

// Forms the target from the next state's values.
inline void Learner::bootstrap(std::span<const double> values, const Row& row,
                               const Outcome& outcome, bool choose, Experience& experience) {
  double value;
  if (values.size() == 1) {
    value = prior_greatest_ = values[0];
  } else {
    const EpsilonGreedy policy(values, outcome.mask, epsilon());
    int next_action = row.next_action;
    if (choose && !outcome.truncated) next_action = action_ = policy.choose(random_);
    prior_greatest_ = policy.greatest();
    experience.next_action = policy.best();
    if (target_ == Target::greatest) {
      value = policy.greatest();
    } else if (target_ == Target::sampled && next_action != kNoAction) {
      value = values[next_action];
    } else {
      // Sarsa does not guess its next action: it takes the mean now, and revises it when told.
      value = policy.expected();
      experience.may_be_revised = target_ == Target::sampled && experience.discount != 0;
      if (experience.may_be_revised) unsettled_discount_ = experience.discount;
    }
  }
  experience.next_value = bootstrap_ = value;
}

// Learns from `x` to `next`. With `choose`, picks the action to take there.
template <class Rule>
double Learner::advance(Rule& rule, const FeatureVector& x, const FeatureVector& next,
                        const Row& row, const Outcome& outcome, bool choose) {
  const double prior = prior_values_[row.action];
  Experience experience{.x = x,
                        .action = row.action,
                        .reward = outcome.reward,
                        .discount = outcome.terminated ? 0 : row.discount.value_or(gamma_),
                        .rho = row.rho,
                        .prior_value = prior,
                        .was_greedy = prior >= prior_greatest_,
                        .step = steps_,
                        .source = source_,
                        .n_streams = n_streams_,
                        .next_x = outcome.terminated ? nullptr : &next,
                        .next_action = 0};
  if (unsettled_discount_ != 0) rule.revise(unsettled_discount_ * (prior - bootstrap_));
  unsettled_discount_ = 0;
  if (std::is_same_v<Rule, Estimator> && target_ == Target::none) {
    pass_on(row, outcome, choose, experience);
  } else if (!outcome.terminated) {
    with_values(rule, next, prior_values_, [&](std::span<const double> values) {
      bootstrap(values, row, outcome, choose, experience);
    });
  }

  double error;
  try {
    error = rule.learn(experience);
  } catch (...) {
    end_episode();
    throw;
  }
  ++steps_;
  if (outcome.ends_episode()) end_episode();
  return error;
}

// From `current_` to `next_`, which then takes its place.
inline double Learner::advance_to_next(const Row& row, const Outcome& outcome, bool choose) {
  std::swap(current_, next_);
  return with_rule(
      [&](auto& rule) { return advance(rule, *next_, *current_, row, outcome, choose); });
}

}  // namespace fastvfa
