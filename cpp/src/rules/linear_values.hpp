// The product of features and weights, for a batch of observations.
#pragma once

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

// Works on a plain copy of the weights, which any number of threads may read.
class LinearValues {
 public:
  explicit LinearValues(Rule& rule);

  // Writes a row of values for each row in the range.
  void of_rows(const Observations& rows, RowRange range, double* out,
               InterruptCheck& interrupts) const;

 private:
  enum class Method { gather, dot, product };

  void of_block(const FeatureRows& rows, double* out) const;
  void by_columns(const Numbers& table, RowRange range, double* out) const;
  void by_dots(const double* rows, size_t count, double* out) const;
  void by_product(const double* rows, size_t count, double* out) const;

  const Features& map_;
  size_t n_features_, n_values_, width_;
  Method method_;
  Block memory_;
  double* weights_;  // features × columns, padded for `product` and transposed for `dot`
};

}  // namespace fastvfa
