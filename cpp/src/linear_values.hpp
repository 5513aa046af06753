// Features times weights, for many rows at once.
#pragma once

#include "fastvfa/estimator.hpp"

namespace fastvfa {

// Works on a plain copy of the weights, which any number of threads may read.
class LinearValues {
 public:
  explicit LinearValues(Estimator& estimator);

  // How many rows a block needs to make good use of the weights that it reads.
  size_t least_rows() const { return method_ == Method::product ? 32 : 4; }

  // Writes a row of values for each.
  void operator()(const FeatureRows& rows, double* out) const;

 private:
  enum class Method { gather, dot, product };

  void by_dots(const double* rows, size_t count, double* out) const;
  void by_product(const double* rows, size_t count, double* out) const;

  size_t n_features_, width_;
  Method method_;
  Block memory_;
  double* weights_;  // feature by feature: padded for a product, and transposed for dots
};

}  // namespace fastvfa
