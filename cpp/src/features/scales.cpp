#include "fastvfa/features/scales.hpp"

namespace fastvfa {
namespace {

constexpr double kLeastScaleSamples = 16;

// Features within this factor of the largest count as being on its scale.
constexpr double kSameScale = 4;

// The mean square of a normal sample is 1.6 times its squared mean size, and an exponential's 2.
constexpr double kHeavyTail = 4;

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
  if (x.layout == Layout::dense) offsets_.observe(x.values);
}

Boosts FeatureScales::boosts() const {
  double largest = 0;
  for (size_t at = 0; at < counts_.size(); ++at) {
    if (counts_[at] >= kLeastScaleSamples) largest = std::max(largest, sizes_[at] / counts_[at]);
  }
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
