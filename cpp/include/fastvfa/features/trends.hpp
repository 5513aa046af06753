// Finds the dense features that only ever rise or only ever fall, such as a row number or a date.
#pragma once

#include <vector>

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

class FeatureTrends {
 public:
  explicit FeatureTrends(size_t n_features) : n_features_(n_features) {}

  // Takes the features of a state. The states must come in time order.
  void observe(const double* x);

  // The features that have changed many times, and always the same way, in ascending order.
  std::vector<int32_t> trending() const;

  bool empty() const { return latest_.empty(); }
  double latest(size_t feature) const { return latest_[feature]; }

  void serialize(Archive& archive);

 private:
  size_t n_features_;
  std::vector<double> latest_, rises_, falls_;
};

}  // namespace fastvfa
