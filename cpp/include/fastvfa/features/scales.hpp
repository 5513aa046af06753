// The size of each feature, for features whose units the user chose.
//
// One step size cannot suit a feature near 1,000 and another near 0.001. So the step of a small
// feature's weight is multiplied by a boost, which makes it learn as if it were as large as the
// largest. This is a diagonal preconditioner, and leaves the weights that TD converges to the same.
#pragma once

#include <span>
#include <vector>

#include "fastvfa/features/feature_vector.hpp"

namespace fastvfa {

// Each feature's boost. It is empty while they are all 1.
using Boosts = std::vector<double>;

// Σ boost·x², which is how far a step of size 1 moves the value, per unit of TD error.
double boosted_norm(const FeatureVector& x, const Boosts& boosts);

class FeatureScales {
 public:
  explicit FeatureScales(size_t n_features) : n_features_(n_features) {}

  void observe(const FeatureVector& x);
  Boosts boosts() const;
  void serialize(Archive& archive);

 private:
  size_t n_features_;
  // Of each feature's nonzero values. They are empty until a feature vector has values.
  std::vector<double> counts_, sizes_, squares_;
};

}  // namespace fastvfa
