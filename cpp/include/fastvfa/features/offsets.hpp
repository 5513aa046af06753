// Finds the dense features that vary little around a mean far from zero, and so need centring.
#pragma once

#include <optional>
#include <vector>

#include "fastvfa/features/boosts.hpp"

namespace fastvfa {

class FeatureOffsets {
 public:
  explicit FeatureOffsets(size_t n_features) : n_features_(n_features) {}

  void observe(const double* x);

  // Returns the boosts with these factors, which are centred if any feature needs it. `size` is
  // that of the largest feature.
  Boosts boosts(std::vector<double> factors, double size) const;

  // The feature that is likeliest to be a bias, if any has always been the same.
  std::optional<size_t> bias() const;

  void serialize(Archive& archive);

 private:
  bool is_constant(size_t feature) const;
  bool is_offset(size_t feature) const;

  size_t n_features_;
  double count_ = 0;
  // They are empty until the first observation. A balance is how often the feature was above its
  // running mean, less how often it was below.
  std::vector<double> means_, variances_, balances_;
};

}  // namespace fastvfa
