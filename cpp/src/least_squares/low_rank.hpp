// The running mean of outer products, as a truncated SVD with rank-one updates (Brand 2006).
#pragma once

#include "fastvfa/base/archive.hpp"
#include "least_squares/linear_algebra.hpp"

namespace fastvfa {

class LowRankMean {
 public:
  LowRankMean(int64_t size, int64_t rank);

  int64_t count() const { return count_; }

  // Adds left·rightᵀ to the mean.
  void add(const Vector& left, const Vector& right);

  // The pseudo-inverse times b, leaving out singular values under 1% of the largest.
  Vector solve(const Vector& b) const;

  void clear() { used_ = count_ = 0; }
  void serialize(Archive& archive);

 private:
  // The mean is L·Vᵀ, where L = UΣ. Keeping Σ inside L means that no update divides by it.
  Matrix left_, right_, rotated_;
  Vector squares_;  // the squared singular values, in ascending order
  int64_t rank_, used_ = 0, count_ = 0;
};

}  // namespace fastvfa
