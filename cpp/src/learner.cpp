// One transition at a time. Tables of them are in learner_rows.cpp.
#include "fastvfa/learner.hpp"

#include <utility>

#include "learner_step.hpp"

namespace fastvfa {

Learner::Learner(std::shared_ptr<Estimator> estimator, double gamma, const Schedule& epsilon,
                 const Random& random)
    : estimator_(std::move(estimator)),
      features_(*estimator_->features()),
      input_(features_.traits().input),
      target_(estimator_->target()),
      gamma_(gamma),
      largest_reward_(estimator_->largest_reward()),
      random_(random),
      prior_values_(n_actions()),
      scratch_values_(n_actions()) {
  require_between(gamma, 0, 1, "gamma");
  set_epsilon(epsilon);
  if (features_.traits().per_action) input_.shape.insert(input_.shape.begin(), n_actions());
}

int Learner::begin(const Observation& obs, Mask mask) {
  check_mask(mask, n_actions());
  features_.encode(obs, *scratch_);
  const int action = choose_in(*scratch_, mask);
  follow(false);
  episode_ = Episode::acting;
  return action_ = action;
}

int Learner::choose_in(const FeatureVector& x, Mask mask) {
  if (n_actions() == 1) return 0;
  estimator_->preferences(x, mask, true, prior_values_.data());
  return EpsilonGreedy(prior_values_, mask, epsilon()).choose(random_);
}

int Learner::step(const Outcome& outcome) {
  require(episode_ == Episode::acting, "step() needs an open episode; call begin(obs) first");
  check(outcome);
  encode_next(outcome);
  advance({.action = action_}, outcome, true);
  return outcome.ends_episode() ? kNoAction : action_;
}

double Learner::update(const Row& row) {
  check(row);
  with_context([] { return "obs"; }, [&] { features_.encode(row.obs, *scratch_); });
  with_context([] { return "next_obs"; }, [&] { encode_next(row.outcome); });
  follow(episode_ != Episode::closed && *scratch_ == *current_);
  return advance(row, row.outcome, false);
}

std::span<const double> Learner::values(const Observation& obs) {
  features_.encode(obs, *scratch_);
  estimator_->values(*scratch_, scratch_values_.data());
  return scratch_values_;
}

std::span<const double> Learner::current_values() {
  estimator_->values(*current_, scratch_values_.data());
  return scratch_values_;
}

int Learner::act(const Observation& obs, Mask mask, double epsilon, Random& random) {
  check_mask(mask, n_actions());
  features_.encode(obs, *scratch_);
  estimator_->preferences(*scratch_, mask, false, scratch_values_.data());
  return EpsilonGreedy(scratch_values_, mask, epsilon).choose(random);
}

void Learner::act(const Observations& rows, Mask masks, size_t mask_stride, double epsilon,
                  int64_t* out, Pacer& pacer) {
  const size_t width = n_actions();
  std::vector<double> values;
  if (estimator_->prefers_batches()) {
    require_memory(8.0 * rows.rows * width, "the values", "pass fewer rows at a time");
    values.resize(rows.rows * width);
    estimator_->values_of_rows(rows, values.data(), pacer);
  }
  Random random = random_;  // a bad row must not leave the generator advanced
  for_each_row(rows, pacer, [&](size_t at, const Observation& obs) {
    const Mask mask = masks + at * mask_stride;
    check_mask(mask, n_actions());
    out[at] = values.empty()
                  ? act(obs, mask, epsilon, random)
                  : EpsilonGreedy({&values[at * width], width}, mask, epsilon).choose(random);
  });
  random_ = random;
}

void Learner::set_weights(std::span<const double> weights) {
  require(weights.size() == estimator_->n_weights(), "weights has ", weights.size(),
          " entries, expected ", estimator_->n_weights());
  for (const double weight : weights) require_usable(weight, "each of the weights");
  estimator_->set_weights(weights);
  unsettled_discount_ = 0;
}

void Learner::count_merged(int64_t steps) {
  end_episode();
  steps_ += steps;
}

void Learner::end_episode() {
  estimator_->end_episode();
  episode_ = Episode::closed;
  unsettled_discount_ = 0;
  ++episode_token_;
}

void Learner::serialize(Archive& archive) {
  archive.fixed("generator", std::span<uint64_t>(random_.words()));
  archive.count("steps", steps_);
  archive.bounded("episode", episode_, 0, 2);
  archive.count("episode.token", episode_token_);
  if (episode_ != Episode::closed)
    current_->serialize(archive, "episode.features", features_, n_actions());
  archive.bounded("episode.action", action_, 0, n_actions() - 1);
  archive.fixed("episode.values", std::span(prior_values_));
  archive.scalar("episode.greatest", prior_greatest_);
  archive.scalar("episode.bootstrap", bootstrap_);
  archive.scalar("episode.unsettled_discount", unsettled_discount_);
  estimator_->serialize(archive);
}

}  // namespace fastvfa
