#include "fastvfa/agent/level_tracker.hpp"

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
  next_constant_ = 0;
  gate_ = {};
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

// Consults optimism about the next window.
LevelTracker::Search LevelTracker::search(const WindowEnd& last) {
  if (options_.optimism.pace == 0) return {};
  const Optimism::Options options =
      last.source == Source::own ? options_.optimism : Optimism::Options{};
  start_search(options, last.step);
  if (!raising_) return {};
  const double value = value_taken(last.x, last.entries(), 0);
  return {optimism_.next_margin(options, last.step, rule_.levels()[0].moved - value), value};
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
double LevelTracker::follow(size_t output, const Search& search, const WindowEnd& last) {
  const Sums& sums = sums_[output];
  Memory& memory = memories_[output];
  Level& level = rule_.levels()[output];
  if (options_.average_reward) {
    const double change = sums.telescoped / std::max(memory.evidence, sums.slope);
    memory.reward_rate += change;
    memory.mean_telescoped -= change;
    level.rate = memory.mean_error + search.margin;
    return 0;
  }
  const auto steps = static_cast<double>(age_);
  const LevelGate::Record record{.steps = steps,
                                 .ends = memory.ends,
                                 .discounting = memory.discounting,
                                 .recent_error = memory.mean_telescoped,
                                 .has_seen_off_policy = ratios_.has_seen_off_policy()};
  if (!gate_.is_open(rule_, record, last, options_.initial_value) || !(memory.evidence >= 0) ||
      (constant_ && !constant_->fits())) {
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
  if (raising_ && rule_.searching) {
    // While a table is searched, the values in use bootstrap from those that optimism has raised,
    // and the level would follow them without end. So it stops when they reach the ceiling.
    const double ceiling = optimism_.ceiling(steps / memory.horizons());
    shift = std::min(shift, std::max(ceiling - level.value - search.value, 0.0));
  }
  memory.mean_error -= shift * memory.slope / memory.weight;
  memory.mean_telescoped -= shift * memory.slope / memory.weight;
  // A dutch trace's update is not proportional to the TD error, so taking the mean error away would
  // not hold its weights still. It is spared only the errors of a level that is clearly wrong.
  const bool withholds = !rule_.traits().true_online || has_changed(output);
  const double rate = (withholds ? memory.mean_error : 0) + search.margin;
  level.rate = rate < 0 ? readiness * rate : rate;
  return shift;
}

double LevelTracker::adjust(const WindowEnd& last) {
  age_ += window_;
  most_active_ =
      std::max<double>(most_active_, rule_.features()->of_action(last.x, last.action).count);
  const Search searched = search(last);
  margin_ = searched.margin;

  const std::span levels = rule_.levels();
  levels[0].reach = std::max({levels[0].reach, margin_, std::numeric_limits<double>::min()});
  shifts_.resize(levels.size());
  for (size_t at = 0; at < levels.size(); ++at) {
    (constant_ ? levels[at].moved : levels[at].value) += shifts_[at] =
        remember(at) ? follow(at, searched, last) : 0;
  }
  const bool moves = constant_ && std::ranges::any_of(shifts_, [](double x) { return x != 0; });
  if (moves) rule_.add_to_weights(constant_->weights(), shifts_);
  if (options_.adapts && rule_.n_actions() == 1 &&
      stalls_.is_due(age_, rule_.features()->n_features() / most_active_) &&
      stalls_.has_stalled(age_, rule_, constant_)) {
    rule_.schedule_pace = std::max(rule_.schedule_pace / kSlowdown, 1e-6);
  }
  if (knows_scales_ && memories_[0].horizons() > kTrendHorizons && boosts_.drop_counters() &&
      constant_) {
    constant_.emplace(rule_.features()->n_features());  // It may have used the dropped features.
  }
  if (!plain_ && options_.adapts) boosts_.apply();
  start_window();
  return moves ? shifts_[0] : 0;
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
    gate_.serialize(archive);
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
