#include "fastvfa/agent/boost_tracker.hpp"

#include <utility>

namespace fastvfa {
namespace {

// Outliers that keep coming are part of the data, so about four in 100,000 steps are the most that
// count as faults. The exception is a code such as 9,999, which is large and always the same.
constexpr double kFaultMemory = 1 - 1e-5, kMostFaults = 4, kLeastCode = 999;
constexpr size_t kMostCodes = 8;

}  // namespace

BoostTracker::BoostTracker(Rule& rule)
    : rule_(rule), scales_(rule.features()->n_features()), trends_(rule.features()->n_features()) {}

void BoostTracker::observe(const Transition& t) {
  scales_.observe(rule_.features()->of_action(t.x, t.action));
  if (looks_for_counters())
    trends_.observe(t.x.values, t.reward, t.next_x ? t.next_x->values : nullptr);
}

// With several actions or outputs, a feature can matter although it does not predict one reward.
bool BoostTracker::looks_for_counters() const {
  return rule_.n_values() == 1 && rule_.n_outputs() == 0 &&
         rule_.features()->traits().layout == Layout::dense;
}

void BoostTracker::note_assigned_weights() {
  if (!looks_for_counters()) return;
  trends_.give_up();
  if (!std::exchange(dropped_, {}).empty()) apply();
}

// Steps on recent states cannot tell such a feature from the bias. Its weight would take on a share
// of the bias's noise, and then the values of earlier and later states would be far out. So the
// bias takes over what the feature adds to the latest values.
bool BoostTracker::drop_counters() {
  std::vector<int32_t> counters = trends_.counters();
  const std::optional<size_t> bias = counters.empty() ? std::nullopt : scales_.offsets().bias();
  if (!bias) counters.clear();
  const bool has_new = !std::ranges::includes(dropped_, counters);
  dropped_ = std::move(counters);
  if (!has_new) return false;
  rule_.change_weights([&](std::vector<double>& weights) {
    for (const size_t feature : dropped_) {
      const double share = trends_.latest(feature) / trends_.latest(*bias);
      weights[*bias] += share * std::exchange(weights[feature], 0);
    }
  });
  rule_.forget_features();
  return true;
}

// A weight that was fitted to small variations says nothing about a far outlier. Bootstrapping from
// that value would upset every other weight, so the weight shrinks first.
[[gnu::noinline]] void BoostTracker::prepare_for(const FeatureVector& state) {
  for (int action = 0; action < n_vectors(); ++action) {
    const FeatureVector x = rule_.features()->of_action(state, action);
    const Boosts::Distance distance = rule_.boosts().distance(x);
    if (distance == Boosts::Distance::usual || scales_.has_outlier(x)) continue;
    if (distance == Boosts::Distance::extreme) {
      rule_.change_weights(
          [&](std::vector<double>& weights) { rule_.boosts().shrink_for(x, weights); });
    }
    scales_.observe(x);
    apply();
  }
}

void BoostTracker::observe_rewards(const Transition& t) {
  largest_reward_ = std::max(largest_reward_, std::abs(t.reward));
  for (int at = 0; t.rewards && at < rule_.n_outputs(); ++at) {
    largest_reward_ = std::max(largest_reward_, std::abs(t.rewards[at]));
  }
}

double BoostTracker::largest_outlier(const FeatureVector& state) const {
  double largest = 0;
  for (int action = 0; state.count > 0 && action < n_vectors(); ++action) {
    const FeatureVector x = rule_.features()->of_action(state, action);
    largest = std::max(largest, scales_.largest_outlier(x));
  }
  return largest;
}

bool BoostTracker::is_faulty(const Transition& t) {
  const double reading = largest_outlier(t.x);
  if (reading == 0 && !(t.next_x && largest_outlier(*t.next_x) > 0)) return false;
  observe_rewards(t);
  std::vector<double> here(rule_.n_values()), there(here.size());
  rule_.values(t.x, here.data());
  if (t.next_x) rule_.values(*t.next_x, there.data());
  const auto is_near = [&](double from, double to) { return !is_leap(from, t.discount * to); };
  if (std::ranges::equal(here, there, is_near)) return false;

  // A reading is counted once, in the transition that starts from it.
  if (reading == 0) return true;
  if (is_known_code(reading)) return true;
  const auto step = static_cast<double>(t.step);
  recent_faults_ = recent_faults_ * std::pow(kFaultMemory, std::abs(step - last_fault_)) + 1;
  last_fault_ = step;
  if (recent_faults_ > kMostFaults) adopt_scale_of(t.x);
  return true;
}

// Whether this reading is large and has come before. If it is only large, it is remembered.
bool BoostTracker::is_known_code(double reading) {
  if (reading < kLeastCode) return false;
  const bool is_known = std::erase(codes_, reading) > 0;
  if (codes_.size() >= kMostCodes) codes_.erase(codes_.begin());
  codes_.push_back(reading);
  return is_known;
}

// Takes each outlying feature to have changed its units, so its weights shrink to match.
void BoostTracker::adopt_scale_of(const FeatureVector& state) {
  rule_.change_weights([&](std::vector<double>& weights) {
    const size_t columns = weights.size() / rule_.features()->n_features();
    for (int action = 0; action < n_vectors(); ++action) {
      const FeatureVector x = rule_.features()->of_action(state, action);
      for (int i = 0; i < x.count; ++i) {
        const double growth = scales_.grow_to(x.index(i), x.values[i]);
        for (double& weight : std::span(weights).subspan(x.index(i) * columns, columns))
          weight /= growth;
      }
    }
  });
  recent_faults_ = last_fault_ = 0;
  rule_.forget_features();
  apply();
}

void BoostTracker::clear() {
  scales_ = FeatureScales(rule_.features()->n_features());
  trends_ = FeatureTrends(rule_.features()->n_features());
  dropped_.clear();
  largest_reward_ = recent_faults_ = last_fault_ = 0;
  codes_.clear();
}

void BoostTracker::reset() {
  clear();
  rule_.set_boosts({});
}

void BoostTracker::serialize(Archive& archive) {
  if (archive.loading()) clear();
  scales_.serialize(archive);
  archive.optional("trends.", !trends_.empty(), [&] {
    trends_.serialize(archive);
    archive.growing("dropped", dropped_);
    const auto is_feature = [&](int32_t at) {
      return at >= 0 && at < rule_.features()->n_features();
    };
    Archive::check(std::ranges::is_sorted(dropped_) && std::ranges::all_of(dropped_, is_feature),
                   "trends.dropped");
  });
  archive.optional("faults.", largest_reward_ > 0 || recent_faults_ > 0, [&] {
    archive.scalar("largest_reward", largest_reward_);
    archive.scalar("recent", recent_faults_);
    archive.scalar("last", last_fault_);
  });
  archive.optional("outlier.", !codes_.empty(), [&] { archive.growing("last", codes_); });
  Boosts boosts = rule_.boosts();
  boosts.serialize(archive, rule_.features()->n_features());
  if (archive.loading()) rule_.set_boosts(std::move(boosts));
}

}  // namespace fastvfa
