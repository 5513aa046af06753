// The matrix A + ridge·I, prepared for solving.
#pragma once

#include "fastvfa/base/interrupt_check.hpp"
#include "least_squares/linear_algebra.hpp"

namespace fastvfa {

// A few outer products to add to A, as left·rightᵀ.
struct Correction {
  Matrix left, right;
};

class System {
 public:
  virtual ~System() = default;

  // Solves the system for `b`. On entry, `solution` is an initial guess. Weights
  // that no transition touches come out as zero. Throws DivergenceError if iteration fails.
  virtual void solve(const Vector& b, Vector& solution, InterruptCheck& interrupts) = 0;
};

}  // namespace fastvfa
