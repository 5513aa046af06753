#include "fastvfa/features/scales.hpp"

namespace fastvfa {
namespace {

constexpr double kLeastScaleSamples = 16;

// Features within this factor of the largest count as being on its scale.
constexpr double kSameScale = 4;

// A value counts as at most this many times its feature's mean size, or one faulty reading would
// make that feature seem large for ever.
constexpr double kOutlier = 1e4;

// The mean square of a normal sample is 1.6 times its squared mean size, and an exponential's 2.
constexpr double kHeavyTail = 4;

}  // namespace

inline bool FeatureScales::is_outlier(size_t feature, double value) const {
  const double count = counts_[feature];
  return (count >= kLeastScaleSamples) & (std::abs(value) * count > kOutlier * sizes_[feature]);
}

bool FeatureScales::has_outlier(const FeatureVector& x) const {
  if (x.layout == Layout::binary || counts_.empty()) return false;
  size_t found = 0;  // Counting vectorises, and stopping at the first would not.
  for (int i = 0; i < x.count; ++i) found += is_outlier(x.index(i), x.values[i]);
  return found > 0;
}

double FeatureScales::largest_outlier(const FeatureVector& x) const {
  if (!has_outlier(x)) return 0;
  double largest = 0;
  for (int i = 0; i < x.count; ++i) {
    if (is_outlier(x.index(i), x.values[i])) largest = std::max(largest, std::abs(x.values[i]));
  }
  return largest;
}

double FeatureScales::grow_to(size_t feature, double value) {
  if (!is_outlier(feature, value)) return 1;
  const double growth = std::abs(value) * counts_[feature] / sizes_[feature];
  sizes_[feature] = std::abs(value) * counts_[feature];
  squares_[feature] = std::abs(value) * sizes_[feature];
  return growth;
}

void FeatureScales::observe(const FeatureVector& x) {
  if (x.layout == Layout::binary) return;
  if (counts_.empty()) counts_ = sizes_ = squares_ = std::vector<double>(n_features_);
  const auto add = [&](size_t at, double size) {
    counts_[at] += size > 0 ? 1.0 : 0.0;
    sizes_[at] += size;
    squares_[at] += size * size;
  };
  // The usual case has its own loop, which vectorises.
  if (x.layout == Layout::dense && !has_outlier(x)) {
    for (int at = 0; at < x.count; ++at) add(at, std::abs(x.values[at]));
  } else {
    for (int i = 0; i < x.count; ++i) {
      const size_t at = x.index(i);
      const double size = std::abs(x.values[i]);
      add(at, is_outlier(at, size) ? kOutlier * sizes_[at] / counts_[at] : size);
    }
  }
  if (x.layout == Layout::dense) offsets_.observe(x.values);
}

Boosts FeatureScales::boosts(std::span<const int32_t> dropped) const {
  const auto is_known = [&](size_t at) {
    return counts_[at] >= kLeastScaleSamples &&
           !std::ranges::binary_search(dropped, static_cast<int32_t>(at));
  };
  double largest = 0;
  for (size_t at = 0; at < counts_.size(); ++at) {
    if (is_known(at)) largest = std::max(largest, sizes_[at] / counts_[at]);
  }
  std::vector<double> found;
  for (size_t at = 0; at < counts_.size(); ++at) {
    if (!is_known(at) || !(squares_[at] > 0)) continue;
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
  for (const size_t at : dropped) {
    if (at >= counts_.size() || !(sizes_[at] > 0)) continue;
    const double ratio = std::clamp(largest * counts_[at] / sizes_[at], 1 / kLargestNumber, 1.0);
    found.resize(n_features_, 1);
    found[at] = Boosts::kDropped * ratio * ratio;
  }
  return offsets_.boosts(std::move(found), largest);
}

void FeatureScales::serialize(Archive& archive) {
  archive.growing("scales.counts", counts_);
  archive.growing("scales.sizes", sizes_);
  archive.growing("scales.squares", squares_);
  Archive::check((counts_.empty() || counts_.size() == n_features_) &&
                     sizes_.size() == counts_.size() && squares_.size() == counts_.size(),
                 "scales.counts");
  offsets_.serialize(archive);
}

}  // namespace fastvfa
