#include "fastvfa/agent/level_tracker.hpp"

#include <cstdlib>
#include <utility>

namespace fastvfa {
namespace {

constexpr int64_t kShortestWindow = 32;

// The memory spans about the last eighth of the transitions, up to a limit, so that the level keeps
// up with a task that changes.
constexpr double kForgetting = 8, kLongestMemory = 1e6;

// The largest product of importance ratios that the trace carries on with.
constexpr double kHeaviestTrace = 10;

// After this many transitions, the features' statistics need only a sample of them.
constexpr int64_t kFullySampled = 4096, kSampleInterval = 7;

double knob(const char* name, double usual) {
  const char* text = std::getenv(name);
  return text ? std::atof(text) : usual;
}

}  // namespace

LevelTracker::LevelTracker(Rule& rule)
    : rule_(rule),
      outputs_(dynamic_cast<OutputErrors*>(&rule)),
      cuts_trace_(rule.traits().target == Target::greatest),
      scales_(rule.features()->n_features()) {
  reset();
}

void LevelTracker::configure(const LevelOptions& options) {
  require_usable(options.initial_value, "initial_value");
  require_between(options.optimism, 0, 1e6, "optimism");
  const bool restarts = options.initial_value != options_.initial_value;
  options_ = options;
  if (restarts) reset();
  if (!options.adapts) rule_.set_boosts({});
  const Rule::Traits& traits = rule_.traits();
  active_ = traits.has_td_errors && (options.adapts || options.average_reward || options.optimism);
  plain_ = !outputs_ && !options.average_reward &&
           (!traits.linear || (!constant_ && rule_.features()->traits().unit));
  // The reward rate is the mean of the one-step errors, whatever λ is.
  lam_ = options.average_reward ? 0 : traits.lam;
}

void LevelTracker::reset() {
  const double value = options_.initial_value;
  std::ranges::fill(rule_.levels(), Level{.value = value, .reach = std::abs(value)});
  sums_.assign(rule_.levels().size(), {});
  memories_.assign(sums_.size(), {});
  age_ = 0;
  heaviest_ = 0;
  restarting_ = false;
  most_active_ = 1;
  const Features& map = *rule_.features();
  scales_ = FeatureScales(map.n_features());
  rule_.set_boosts({});
  if (rule_.traits().linear && map.traits().constant.count == 0)
    constant_.emplace(map.n_features());
  window_ = until_adjustment_ = kShortestWindow;
}

void LevelTracker::note_assigned_weights() {
  for (Level& level : rule_.levels()) {
    level.value = constant_ ? options_.initial_value : 0;
    level.moved = 0;
  }
  start_window();
}

std::vector<double> LevelTracker::reward_rates() const {
  std::vector<double> rates;
  for (size_t at = 0; at < memories_.size(); ++at) {
    rates.push_back(rule_.traits().has_td_errors ? memories_[at].rate : rule_.levels()[at].rate);
  }
  return rates;
}

void LevelTracker::end_episode() {
  for (Sums& sums : sums_) sums.discount = 0;
  heaviest_ = 0;
}

// Products of importance ratios can have infinite variance, which would hold the step size near
// zero. So λ is lowered for a step whenever the product grows too large. The cut depends only on
// earlier actions, so on a table it adds no bias.
double LevelTracker::limited_ratio(double rho, double discount) {
  if (!options_.adapts) return rho;
  const double cut = heaviest_ > kHeaviestTrace ? kHeaviestTrace / heaviest_ : 1;
  heaviest_ = rho * std::max(cut * heaviest_, 1.0) * discount * rule_.traits().lam;
  return rho * cut;
}

FeatureVector LevelTracker::features_of(const FeatureVector& x, int action) const {
  if (!rule_.features()->traits().per_action) return x;
  const int width = rule_.features()->n_features();
  return {Layout::dense, width, nullptr, x.values + size_t(action) * width};
}

void LevelTracker::observe_generally(const Transition& t, const WeightedError& found) {
  const FeatureVector x = features_of(t.x, t.action);
  most_active_ = std::max<double>(most_active_, x.count);
  const bool fits_constant = constant_ && !options_.average_reward;
  if (age_ < kFullySampled || t.step % kSampleInterval == 0) {
    if (options_.adapts && rule_.traits().linear && !rule_.features()->traits().unit) {
      scales_.observe(x);
    }
    if (fits_constant) constant_->observe(x, rule_.boosts());
  }
  double here = 1, next = 1;
  if (fits_constant) {
    here = constant_->of(x);
    const int action = t.next_action == kNoAction ? t.next_greedy_action : t.next_action;
    if (t.next_x) next = constant_->of(features_of(*t.next_x, action));
  }
  for (size_t at = 0; at < sums_.size(); ++at) {
    const WeightedError own = outputs_ ? WeightedError{outputs_->errors()[at]} : found;
    sums_[at].add(t, t.rewards ? t.rewards[at] : t.reward,
                  outputs_ ? outputs_->discount(at, t) : t.discount, own, decay_for(t), here, next);
  }

  // With no discount, a terminal value of zero would fit any reward rate. The task is taken to
  // start again, so the step from the end to the next start counts towards the rate too.
  if (!options_.average_reward || !std::exchange(restarting_, !t.next_x)) return;
  scratch_.resize(rule_.n_values());
  rule_.values(t.x, scratch_.data());
  for (size_t at = 0; at < sums_.size(); ++at) {
    const double value = outputs_ ? scratch_[at] : rule_.branches().mean(&scratch_[0], t.entries());
    sums_[at].error += t.rho * (rule_.levels()[at].value + value);
  }
}

void LevelTracker::remember(size_t output, double kept) {
  const Sums& sums = sums_[output];
  Memory& memory = memories_[output];
  memory.slope = kept * memory.slope + sums.slope;
  memory.weight = kept * memory.weight + sums.weight;
  memory.steps += static_cast<double>(window_);
  memory.reward += sums.reward;
  memory.squared_reward += sums.squared_reward;
  memory.ends += sums.ends;
}

double LevelTracker::optimism_margin(const Transition& last) const {
  if (options_.optimism == 0 || last.source != Source::own) return 0;
  static const double kM = knob("M", 1), kH = knob("H", 2e4), kP = knob("P", 2);
  const Memory& memory = memories_[0];
  const double mean = memory.reward / memory.steps;
  const double variance = std::max(memory.squared_reward / memory.steps - mean * mean, 0.0);
  const double spread = std::sqrt(variance + mean * mean * (memory.ends / memory.steps + 1e-12));
  return options_.optimism * kM * std::max(spread, 1e-30) * std::pow(kH / (kH + last.step), kP);
}

double LevelTracker::shift_for(size_t output, double margin, int64_t step) const {
  const Sums& sums = sums_[output];
  const Memory& memory = memories_[output];
  if (!(memory.slope >= 0 && sums.weight > 0) || (constant_ && !constant_->fits())) return 0;
  // The mean trace stands for one termination that has not been seen yet. Without it, the first
  // rewards of a short episode would be taken to last for the whole horizon.
  const double slope = memory.slope + sums.weight / static_cast<double>(window_);
  double shift = (sums.error + margin * sums.weight) / slope;
  const Level& level = rule_.levels()[output];
  if (rule_.n_actions() > 1) {
    static const double kT = knob("T", 3e5), kQ = knob("Q", 2);
    const double risen = level.value + level.moved - options_.initial_value;
    const double free = std::max(shift, std::min(-risen, 0.0));
    shift = free + (shift - free) * std::min(std::pow(step / kT, kQ), 1.0);
  }
  return shift;
}

double LevelTracker::adjust(const Transition& last) {
  age_ += window_;
  const double span = std::min(static_cast<double>(age_) / kForgetting, kLongestMemory);
  const double kept = span / (span + static_cast<double>(window_));
  for (size_t at = 0; at < sums_.size(); ++at) remember(at, kept);
  const double margin = optimism_margin(last);

  const std::span levels = rule_.levels();
  levels[0].reach = std::max({levels[0].reach, margin, std::numeric_limits<double>::min()});
  scratch_.assign(levels.size(), 0);
  for (size_t at = 0; at < levels.size(); ++at) {
    Memory& memory = memories_[at];
    if (options_.average_reward) {
      // The errors were measured against the rate in use, which includes the margin.
      const double error = sums_[at].error + (levels[at].rate - memory.rate) * sums_[at].weight;
      if (memory.weight > 0) memory.rate += error / memory.weight;
      levels[at].rate = memory.rate + margin;
    } else if (options_.adapts || margin > 0) {
      scratch_[at] = shift_for(at, margin, last.step);
      if (!is_usable(scratch_[at])) scratch_[at] = 0;
    }
    (constant_ ? levels[at].moved : levels[at].value) += scratch_[at];
  }
  const bool moves = constant_ && std::ranges::any_of(scratch_, [](double x) { return x != 0; });
  if (moves) rule_.add_to_weights(constant_->weights(), scratch_);
  if (!plain_ && options_.adapts) rule_.set_boosts(scales_.boosts());
  start_window();
  return moves ? scratch_[0] : 0;
}

void LevelTracker::start_window() {
  for (Sums& sums : sums_) sums = {.trace = sums.trace, .discount = sums.discount};
  window_ = kShortestWindow;
  if (!plain_ && rule_.traits().linear && (constant_ || !rule_.features()->traits().unit)) {
    // An adjustment then visits every feature, so the window grows until that costs little.
    const auto pass = static_cast<int64_t>(rule_.features()->n_features() / most_active_);
    window_ = std::max(window_, std::clamp(age_ / 64, pass / 4, 8 * pass + 256));
  }
  until_adjustment_ = window_;
}

void LevelTracker::serialize(Archive& archive) {
  bool kept = age_ > 0 || until_adjustment_ < window_ || rule_.levels()[0].reach != 0 ||
              rule_.levels()[0].rate != 0;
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
    archive.scalar("heaviest", heaviest_);
    archive.flag("restarting", restarting_);
    archive.scalar("most_active", most_active_);
    Archive::check(most_active_ >= 1, "most_active");
    scales_.serialize(archive);
    if (constant_) constant_->serialize(archive);
    Boosts boosts = rule_.boosts();
    archive.growing("boosts", boosts);
    Archive::check(boosts.empty() || std::ssize(boosts) == rule_.features()->n_features(),
                   "boosts");
    if (archive.loading()) rule_.set_boosts(std::move(boosts));
  });
}

}  // namespace fastvfa
