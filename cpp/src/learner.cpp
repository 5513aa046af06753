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
      is_sparse_td_(dynamic_cast<Td<SparseStore>*>(estimator_.get()) && target_ != Target::none),
      gamma_(gamma),
      largest_reward_(estimator_->largest_reward()),
      random_(random),
      prior_values_(n_actions()),
      scratch_values_(estimator_->n_values()),
      rewards_(estimator_->n_outputs()) {
  require_between(gamma, 0, 1, "gamma");
  set_epsilon(epsilon);
  if (features_.traits().per_action) input_.shape.insert(input_.shape.begin(), n_actions());
}

int Learner::begin(const Observation& obs, Mask mask) {
  require_not_lost(Lost::learning);
  check_mask(mask, n_actions());
  features_.encode(obs, *scratch_);
  const int action = choose_in(*scratch_, mask, prior_values_);
  take_from(Source::own);
  follow(false);
  std::swap(current_, scratch_);
  episode_ = Episode::acting;
  return action_ = action;
}

int Learner::explore(const Observation& obs, Mask mask) {
  require_not_lost(Lost::learning);
  check_mask(mask, n_actions());
  features_.encode(obs, *scratch_);
  return choose_in(*scratch_, mask, scratch_values_);
}

[[gnu::noinline]] int Learner::choose_in(const FeatureVector& x, Mask mask,
                                         std::span<double> preferences) {
  if (n_actions() == 1) return 0;
  estimator_->preferences(x, mask, true, preferences.data());
  return choose_by(preferences, mask, false, random_);
}

void Learner::require_not_lost(Lost needed) const {
  require(lost_ < needed,
          "this needs the transitions that the learner had stored, and its file left them out; "
          "save it with data=True to keep them, or start again with fit()");
}

bool Learner::is_current(const FeatureVector& x) const {
  return current_digest_ != 0 ? x.digest() == current_digest_ : x == *current_;
}

// Notes where the next transitions come from. They are about to replace `current_`.
void Learner::take_from(Source source) {
  logs_only_ = source == Source::log && (logs_only_ || steps_ == 0);
  source_ = source;
  current_digest_ = 0;
}

// A softmax overwrites the preferences.
int Learner::choose_by(std::span<double> preferences, Mask mask, bool greedy,
                       Random& random) const {
  const double temperature = greedy ? 0 : estimator_->temperature(),
               chance = greedy ? 0 : epsilon();
  if (temperature == 0) return EpsilonGreedy(preferences, mask, chance).choose(random);
  if (chance > 0 && random.uniform() < chance)
    return EpsilonGreedy(preferences, mask, 1).choose(random);
  return draw_from_softmax(preferences, mask, temperature, random);
}

// For a rule that forms its own target.
void Learner::pass_on(const Row& row, const Outcome& outcome, bool choose, Experience& experience) {
  if (!outcome.rewards) std::ranges::fill(rewards_, outcome.reward);
  experience.rewards = outcome.rewards ? outcome.rewards : rewards_.data();
  experience.discount_given = row.discount.has_value();
  experience.next_action = kNoAction;
  if (outcome.terminated) return;
  experience.next_mask = outcome.mask;
  experience.next_action = choose ? action_ =
                                        choose_in(*experience.next_x, outcome.mask, prior_values_)
                                  : row.next_action;
}

[[gnu::flatten]] int Learner::step(const Outcome& outcome) {
  require(episode_ == Episode::acting, "step() needs an open episode; call begin(obs) first");
  check(outcome);
  encode_next(outcome);
  advance_to_next({.action = action_}, outcome, true);
  return outcome.ends_episode() ? kNoAction : action_;
}

void Learner::pause(Paused& paused) {
  require(episode_ != Episode::closed, "there is no open episode to pause");
  paused.rule = estimator_->pause();
  std::swap(paused.state, current_);
  paused.action = action_;
  paused.prior_values = prior_values_;
  paused.prior_greatest = prior_greatest_;
  paused.generation = generation_;
  paused.episode = std::exchange(episode_, Episode::closed);
  n_streams_ = 1;
}

void Learner::resume(Paused& paused, int n_streams) {
  require(paused.episode != Episode::closed, "there is no paused episode to resume");
  end_episode();
  take_from(Source::own);
  n_streams_ = n_streams;
  if (paused.generation == generation_) estimator_->resume(paused.rule);
  std::swap(paused.state, current_);
  action_ = paused.action;
  prior_values_ = paused.prior_values;
  prior_greatest_ = paused.prior_greatest;
  episode_ = std::exchange(paused.episode, Episode::closed);
}

[[gnu::flatten]] double Learner::update(const Row& row, Source source) {
  check(row);
  with_context([] { return "obs"; }, [&] { features_.encode(row.obs, *scratch_); });
  with_context([] { return "next_obs"; }, [&] { encode_next(row.outcome); });
  const bool open = episode_ != Episode::closed, continues = open && is_current(*scratch_);
  require_not_lost(continues && source_ == Source::log ? Lost::log : Lost::learning);
  require(continues || !open || !estimator_->awaits_next_row(),
          "obs is not the next_obs of the last row, which had no next_action and did not end its "
          "episode; give rows in time order with each end marked, or give next_action");
  take_from(source);
  follow(continues);
  std::swap(current_, scratch_);
  return advance_to_next(row, row.outcome, false);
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

int Learner::act(const Observation& obs, Mask mask, bool greedy, Random& random) {
  check_mask(mask, n_actions());
  features_.encode(obs, *scratch_);
  estimator_->preferences(*scratch_, mask, false, scratch_values_.data());
  return choose_by(scratch_values_, mask, greedy || acts_greedily(), random);
}

void Learner::act(const Observations& rows, Mask masks, size_t mask_stride, bool greedy,
                  Random& generator, int64_t* out, Pacer& pacer) {
  const size_t width = n_actions();
  greedy |= acts_greedily();
  Random random = generator;  // a bad row must not leave the generator advanced
  const auto mask_of = [&](size_t at) { return masks ? masks + at * mask_stride : nullptr; };
  if (estimator_->prefers_by_values()) {
    // Enough rows at a time to repay a copy of the weights.
    const size_t step = std::max<size_t>(estimator_->n_weights(), 1 << 17) / width + 1;
    std::vector<double> values(std::min(step, rows.rows) * width);
    for (size_t first = 0; first < rows.rows; first += step) {
      const RowRange range{first, std::min(step, rows.rows - first)};
      estimator_->values_of_rows(rows, range, values.data(), pacer);
      for_each_numbered(range, pacer, [&](size_t at) {
        check_mask(mask_of(at), n_actions());
        out[at] = choose_by({&values[(at - first) * width], width}, mask_of(at), greedy, random);
      });
    }
  } else {
    for_each_row(rows, {0, rows.rows}, pacer, [&](size_t at, const Observation& obs) {
      out[at] = act(obs, mask_of(at), greedy, random);
    });
  }
  generator = random;
}

void Learner::check_weights(std::span<const double> weights) const {
  require(weights.size() == estimator_->n_weights(), "weights has ", weights.size(),
          " entries, expected ", estimator_->n_weights());
  for (const double weight : weights) require_usable(weight, "each of the weights");
}

void Learner::set_weights(std::span<const double> weights) {
  check_weights(weights);
  estimator_->set_weights(weights);
  ++generation_;
  unsettled_discount_ = 0;
}

void Learner::count_merged(int64_t steps) {
  end_episode();
  steps_ += steps;
}

[[gnu::noinline]] void Learner::end_episode() {
  episode_ = Episode::closed;
  unsettled_discount_ = 0;
  n_streams_ = 1;
  ++episode_token_;
  estimator_->end_episode();  // last, as a rule that learns now may diverge
}

void Learner::serialize(Archive& archive) {
  estimator_->serialize(archive);
  Lost lost = std::max(lost_, archive.lost());
  archive.bounded("lost", lost, 0, 2);
  archive.bounded("source", source_, 0, 2);
  archive.flag("logs_only", logs_only_);
  archive.generator("generator", random_);
  archive.count("steps", steps_);

  Episode episode = lost == Lost::learning ? Episode::closed : episode_;
  archive.bounded("episode", episode, 0, 2);
  int64_t token = episode_token_ + (episode != episode_ && !archive.loading());
  archive.count("episode.token", token);
  // The next transition brings its own observation, so a digest is enough to recognise it by.
  int64_t digest = episode == Episode::following ? current_digest_ : 0;
  if (episode == Episode::following && digest == 0 && archive.leaves_out(source_ == Source::log)) {
    digest = current_->digest();
  }
  archive.scalar("episode.digest", digest);
  Archive::check(digest == 0 || episode == Episode::following, "episode.digest");
  if (episode != Episode::closed && digest == 0) {
    current_->serialize(archive, "episode.features", features_, n_actions());
  }
  archive.bounded("episode.action", action_, 0, n_actions() - 1);
  archive.fixed("episode.values", std::span(prior_values_));
  archive.scalar("episode.greatest", prior_greatest_);
  archive.scalar("episode.bootstrap", bootstrap_);
  archive.scalar("episode.unsettled_discount", unsettled_discount_);
  if (!archive.loading()) return;
  lost_ = lost;
  episode_ = episode;
  episode_token_ = token;
  current_digest_ = digest;
}

}  // namespace fastvfa
