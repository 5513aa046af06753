// What the sparse and the dense store of weights and traces have in common.
#pragma once

#include <Eigen/Core>

#include "fastvfa/base/errors.hpp"
#include "fastvfa/base/memory.hpp"

namespace fastvfa {

// How far the shared scale of a trace may move before it is folded into the entries.
inline constexpr double kScaleRange = 1e-5;

// A step size is capped for the largest trace of recent steps, since a cap that followed each step
// would bias learning. That peak fades by this factor a step, so that one outlier is forgotten.
inline constexpr double kPeakMemory = 0.999;

struct Products {
  double weights, trace;  // w·x and z·x
};

// The absolute value of a number, or the largest one in an array.
inline double size_of(double number) { return std::abs(number); }

template <class Row>
double size_of(const Eigen::ArrayBase<Row>& numbers) {
  return numbers.abs().maxCoeff();
}

// Throws DivergenceError if the trace is so large that the next step could overflow.
inline void check_trace(double size) {
  if (size <= kLargestNumber * kLargestNumber) return;
  throw DivergenceError(
      "the eligibility trace grew without bound; the likely cause is importance ratios or alpha "
      "too large for lam, so lower lam or alpha");
}

}  // namespace fastvfa
