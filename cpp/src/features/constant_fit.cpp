#include "fastvfa/features/constant_fit.hpp"

#include <Eigen/Core>

namespace fastvfa {
namespace {

constexpr double kFitStep = 0.5, kFitMemory = 64;

// Indices give the same result whether or not they come with values of 1.
bool has_only_ones(const FeatureVector& x) {
  const auto is_one = [](double value) { return value == 1; };
  return x.layout == Layout::binary ||
         (x.layout == Layout::weighted && std::all_of(x.values, x.values + x.count, is_one));
}

}  // namespace

double ConstantFit::of(const FeatureVector& x) const {
  if (weights_.empty()) return 0;
  if (x.layout == Layout::dense) {
    return Eigen::VectorXd::Map(x.values, x.count).dot(Eigen::VectorXd::Map(&weights_[0], x.count));
  }
  if (all_equal_ && has_only_ones(x)) return weights_[0] * x.count;
  double sum = 0;
  for (int i = 0; i < x.count; ++i) sum += weights_[x.indices[i]] * x.value(i);
  return sum;
}

void ConstantFit::observe(const FeatureVector& x, const Boosts& boosts) {
  if (weights_.empty()) {
    weights_.assign(n_features_, has_only_ones(x) ? 1.0 / std::max(x.count, 1) : 0);
  }
  const double error = 1 - of(x);
  count_ = std::min(count_ + 1, kFitMemory);
  squared_error_ += (std::min(error * error, 1.0) - squared_error_) / count_;
  if (std::abs(error) < 1e-12) return;

  const bool boosted = !boosts.empty() && x.layout != Layout::binary;
  const double norm = boosted ? boosts.norm(x) : x.squared_norm(false);
  if (!(norm > 1e-80)) return;
  all_equal_ = false;
  const double step = kFitStep * std::clamp(error, -1e6, 1e6) / norm;
  if (boosted) {
    direction_.resize(x.count);
    boosts.direction(x, direction_.data());
  }
  for (int i = 0; i < x.count; ++i) {
    weights_[x.index(i)] += step * (boosted ? direction_[i] : x.value(i));
  }
}

void ConstantFit::serialize(Archive& archive) {
  archive.growing("constant.weights", weights_);
  Archive::check(weights_.empty() || weights_.size() == n_features_, "constant.weights");
  archive.flag("constant.all_equal", all_equal_);
  archive.scalar("constant.squared_error", squared_error_);
  archive.scalar("constant.count", count_);
}

}  // namespace fastvfa
