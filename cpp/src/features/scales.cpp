#include "fastvfa/features/scales.hpp"

namespace fastvfa {
namespace {

constexpr double kLeastScaleSamples = 16;

// Features within this factor of the largest count as being on its scale.
constexpr double kSameScale = 4;

// The mean square of a normal sample is 1.6 times its squared mean size, and an exponential's 2.
constexpr double kHeavyTail = 4;

// A feature is centred if it is never zero, and its mean is this many times its spread.
constexpr double kLeastOffset = 2;

// A feature that is nearly always on one side of its running mean, such as a timestamp, has no
// centre. Centring it would let its weight take up what belongs to the bias.
constexpr double kTrend = 0.9;

// A constant feature is taken to have this spread, relative to its mean.
constexpr double kLeastSpread = 1e-9;

}  // namespace

void FeatureScales::observe(const FeatureVector& x) {
  if (x.layout == Layout::binary) return;
  if (counts_.empty()) counts_ = sizes_ = squares_ = std::vector<double>(n_features_);
  for (int i = 0; i < x.count; ++i) {
    const size_t at = x.index(i);
    const double size = std::abs(x.values[i]);
    counts_[at] += size > 0;
    sizes_[at] += size;
    squares_[at] += size * size;
  }
  if (x.layout != Layout::dense) return;
  if (n_dense_++ == 0) {
    first_.assign(x.values, x.values + x.count);
    differences_ = squared_differences_ = balances_ = std::vector<double>(n_features_);
  }
  for (size_t at = 0; at < n_features_; ++at) {
    const double difference = x.values[at] - first_[at];
    differences_[at] += difference;
    const double beyond_mean = difference * n_dense_ - differences_[at];
    balances_[at] += (beyond_mean > 0) - (beyond_mean < 0);
    squared_differences_[at] += difference * difference;
  }
}

Boosts FeatureScales::boosts() const {
  double largest = 0;
  for (size_t at = 0; at < counts_.size(); ++at) {
    if (counts_[at] >= kLeastScaleSamples) largest = std::max(largest, sizes_[at] / counts_[at]);
  }
  std::vector<double> found = factors(largest);

  if (n_dense_ < kLeastScaleSamples) return Boosts(std::move(found));

  // An offset is a hindrance only if another feature has one too, as a bias does.
  const size_t bias = likeliest_bias();
  size_t n_offset = 0;
  for (size_t at = 0; at < n_features_; ++at) n_offset += spread_if_offset(at, bias) > 0;
  if (n_offset < 2) return Boosts(std::move(found));

  found.resize(n_features_, 1);
  Boosts::Centering centering{.means = first_, .inverse_spreads = found, .size = largest};
  for (size_t at = 0; at < n_features_; ++at) {
    const double spread = spread_if_offset(at, bias);
    centering.means[at] = spread > 0 ? first_[at] + differences_[at] / n_dense_ : 0;
    centering.inverse_spreads[at] = spread > 0 ? 1 / spread : std::sqrt(found[at]) / largest;
  }
  return {std::move(found), std::move(centering)};
}

// Centring moves the bias's weight a long way, so a setting that has merely not changed yet must
// not share that role. A bias is usually a column of ones, at either end. Returns `n_features_` if
// no feature is constant.
size_t FeatureScales::likeliest_bias() const {
  const auto merit = [&](size_t at) {
    if (squared_differences_[at] > 0 || first_[at] == 0) return 0;
    return 1 + 2 * (first_[at] == 1) + (at == 0 || at + 1 == n_features_);
  };
  size_t best = 0;
  for (size_t at = 1; at < n_features_; ++at) best = merit(at) >= merit(best) ? at : best;
  return merit(best) > 0 ? best : n_features_;
}

// The standard deviation of a dense feature that lies far from zero, and zero for any other.
double FeatureScales::spread_if_offset(size_t feature, size_t bias) const {
  if (squared_differences_[feature] == 0 && feature != bias) return 0;
  if (counts_[feature] < n_dense_ || std::abs(balances_[feature]) > kTrend * n_dense_) return 0;
  const double shift = differences_[feature] / n_dense_, mean = std::abs(first_[feature] + shift);
  const double variance = squared_differences_[feature] / n_dense_ - shift * shift;
  if (!(mean * mean > kLeastOffset * kLeastOffset * variance && mean > 1 / kLargestNumber))
    return 0;
  return std::max(std::sqrt(std::max(variance, 0.0)), kLeastSpread * mean);
}

// The boost that brings each feature to the size of the largest, or nothing if none needs one.
std::vector<double> FeatureScales::factors(double largest) const {
  std::vector<double> found;
  for (size_t at = 0; at < counts_.size(); ++at) {
    if (counts_[at] < kLeastScaleSamples || !(squares_[at] > 0)) continue;
    const double mean = sizes_[at] / counts_[at];
    if (!(largest > kSameScale * mean)) continue;
    // A feature whose values span orders of magnitude, as in the tail of a radial basis function,
    // is not small in its units. It may be large at any time, so a boost would be unsafe.
    const double tail = std::max(squares_[at] / (sizes_[at] * mean) / kHeavyTail, 1.0);
    const double ratio = std::min(largest / mean / std::pow(tail, 16), kLargestNumber);
    if (!(ratio > kSameScale)) continue;
    found.resize(n_features_, 1);
    found[at] = ratio * ratio;
  }
  return found;
}

void FeatureScales::serialize(Archive& archive) {
  archive.growing("scales.counts", counts_);
  archive.growing("scales.sizes", sizes_);
  archive.growing("scales.squares", squares_);
  Archive::check((counts_.empty() || counts_.size() == n_features_) &&
                     sizes_.size() == counts_.size() && squares_.size() == counts_.size(),
                 "scales.counts");
  archive.scalar("scales.n_dense", n_dense_);
  archive.growing("scales.first", first_);
  archive.growing("scales.differences", differences_);
  archive.growing("scales.squared_differences", squared_differences_);
  archive.growing("scales.balances", balances_);
  Archive::check(
      n_dense_ == 0 ||
          (n_dense_ >= 1 && !counts_.empty() && first_.size() == n_features_ &&
           differences_.size() == n_features_ && squared_differences_.size() == n_features_ &&
           balances_.size() == n_features_),
      "scales.n_dense");
}

}  // namespace fastvfa
