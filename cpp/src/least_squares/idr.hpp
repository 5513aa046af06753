// IDR(s), a Krylov method for equations that are not symmetric, in its biorthogonal form (van
// Gijzen and Sonneveld 2011). IDR(1) is equivalent to BiCGSTAB. A larger s copes better with
// eigenvalues near the imaginary axis, which TD's matrix has when γ is near 1.
#pragma once

#include <functional>

#include "least_squares/linear_algebra.hpp"

namespace fastvfa {

// Writes the product of a matrix with its first argument to its second, which has the right size.
using LinearMap = std::function<void(const Vector&, Vector&)>;

struct IdrOptions {
  static constexpr int kLargestS = 4;

  int s;
  // It iterates until its running estimate of the residual is within `aim`. The estimate can drift,
  // so it starts again from there unless the true residual is within `tolerance`.
  double aim, tolerance;
  int most_products;
  LinearMap preconditioner{};  // an approximate inverse of A, if there is one
};

// Improves `x` as a solution of Ax = b, and returns the norm of the true residual. That and the
// options' residuals are relative to the norm of b.
double solve_by_idr(const LinearMap& a, const Vector& b, Vector& x, const IdrOptions& options);

}  // namespace fastvfa
