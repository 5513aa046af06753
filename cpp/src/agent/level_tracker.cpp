#include "fastvfa/agent/level_tracker.hpp"

#include <Eigen/Core>
#include <utility>

namespace fastvfa {
namespace {

constexpr int64_t kShortestWindow = 32, kLongestPlainWindow = 256;

// How fast the memories fade. The recent one spans the last twelfth of the transitions. The
// estimate rests on the last third, unless the recent errors show that the task has changed, which
// is when their sum passes about 3.5 standard errors. No memory keeps growing for ever.
constexpr double kRecent = 12, kSteady = 3, kHasty = 32, kSignificant = 6, kLongestAge = 1e7;
constexpr double kFewHorizons = 4, kNegligibleChange = 1e-3;

// After this many transitions, the features' statistics need only a sample of them.
constexpr int64_t kFullySampled = 4096, kSampleInterval = 7;

// An agent's level falls freely only after this many, since values that start too high are part of
// what drives it to explore.
constexpr double kSettlingSteps = 3e5;

// Within this horizon a predictor's own steps find the level as quickly.
constexpr double kShortHorizon = 6;

// Another policy's transitions move the level once this few of their states neglect an action.
constexpr double kLittleNeglect = 0.05, kNeglectMemory = 0.95;

// A feature that only counts is dropped once discounting has made up this many horizons. Until
// then, or with no discount, it may well tell how much of a return is still to come.
constexpr double kTrendHorizons = 30;

// A stall slows the step size's schedule by this factor.
constexpr double kSlowdown = 4;

}  // namespace

LevelTracker::LevelTracker(Rule& rule)
    : rule_(rule),
      outputs_(dynamic_cast<OutputErrors*>(&rule)),
      cuts_trace_(rule.traits().target == Target::greatest),
      boosts_(rule) {
  reset();
}

void LevelTracker::configure(const LevelOptions& options) {
  require_usable(options.initial_value, "initial_value");
  require_between(options.optimism.pace, 0, 1e9, "optimism");
  const bool restarts = options.initial_value != options_.initial_value;
  options_ = options;
  if (restarts) reset();
  if (!options.adapts) rule_.set_boosts({});
  const bool is_wanted = options.adapts || options.average_reward || options.optimism.pace > 0;
  if (options.optimism.pace == 0) start_search({}, 0);
  if (!is_wanted) {
    for (Level& level : rule_.levels()) level.rate = 0;
  }
  const Rule::Traits& traits = rule_.traits();
  active_ = traits.has_td_errors && is_wanted;
  plain_ = !outputs_ && !options.average_reward &&
           (!traits.linear || (!constant_ && rule_.features()->traits().unit));
  knows_scales_ = options.adapts && traits.linear && !rule_.features()->traits().unit;
  // The reward rate is the mean of the one-step errors, whatever λ is.
  lam_ = options.average_reward ? 0 : traits.lam;
}

void LevelTracker::reset() {
  const double value = options_.initial_value;
  std::ranges::fill(rule_.levels(), Level{.value = value, .reach = std::abs(value)});
  sums_.assign(rule_.levels().size(), {});
  memories_.assign(sums_.size(), {});
  age_ = 0;
  restarting_ = false;
  most_active_ = 1;
  neglected_ = inspected_ = next_constant_ = 0;
  ratios_ = {};
  optimism_ = {};
  start_search({}, 0);
  stalls_ = {};
  rule_.schedule_pace = 1;
  const Features& map = *rule_.features();
  boosts_.reset();
  if (rule_.traits().linear && map.traits().constant.count == 0)
    constant_.emplace(map.n_features());
  window_ = until_adjustment_ = kShortestWindow;
}

void LevelTracker::note_assigned_weights() {
  for (Level& level : rule_.levels()) {
    level.value = constant_ ? options_.initial_value : 0;
    level.moved = 0;
    if (!options_.average_reward) level.rate = 0;
  }
  for (Memory& memory : memories_) {
    if (!options_.average_reward) memory.mean_error = memory.mean_telescoped = 0;
  }
  if (knows_scales_) boosts_.note_assigned_weights();
  end_episode();
  start_window();
}

std::vector<double> LevelTracker::reward_rates() const {
  std::vector<double> rates;
  for (size_t at = 0; at < memories_.size(); ++at) {
    rates.push_back(rule_.traits().has_td_errors ? memories_[at].reward_rate
                                                 : rule_.levels()[at].rate);
  }
  return rates;
}

[[gnu::noinline]] void LevelTracker::observe_generally(const Transition& t,
                                                       const WeightedError& found) {
  const FeatureVector x = rule_.features()->of_action(t.x, t.action);
  if (knows_scales_) boosts_.observe_rewards(t);
  const bool fits_constant = constant_ && !options_.average_reward;
  if (age_ < kFullySampled || t.step % kSampleInterval == 0) {
    if (knows_scales_) boosts_.observe(t);
    if (fits_constant) constant_->observe(x, rule_.boosts());
  }
  double here = 1, next = 1;
  if (fits_constant) {
    const bool is_known = t.continues && t.n_streams == 1 && !rule_.features()->traits().per_action;
    here = is_known && next_constant_ != 0 ? next_constant_ : constant_->of(x);
    if (t.next_x)
      next = constant_->of(rule_.features()->of_action(*t.next_x, t.bootstrap_action()));
    next_constant_ = next;
  }
  errors_.resize(sums_.size());
  for (size_t at = 0; at < sums_.size(); ++at) {
    Sample sample = sample_of(t, outputs_ ? outputs_->errors()[at] : found.error);
    if (outputs_) sample.discount = outputs_->discount(at, t);
    sample.here = here;
    sample.next = next;
    sums_[at].add(sample, decay_for(t), weight_of(t, found));
    errors_[at] = sample.error + withheld(at);
  }

  // With no discount, a terminal value of zero would fit any reward rate. The task is taken to
  // start again, so the step from the end to the next start counts towards the rate too.
  if (!options_.average_reward || !std::exchange(restarting_, !t.next_x)) return;
  for (size_t at = 0; at < sums_.size(); ++at) {
    const double step_to_start =
        weight_of(t, {}) * (rule_.levels()[at].value + value_taken(t.x, t.entries(), at));
    sums_[at].error += step_to_start;
    sums_[at].telescoped += step_to_start;
  }
}

// The share of a memory that is left after this window, if it spans 1/`forgetting` of all the time.
// It has to span a few horizons too, or the level would follow the course of each long episode.
double LevelTracker::kept_share(const Memory& memory, double forgetting) const {
  const auto age = static_cast<double>(age_);
  const double horizon = memory.ends > 0 ? age / std::max(memory.discounting, 1.0) : 0;
  const double span = std::max(std::min(age, kLongestAge) / forgetting, kFewHorizons * horizon);
  return span / (span + static_cast<double>(window_));
}

// Whether the recent errors are too one-sided for chance, and call for a change that matters.
bool LevelTracker::has_changed(size_t output) const {
  const Memory& memory = memories_[output];
  const Level& level = rule_.levels()[output];
  const double sum = memory.mean_telescoped * memory.weight;
  const double estimate = options_.average_reward ? memory.reward_rate : level.value + level.moved;
  return sum * sum > kSignificant * memory.squared_telescoped &&
         std::abs(sum) > kNegligibleChange * std::abs(estimate * memory.slope);
}

// Adds the window to the memory, and returns whether it had anything to learn from.
bool LevelTracker::remember(size_t output) {
  Sums& sums = sums_[output];
  Memory& memory = memories_[output];
  memory.ends += sums.ends;
  memory.discounting += sums.discounting;
  sums.error += rule_.levels()[output].rate * sums.weight;
  sums.telescoped += withheld(output) * sums.weight;
  // Raising the reward rate lowers every error by as much.
  if (options_.average_reward) sums.slope = sums.weight;
  if (!(sums.weight > 0 &&
        std::isfinite(sums.error * sums.error + sums.telescoped * sums.telescoped))) {
    return false;
  }

  const double kept = kept_share(memory, kRecent);
  memory.weight = kept * std::abs(memory.weight) + sums.weight;
  memory.slope = kept * memory.slope + sums.slope;
  memory.mean_error += (sums.error - memory.mean_error * sums.weight) / memory.weight;
  memory.mean_telescoped +=
      (sums.telescoped - memory.mean_telescoped * sums.weight) / memory.weight;
  memory.squared_telescoped = kept * memory.squared_telescoped + sums.telescoped * sums.telescoped;

  const double forgetting = has_changed(output) ? kHasty : kSteady;
  memory.evidence = kept_share(memory, forgetting) * memory.evidence + sums.slope;
  return true;
}

void LevelTracker::start_search(const Optimism::Options& options, int64_t step) {
  raising_ = Optimism::is_raising(options, step);
  rule_.searching = Optimism::is_searching(options, step);
  const double lam = rule_.traits().lam;
  lambda_share_ = rule_.searching && lam > options.lam ? options.lam / lam : 1;
}

// Returns the margin that optimism takes from the next window's rewards.
double LevelTracker::search(const WindowEnd& last) {
  if (options_.optimism.pace == 0) return 0;
  const Optimism::Options options =
      last.source == Source::own ? options_.optimism : Optimism::Options{};
  start_search(options, last.step);
  if (!raising_) return 0;
  const double value = value_taken(last.x, last.entries(), 0);
  return optimism_.next_margin(options, last.step, rule_.levels()[0].moved - value);
}

// How far the level may rise while a table is searched. The values in use bootstrap from those that
// optimism has raised, and the level would follow them without end. So it stops once they are as
// high as the rewards so far could make them.
double LevelTracker::headroom(const WindowEnd& last) {
  const double reward = optimism_.greatest_reward(), steps = static_cast<double>(age_);
  const double discounting = std::max(memories_[0].discounting - memories_[0].ends, 0.0);
  const double ceiling = reward > 0 ? reward * steps / discounting : 0;
  return std::max(ceiling - rule_.levels()[0].value - value_taken(last.x, last.entries(), 0), 0.0);
}

// Whether a level could lift an action that has not been learned above those that have. Where
// values have risen far enough to need a level, such an action shows as one that has risen far
// less.
bool LevelTracker::may_lift_neglected(const WindowEnd& last) {
  if (last.next_x) {
    values_.resize(rule_.n_values());
    rule_.values(*last.next_x, values_.data());
    double least = kLargestNumber, greatest = -kLargestNumber;
    for (int action = 0; action < rule_.n_actions(); ++action) {
      if (last.next_mask && !last.next_mask[action]) continue;
      const double rise = values_[action] + rule_.levels()[0].value - options_.initial_value;
      least = std::min(least, rise);
      greatest = std::max(greatest, rise);
    }
    if (least != 0 || greatest != 0) {
      neglected_ = kNeglectMemory * neglected_ + (greatest > 0 && 2 * least <= greatest);
      inspected_ = kNeglectMemory * inspected_ + 1;
    }
  }
  return neglected_ >= kLittleNeglect * inspected_;
}

// Whether the rule is better off if its level moves.
bool LevelTracker::is_needed(const Memory& memory, const WindowEnd& last) {
  if (rule_.n_actions() == 1) {
    // Off-policy, a whole return bootstraps after all.
    const bool bootstraps = rule_.traits().needs_level || ratios_.has_seen_off_policy();
    return bootstraps && memory.discounting * kShortHorizon < static_cast<double>(age_);
  }
  if (last.source == Source::own || rule_.traits().target == Target::sampled) return true;
  // In another policy's transitions, the errors also measure how much better the untaken actions
  // look. Nothing would correct that, and the level would magnify it by the horizon. So it moves
  // only if no action is neglected, and no frequent terminations hold the values in place.
  if (2 * memory.ends >= memory.discounting) return false;
  // Where steps have a cost, the best policy may terminate far sooner than the logged one did. A
  // rise would then be magnified by too long a horizon, and lift the states near the end for good.
  const bool may_overshoot = memory.ends > 0 && last.reward < 0 && memory.mean_telescoped > 0;
  return !may_overshoot && !may_lift_neglected(last);
}

// The rule's own value of a state and an action, which has an entry for each branch.
double LevelTracker::value_taken(const FeatureVector& x, const int* entries, size_t output) {
  if (output == 0) {
    values_.resize(rule_.n_values());
    rule_.values(x, values_.data());
  }
  return outputs_ ? values_[output] : rule_.branches().mean(values_.data(), entries);
}

// Sets the rate that the rule takes from each reward, and returns the shift in the level.
double LevelTracker::follow(size_t output, double margin, const WindowEnd& last) {
  const Sums& sums = sums_[output];
  Memory& memory = memories_[output];
  Level& level = rule_.levels()[output];
  if (options_.average_reward) {
    const double change = sums.telescoped / std::max(memory.evidence, sums.slope);
    memory.reward_rate += change;
    memory.mean_telescoped -= change;
    level.rate = memory.mean_error + margin;
    return 0;
  }
  if (!is_needed(memory, last) || !(memory.evidence >= 0) || (constant_ && !constant_->fits())) {
    level.rate = memory.mean_error = 0;
    return 0;
  }
  // The mean trace stands for one termination that has not been seen yet. Without it, the first
  // rewards of a short episode would be taken to last for the whole horizon.
  double shift = sums.telescoped / (memory.evidence + sums.weight / static_cast<double>(window_));
  const bool acts = rule_.n_actions() > 1 && last.source != Source::log;
  const double progress = acts ? std::min(static_cast<double>(last.step) / kSettlingSteps, 1.0) : 1;
  const double readiness = progress * progress;
  if (memory.mean_error < 0) shift *= readiness;
  if (raising_ && rule_.searching) shift = std::min(shift, headroom(last));
  memory.mean_error -= shift * memory.slope / memory.weight;
  memory.mean_telescoped -= shift * memory.slope / memory.weight;
  // A dutch trace's update is not proportional to the TD error, so taking the mean error away would
  // not hold its weights still. It is spared only the errors of a level that is clearly wrong.
  const bool withholds = !rule_.traits().true_online || has_changed(output);
  const double rate = (withholds ? memory.mean_error : 0) + margin;
  level.rate = rate < 0 ? readiness * rate : rate;
  return shift;
}

double LevelTracker::adjust(const WindowEnd& last) {
  age_ += window_;
  most_active_ =
      std::max<double>(most_active_, rule_.features()->of_action(last.x, last.action).count);
  const double margin = margin_ = search(last);

  const std::span levels = rule_.levels();
  levels[0].reach = std::max({levels[0].reach, margin, std::numeric_limits<double>::min()});
  shifts_.resize(levels.size());
  for (size_t at = 0; at < levels.size(); ++at) {
    (constant_ ? levels[at].moved : levels[at].value) += shifts_[at] =
        remember(at) ? follow(at, margin, last) : 0;
  }
  const bool moves = constant_ && std::ranges::any_of(shifts_, [](double x) { return x != 0; });
  if (moves) rule_.add_to_weights(constant_->weights(), shifts_);
  if (options_.adapts && rule_.n_actions() == 1 &&
      stalls_.is_due(age_, rule_.features()->n_features() / most_active_) &&
      stalls_.has_stalled(age_, weights_without_level())) {
    rule_.schedule_pace = std::max(rule_.schedule_pace / kSlowdown, 1e-6);
  }
  const double horizons = memories_[0].discounting - memories_[0].ends;
  if (knows_scales_ && horizons > kTrendHorizons && boosts_.drop_counters() && constant_) {
    constant_.emplace(rule_.features()->n_features());  // It may have used the dropped features.
  }
  if (!plain_ && options_.adapts) boosts_.apply();
  start_window();
  return moves ? shifts_[0] : 0;
}

std::vector<double> LevelTracker::weights_without_level() const {
  std::vector<double> weights(rule_.n_weights());
  rule_.get_weights(weights);
  if (!constant_ && rule_.traits().learns_later) {
    // Such a rule's own mean error is not known, and so not withheld. Its weights therefore keep
    // drifting together, against the level. Taking away the mean of those in use hides that drift.
    auto all = Eigen::ArrayXd::Map(weights.data(), std::ssize(weights));
    const double mean = all.sum() / std::max<double>((all != 0).count(), 1);
    all = (all != 0).select(all - mean, 0.0);
  }
  const Boosts& boosts = rule_.boosts();
  if (!boosts.centers() && (!constant_ || constant_->weights().empty())) return weights;
  // Each weight is measured by how much it moves the values, and the constant is projected out.
  auto table = Eigen::MatrixXd::Map(weights.data(), sums_.size(), rule_.features()->n_features());
  for (int64_t at = 0; !boosts.empty() && at < table.cols(); ++at)
    table.col(at) *= boosts.spread(at);
  if (boosts.centers()) return weights;  // A constant has no spread, so it is out already.
  Eigen::RowVectorXd constant = Eigen::RowVectorXd::Map(constant_->weights().data(), table.cols());
  for (int64_t at = 0; !boosts.empty() && at < table.cols(); ++at)
    constant[at] *= boosts.spread(at);
  constant.normalize();
  const Eigen::VectorXd along = table * constant.transpose();
  table.noalias() -= along * constant;
  return weights;
}

void LevelTracker::start_window() {
  for (Sums& sums : sums_) sums = {.trace = sums.trace, .discount = sums.discount};
  // An old estimate moves slowly, so it can be adjusted less often.
  window_ =
      raising_ ? kShortestWindow : std::clamp(age_ / 1024, kShortestWindow, kLongestPlainWindow);
  if (!plain_ && rule_.traits().linear && (constant_ || !rule_.features()->traits().unit)) {
    // An adjustment then visits every feature, so the window grows until that costs little.
    const auto pass = static_cast<int64_t>(rule_.features()->n_features() / most_active_);
    window_ = std::max(window_, std::clamp(age_ / 4, pass / 4, 8 * pass + 256));
  }
  until_adjustment_ = window_;
}

void LevelTracker::serialize(Archive& archive) {
  bool kept = age_ > 0 || until_adjustment_ < window_ || rule_.levels()[0].reach != 0 ||
              rule_.levels()[0].rate != 0 || boosts_.has_trends();
  archive.flag("level.kept", kept);
  if (!kept && archive.loading()) reset();
  if (!kept) return;
  archive.within("level.", [&] {
    archive.records("levels", rule_.levels());
    archive.records("sums", std::span(sums_));
    archive.records("memories", std::span(memories_));
    archive.count("age", age_);
    archive.bounded("window", window_, 1, int64_t{1} << 40);
    archive.bounded("until_adjustment", until_adjustment_, 0, window_);
    ratios_.serialize(archive);
    archive.scalar("schedule_pace", rule_.schedule_pace);
    Archive::check(rule_.schedule_pace > 0 && rule_.schedule_pace <= 1, "schedule_pace");
    optimism_.serialize(archive);
    archive.flag("raising", raising_);
    archive.flag("searching", rule_.searching);
    archive.scalar("lambda_share", lambda_share_);
    archive.scalar("neglected", neglected_);
    archive.scalar("inspected", inspected_);
    archive.scalar("next_constant", next_constant_);
    stalls_.serialize(archive);
    archive.flag("restarting", restarting_);
    archive.scalar("most_active", most_active_);
    Archive::check(most_active_ >= 1, "most_active");
    if (constant_) constant_->serialize(archive);
    boosts_.serialize(archive);
  });
}

}  // namespace fastvfa
