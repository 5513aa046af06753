// The parts of a learner's step, inlined into each loop that takes steps.
#pragma once

#include <utility>

#include "fastvfa/learner.hpp"
#include "fastvfa/policy.hpp"

namespace fastvfa {

[[gnu::always_inline]] inline void Learner::check_reward(double reward) const {
  require(std::abs(reward) <= largest_reward_, "reward must be a finite number within ±",
          largest_reward_, ", got ", reward);
}

[[gnu::always_inline]] inline void Learner::check(const Outcome& outcome) const {
  check_reward(outcome.reward);
  for (size_t k = 0; outcome.rewards && k < rewards_.size(); ++k) check_reward(outcome.rewards[k]);
  if (!outcome.terminated) check_mask(outcome.mask, n_actions());
}

[[gnu::always_inline]] inline void Learner::check(const Row& row) const {
  check(row.outcome);
  require_between(row.action, 0, n_actions() - 1, "the index of action");
  require_between(row.rho, 0, kLargestNumber, "rho");
  if (row.discount) require_between(*row.discount, 0, 1, "discount");
  if (row.next_action == kNoAction || row.outcome.terminated) return;
  require_between(row.next_action, 0, n_actions() - 1, "the index of next_action");
  require(!row.outcome.mask || row.outcome.mask[row.next_action],
          "next_action is one that next_mask forbids");
}

[[gnu::always_inline]] inline void Learner::encode_next(const Outcome& outcome) {
  if (!outcome.terminated) features_.encode(outcome.obs, *next_);
}

// Takes the next row as the open episode's, or else starts an episode at `scratch_`.
[[gnu::always_inline]] inline void Learner::follow(bool continues) {
  if (!continues) {
    end_episode();
    std::swap(current_, scratch_);
  }
  episode_token_ += episode_ == Episode::acting;
  episode_ = Episode::following;
}

// Learns from `current_` to `next_`, and moves there. With `choose`, picks the action to take.
[[gnu::always_inline]] inline double Learner::advance(const Row& row, const Outcome& outcome,
                                                      bool choose) {
  const double prior = prior_values_[row.action];
  Experience experience{.x = *current_,
                        .action = row.action,
                        .reward = outcome.reward,
                        .discount = outcome.terminated ? 0 : row.discount.value_or(gamma_),
                        .rho = row.rho,
                        .prior_value = prior,
                        .was_greedy = prior >= prior_greatest_,
                        .step = steps_,
                        .own_choice = choose,
                        .next_x = outcome.terminated ? nullptr : next_.get(),
                        .next_action = 0};
  if (unsettled_discount_ != 0) estimator_->revise(unsettled_discount_ * (prior - bootstrap_));
  unsettled_discount_ = 0;
  if (target_ == Target::none) [[unlikely]] {
    pass_on(row, outcome, choose, experience);
  } else if (!outcome.terminated) {
    estimator_->values(*next_, prior_values_.data());
    if (prior_values_.size() == 1) {
      bootstrap_ = prior_greatest_ = prior_values_[0];
    } else {
      const EpsilonGreedy policy(prior_values_, outcome.mask, epsilon());
      int next_action = row.next_action;
      if (choose && !outcome.truncated) next_action = action_ = policy.choose(random_);
      prior_greatest_ = policy.greatest();
      experience.next_action = policy.best();
      if (target_ == Target::greatest) {
        bootstrap_ = prior_greatest_;
      } else if (target_ == Target::sampled && next_action != kNoAction) {
        bootstrap_ = prior_values_[next_action];
      } else {
        // Sarsa does not guess its next action: it takes the mean now, and revises it when told.
        bootstrap_ = policy.expected();
        if (target_ == Target::sampled) unsettled_discount_ = experience.discount;
      }
    }
    experience.next_value = bootstrap_;
    experience.may_be_revised = unsettled_discount_ != 0;
  }

  double error;
  try {
    error = estimator_->learn(experience);
  } catch (...) {
    end_episode();
    throw;
  }
  ++steps_;
  std::swap(current_, next_);
  if (outcome.ends_episode()) end_episode();
  return error;
}

}  // namespace fastvfa
