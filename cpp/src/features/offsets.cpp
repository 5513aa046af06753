#include "fastvfa/features/offsets.hpp"

#include <cmath>

namespace fastvfa {
namespace {

constexpr double kLeastOffsetSamples = 16;

// A faulty reading must not leave a feature's spread too large for ever, so a sample's weight fades
// with this power of the count.
constexpr double kFading = 8;

// A feature is centred if its mean is over this many times its spread.
constexpr double kLeastOffset = 2;

// A feature that is nearly always on one side of its running mean, such as a timestamp, has no
// centre. Centring it would let its weight take up what belongs to the bias.
constexpr double kTrend = 0.9;

// These spreads are relative to the mean. A feature with less than the first is constant, and the
// bias is taken to have the second.
constexpr double kLeastSpread = 1e-7, kSpreadOfBias = 1e-10;

}  // namespace

void FeatureOffsets::observe(const double* x) {
  if (count_++ == 0) {
    means_.assign(x, x + n_features_);
    variances_ = balances_ = std::vector<double>(n_features_);
  }
  const double rate = kFading / (count_ + 2 * kFading);
  for (size_t at = 0; at < n_features_; ++at) {
    const double deviation = x[at] - means_[at];
    means_[at] += rate * deviation;
    variances_[at] = (1 - rate) * (variances_[at] + rate * deviation * deviation);
    balances_[at] += (deviation > 0) - (deviation < 0);
  }
}

Boosts FeatureOffsets::boosts(std::vector<double> factors, double size) const {
  if (count_ < kLeastOffsetSamples) return Boosts(std::move(factors));
  // An offset is a hindrance only if another feature has one too, as a bias does.
  const std::optional<size_t> constant = bias();
  const auto is_centered = [&](size_t at) {
    return is_offset(at) && (factors.empty() || !Boosts::is_dropped(factors[at]));
  };
  size_t n_offset = constant.has_value();
  for (size_t at = 0; at < n_features_; ++at) n_offset += is_centered(at);
  if (n_offset < 2) return Boosts(std::move(factors));

  factors.resize(n_features_, 1);
  Boosts::Centering centering{.means = means_, .inverse_spreads = factors, .size = size};
  for (size_t at = 0; at < n_features_; ++at) {
    double& inverse_spread = centering.inverse_spreads[at];
    if (at == constant) {
      inverse_spread = 1 / (kSpreadOfBias * std::abs(means_[at]));
    } else if (is_centered(at)) {
      inverse_spread = 1 / std::sqrt(variances_[at]);
    } else {
      inverse_spread = std::sqrt(factors[at]) / size;
      centering.means[at] = 0;
    }
  }
  return {std::move(factors), std::move(centering)};
}

bool FeatureOffsets::is_constant(size_t feature) const {
  return variances_[feature] <= kLeastSpread * kLeastSpread * means_[feature] * means_[feature];
}

bool FeatureOffsets::is_offset(size_t feature) const {
  const double mean = std::abs(means_[feature]);
  return mean * mean > kLeastOffset * kLeastOffset * variances_[feature] &&
         mean > 1 / kLargestNumber && !is_constant(feature) &&
         std::abs(balances_[feature]) <= kTrend * count_;
}

// Centring moves the bias's weight a long way, so a setting that has merely not changed lately must
// not share that role. A bias is usually a column of ones, at either end.
std::optional<size_t> FeatureOffsets::bias() const {
  if (count_ == 0) return std::nullopt;
  const auto merit = [&](size_t at) {
    if (variances_[at] > 0 || std::abs(means_[at]) < 1 / kLargestNumber) return 0;
    return 1 + 2 * (means_[at] == 1) + (at == 0 || at + 1 == n_features_);
  };
  size_t best = 0;
  for (size_t at = 1; at < n_features_; ++at) best = merit(at) >= merit(best) ? at : best;
  return merit(best) > 0 ? std::optional(best) : std::nullopt;
}

void FeatureOffsets::serialize(Archive& archive) {
  archive.scalar("offsets.count", count_);
  archive.growing("offsets.means", means_);
  archive.growing("offsets.variances", variances_);
  archive.growing("offsets.balances", balances_);
  const size_t size = count_ > 0 ? n_features_ : 0;
  Archive::check(
      count_ >= 0 && means_.size() == size && variances_.size() == size && balances_.size() == size,
      "offsets.count");
}

}  // namespace fastvfa
