#include "fastvfa/features/trends.hpp"

#include <numeric>

namespace fastvfa {
namespace {

constexpr double kLeastChanges = 16;

// A feature predicts the reward if their correlation is over this many standard errors. It takes so
// many because neighbouring rewards are seldom independent.
constexpr double kClearly = 10;

}  // namespace

void FeatureTrends::observe(const double* x, double reward, const double* next) {
  for (size_t at = trends_.size(); at < n_features_; ++at) {
    trends_.push_back({.latest = x[at]});
    unturned_.push_back(static_cast<int32_t>(at));
  }
  const double share = 1 / ++count_;
  reward_.add(reward, share);
  for (const int32_t at : unturned_) {
    Trend& trend = trends_[at];
    trend.rises += x[at] > trend.latest;
    trend.falls += x[at] < trend.latest;
    trend.moves += next && next[at] != x[at];
    trend.latest = x[at];
    trend.with_reward += trend.moments.add(x[at], share) * (reward - reward_.mean);
  }
  drop_turned();
}

void FeatureTrends::drop_turned() {
  std::erase_if(unturned_, [&](int32_t at) { return trends_[at].rises * trends_[at].falls > 0; });
}

std::vector<int32_t> FeatureTrends::counters() const {
  std::vector<int32_t> found;
  for (const int32_t at : unturned_) {
    const Trend& trend = trends_[at];
    if (trend.rises + trend.falls < kLeastChanges) continue;
    const double explained = trend.with_reward * (trend.with_reward / trend.moments.squares);
    const bool predicts = explained * count_ > kClearly * kClearly * (reward_.squares - explained);
    if (trend.moves > 0 && !predicts) found.push_back(at);
  }
  return found;
}

void FeatureTrends::give_up() {
  trends_.assign(n_features_, {.rises = 1, .falls = 1});
  unturned_.clear();
}

void FeatureTrends::serialize(Archive& archive) {
  trends_.resize(n_features_);
  archive.records("features", std::span(trends_));
  archive.records("reward", std::span(&reward_, 1));
  archive.scalar("count", count_);
  Archive::check(count_ >= 0, "trends.count");
  if (!archive.loading()) return;
  unturned_.resize(n_features_);
  std::iota(unturned_.begin(), unturned_.end(), 0);
  drop_turned();
}

}  // namespace fastvfa
