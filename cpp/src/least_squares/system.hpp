// A + ridge·I, ready to be solved against.
#pragma once

#include "fastvfa/base/interrupt_check.hpp"
#include "least_squares/linear_algebra.hpp"

namespace fastvfa {

class System {
 public:
  virtual ~System() = default;

  // `solution` comes in as a guess. Weights that no row touches come out as zero.
  virtual void solve(const Vector& b, Vector& solution, bool transposed,
                     InterruptCheck& interrupts) = 0;
};

}  // namespace fastvfa
