#include "fastvfa/features/boosts.hpp"

#include <Eigen/Core>

namespace fastvfa {
namespace {

// The spreads say little about a state whose features are on average ten of them from their means.
constexpr double kOutlyingSquare = 100;

// A feature this many spreads from its mean would outweigh all the others in a value.
constexpr double kFarSpreads = 300;

auto array_of(const double* numbers, size_t count) { return Eigen::ArrayXd::Map(numbers, count); }
auto array_of(const std::vector<double>& numbers) {
  return array_of(numbers.data(), numbers.size());
}

}  // namespace

// Returns whether x is to be centred. An outlier is not, because its norm would be so large that
// the step size took thousands of steps to recover.
bool Boosts::find_products(const FeatureVector& x, Products& found) const {
  if (!centers() || x.layout != Layout::dense) return false;
  found = {};
  for (int i = 0; i < x.count; ++i) {
    const double mean = centering_.means[i], inverse = centering_.inverse_spreads[i];
    const double u = (x.values[i] - mean) * inverse, g = mean * inverse;
    found = {found.uu + u * u, found.gu + g * u, found.gg + g * g};
  }
  return found.uu <= kOutlyingSquare * x.count;
}

Boosts::Distance Boosts::distance(const FeatureVector& x) const {
  Products p{};
  if (!centers() || find_products(x, p)) return Distance::usual;
  return p.uu > kFarSpreads * kFarSpreads ? Distance::extreme : Distance::outlying;
}

void Boosts::shrink_for(const FeatureVector& x, std::span<double> weights) const {
  // The direction of a step from the means moves all values alike.
  const FeatureVector at_means{Layout::dense, x.count, nullptr, centering_.means.data()};
  std::vector<double> constant(x.count);
  direction(at_means, constant.data());
  const double unit = 1 / norm(at_means);

  const size_t columns = weights.size() / x.count;
  std::vector<double> lost(columns);
  for (int i = 0; i < x.count; ++i) {
    const double mean = centering_.means[i], inverse = centering_.inverse_spreads[i];
    const double spreads = std::abs(x.values[i] - mean) * inverse;
    if (!(spreads > kFarSpreads)) continue;
    const double kept = std::sqrt(kOutlyingSquare) / spreads;
    for (size_t column = 0; column < columns; ++column) {
      lost[column] += (1 - kept) * weights[i * columns + column] * mean;
      weights[i * columns + column] *= kept;
    }
  }
  for (size_t at = 0; at < weights.size(); ++at) {
    weights[at] += lost[at % columns] * unit * constant[at / columns];
  }
}

void Boosts::direction(const FeatureVector& x, double* out) const {
  auto result = Eigen::ArrayXd::Map(out, x.count);
  const auto values = array_of(x.values, x.count);
  if (Products p; find_products(x, p)) {
    // This is the Sherman–Morrison formula, arranged so that nothing cancels however large g is.
    const auto means = array_of(centering_.means);
    const auto scales = centering_.size * array_of(centering_.inverse_spreads);
    result = (values - means + (1 - p.gu) / (1 + p.gg) * means) * scales.square();
  } else if (x.layout == Layout::dense) {
    result = values * array_of(factors_);
  } else {
    for (int i = 0; i < x.count; ++i) out[i] = factors_[x.indices[i]] * x.values[i];
  }
}

double Boosts::norm(const FeatureVector& x) const {
  if (Products p; find_products(x, p)) {
    const double standard = p.uu + (p.gg + p.gu * (2 - p.gu)) / (1 + p.gg);
    return centering_.size * centering_.size * standard;
  }
  double sum = 0;
  for (int i = 0; i < x.count; ++i) sum += factors_[x.index(i)] * x.values[i] * x.values[i];
  return sum;
}

double Boosts::product_with_plain(const double* weights, const double* trace) const {
  double sum = 0, weights_at_mean = 0, trace_at_mean = 0;
  for (size_t at = 0; at < factors_.size(); ++at) {
    sum += weights[at] * (trace[at] * spread(at) * spread(at));
    if (!centers()) continue;
    weights_at_mean += weights[at] * centering_.means[at] / centering_.size;
    trace_at_mean += trace[at] * centering_.means[at] / centering_.size;
  }
  return sum + weights_at_mean * trace_at_mean;
}

double Boosts::spread(size_t feature) const {
  return 1 / (centers() ? centering_.size * centering_.inverse_spreads[feature]
                        : std::sqrt(factors_[feature]));
}

void Boosts::serialize(Archive& archive, size_t n_features) {
  archive.growing("boosts", factors_);
  archive.growing("centering.means", centering_.means);
  archive.growing("centering.inverse_spreads", centering_.inverse_spreads);
  archive.scalar("centering.size", centering_.size);
  Archive::check((empty() || factors_.size() == n_features) &&
                     centering_.means.size() == (centers() ? factors_.size() : 0) &&
                     centering_.inverse_spreads.size() == centering_.means.size(),
                 "boosts");
}

}  // namespace fastvfa
