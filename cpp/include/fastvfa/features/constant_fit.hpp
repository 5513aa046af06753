// Finds weights c for which c·x is about 1 in every state, when the feature map does not know them.
// Adding a multiple of c to a rule's weights then moves all of its values together.
#pragma once

#include <vector>

#include "fastvfa/features/boosts.hpp"

namespace fastvfa {

class ConstantFit {
 public:
  explicit ConstantFit(size_t n_features) : n_features_(n_features) {}

  // c·x
  double of(const FeatureVector& x) const;

  // Takes a step of normalised least mean squares towards c·x = 1.
  void observe(const FeatureVector& x, const Boosts& boosts);

  // Whether c·x has lately been close to 1. If it cannot be, the features have no shared level.
  bool fits() const { return squared_error_ < kLargestSquaredError; }

  const std::vector<double>& weights() const { return weights_; }

  void serialize(Archive& archive);

 private:
  static constexpr double kLargestSquaredError = 0.02;

  size_t n_features_;
  std::vector<double> weights_;  // empty until the first observation
  bool all_equal_ = true;        // as they stay if every state has equally many binary features
  double squared_error_ = 0, count_ = 0;
  std::vector<double> direction_;  // room for a boosted step
};

}  // namespace fastvfa
