// Statistics of the features whose units the user chose, from which their boosts are found.
#pragma once

#include <vector>

#include "fastvfa/features/boosts.hpp"

namespace fastvfa {

class FeatureScales {
 public:
  explicit FeatureScales(size_t n_features) : n_features_(n_features) {}

  void observe(const FeatureVector& x);
  Boosts boosts() const;
  void serialize(Archive& archive);

 private:
  std::vector<double> factors(double largest) const;
  size_t likeliest_bias() const;
  double spread_if_offset(size_t feature, size_t bias) const;

  size_t n_features_;
  // Of each feature's nonzero values. They are empty until a feature vector has values.
  std::vector<double> counts_, sizes_, squares_;
  // Of dense vectors only: their number, the first, and the sums of the differences from it and of
  // their squares. A variance taken from `squares_` would be lost to rounding beside a large mean.
  double n_dense_ = 0;
  std::vector<double> first_, differences_, squared_differences_;
  std::vector<double> balances_;  // how often it was above its running mean, less how often below
};

}  // namespace fastvfa
