// One transition at a time. Tables of them are in learner_rows.cpp.
#include "fastvfa/learner.hpp"

#include <utility>

#include "fastvfa/policy.hpp"

namespace fastvfa {

Learner::Learner(std::shared_ptr<Estimator> estimator, double gamma, const Schedule& epsilon,
                 const Random& random)
    : estimator_(std::move(estimator)),
      features_(*estimator_->features()),
      input_(features_.traits().input),
      target_(estimator_->target()),
      gamma_(gamma),
      random_(random),
      prior_values_(n_actions()),
      scratch_values_(n_actions()) {
  require_between(gamma, 0, 1, "gamma");
  set_epsilon(epsilon);
  if (features_.traits().per_action) input_.shape.insert(input_.shape.begin(), n_actions());
}

int Learner::begin(const Observation& obs, Mask mask) {
  check_mask(mask, n_actions());
  features_.encode(obs, scratch_);
  follow(false);
  estimator_->values(current_, prior_values_.data());
  const EpsilonGreedy policy(prior_values_, mask, epsilon());
  prior_greatest_ = policy.greatest();
  episode_ = Episode::acting;
  return action_ = policy.choose(random_);
}

int Learner::step(const Outcome& outcome) {
  require(episode_ == Episode::acting, "step() needs an open episode; call begin(obs) first");
  check(outcome);
  encode_next(outcome);
  advance({.action = action_, .outcome = outcome}, true);
  return outcome.ends_episode() ? kNoAction : action_;
}

double Learner::update(const Row& row) {
  check(row);
  with_context([] { return "obs"; }, [&] { features_.encode(row.obs, scratch_); });
  with_context([] { return "next_obs"; }, [&] { encode_next(row.outcome); });
  follow(episode_ != Episode::closed && scratch_ == current_);
  return advance(row, false);
}

std::span<const double> Learner::values(const Observation& obs) {
  features_.encode(obs, scratch_);
  estimator_->values(scratch_, scratch_values_.data());
  return scratch_values_;
}

std::span<const double> Learner::current_values() {
  estimator_->values(current_, scratch_values_.data());
  return scratch_values_;
}

int Learner::act(const Observation& obs, Mask mask, double epsilon, Random& random) {
  check_mask(mask, n_actions());
  return EpsilonGreedy(values(obs), mask, epsilon).choose(random);
}

void Learner::set_weights(std::span<const double> weights) {
  require(weights.size() == estimator_->n_weights(), "weights has ", weights.size(),
          " entries, expected ", estimator_->n_weights());
  for (const double weight : weights) require_usable(weight, "each of the weights");
  estimator_->set_weights(weights);
  unsettled_discount_ = 0;
}

void Learner::check(const Outcome& outcome) const {
  require_usable(outcome.reward, "reward");
  if (!outcome.terminated) check_mask(outcome.mask, n_actions());
}

void Learner::check(const Row& row) const {
  check(row.outcome);
  require_between(row.action, 0, n_actions() - 1, "the index of action");
  require_between(row.rho, 0, kLargestNumber, "rho");
  if (row.discount) require_between(*row.discount, 0, 1, "discount");
  if (row.next_action == kNoAction || row.outcome.terminated) return;
  require_between(row.next_action, 0, n_actions() - 1, "the index of next_action");
  require(!row.outcome.mask || row.outcome.mask[row.next_action],
          "next_action is one that next_mask forbids");
}

void Learner::encode_next(const Outcome& outcome) {
  if (!outcome.terminated) features_.encode(outcome.obs, next_);
}

void Learner::end_episode() {
  estimator_->end_episode();
  episode_ = Episode::closed;
  unsettled_discount_ = 0;
  ++episode_token_;
}

// Takes the next row as the open episode's, or else starts an episode at `scratch_`.
void Learner::follow(bool continues) {
  if (!continues) {
    end_episode();
    std::swap(current_, scratch_);
  }
  episode_token_ += episode_ == Episode::acting;
  episode_ = Episode::following;
}

// Learns from `current_` to `next_`, and moves there. With `choose`, picks the action to take.
double Learner::advance(const Row& row, bool choose) {
  const Outcome& outcome = row.outcome;
  const double prior = prior_values_[row.action];
  Experience experience{.x = current_,
                        .action = row.action,
                        .reward = outcome.reward,
                        .discount = outcome.terminated ? 0 : row.discount.value_or(gamma_),
                        .rho = row.rho,
                        .next_value = 0,
                        .prior_value = prior,
                        .was_greedy = prior >= prior_greatest_,
                        .revision = unsettled_discount_ * (prior - bootstrap_),
                        .step = steps_};
  unsettled_discount_ = 0;
  if (!outcome.terminated) {
    estimator_->values(next_, prior_values_.data());
    if (prior_values_.size() == 1) {
      bootstrap_ = prior_greatest_ = prior_values_[0];
    } else {
      const EpsilonGreedy policy(prior_values_, outcome.mask, epsilon());
      int next_action = row.next_action;
      if (choose && !outcome.truncated) next_action = action_ = policy.choose(random_);
      prior_greatest_ = policy.greatest();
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

void Learner::serialize(Archive& archive) {
  archive.fixed("generator", std::span<uint64_t>(random_.words()));
  archive.count("steps", steps_);
  archive.bounded("episode", episode_, 0, 2);
  archive.count("episode.token", episode_token_);
  if (episode_ != Episode::closed) {
    current_.serialize(archive, "episode.features", features_.n_features());
    const bool dense = features_.traits().layout == Layout::dense;
    const size_t dense_size = features_.traits().per_action ? input_.size() : features_.n_features();
    Archive::check(dense == (current_.layout == Layout::dense) &&
                       (!dense || static_cast<size_t>(current_.count) == dense_size),
                   "episode.features");
  }
  archive.bounded("episode.action", action_, 0, n_actions() - 1);
  archive.fixed("episode.values", std::span(prior_values_));
  archive.scalar("episode.greatest", prior_greatest_);
  archive.scalar("episode.bootstrap", bootstrap_);
  archive.scalar("episode.unsettled_discount", unsettled_discount_);
  estimator_->serialize(archive);
}

}  // namespace fastvfa
