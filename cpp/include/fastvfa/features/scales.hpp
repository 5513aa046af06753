// The size of each feature whose units the user chose, from which the boosts are found.
#pragma once

#include <vector>

#include "fastvfa/features/offsets.hpp"

namespace fastvfa {

class FeatureScales {
 public:
  explicit FeatureScales(size_t n_features) : n_features_(n_features), offsets_(n_features) {}

  void observe(const FeatureVector& x);

  // The `dropped` features, which must be in ascending order, get next to no steps.
  Boosts boosts(std::span<const int32_t> dropped) const;
  const FeatureOffsets& offsets() const { return offsets_; }

  // Whether one of these values is far larger than its feature's have been.
  bool has_outlier(const FeatureVector& x) const;

  // The size of the largest such value, or zero if there is none.
  double largest_outlier(const FeatureVector& x) const;

  // If the value is an outlier, makes it the feature's usual size. Returns how many times that
  // grew. There must have been an observation with values.
  double grow_to(size_t feature, double value);

  void serialize(Archive& archive);

 private:
  bool is_outlier(size_t feature, double value) const;

  size_t n_features_;
  // Of each feature's nonzero values. They are empty until a feature vector has values.
  std::vector<double> counts_, sizes_, squares_;
  FeatureOffsets offsets_;
};

}  // namespace fastvfa
