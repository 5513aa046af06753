// The size of each feature whose units the user chose, from which the boosts are found.
#pragma once

#include <vector>

#include "fastvfa/features/offsets.hpp"

namespace fastvfa {

class FeatureScales {
 public:
  explicit FeatureScales(size_t n_features) : n_features_(n_features), offsets_(n_features) {}

  void observe(const FeatureVector& x);
  Boosts boosts() const;
  void serialize(Archive& archive);

 private:
  size_t n_features_;
  // Of each feature's nonzero values. They are empty until a feature vector has values.
  std::vector<double> counts_, sizes_, squares_;
  FeatureOffsets offsets_;
};

}  // namespace fastvfa
