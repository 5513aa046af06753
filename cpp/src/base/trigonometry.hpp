// The cosine and sine of one angle, to within 5e-16, with the same bits on every platform.
//
// The C library's versions read the floating-point control register, which stalls the pipeline,
// and Eigen's are built for throughput; a simulation step is bound by latency.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace fastvfa {

struct Rotation {
  double cosine, sine;
};

namespace detail {

constexpr double inverse_factorial(int n) { return n < 2 ? 1 : inverse_factorial(n - 1) / n; }

// Terms kFirst to kFirst + kCount − 1 of the series of cos r and of (sin r) / r, by Estrin's
// scheme. powers[i] is (−r²)^(2^i).
template <int kFirst, unsigned kCount>
[[gnu::always_inline]] inline Eigen::Array2d series(const Eigen::Array2d (&powers)[4]) {
  if constexpr (kCount == 1) {
    alignas(16) static constexpr double kTerm[] = {inverse_factorial(2 * kFirst),
                                                   inverse_factorial(2 * kFirst + 1)};
    return Eigen::Array2d::MapAligned(kTerm);
  } else {
    constexpr unsigned kLow = std::bit_floor(kCount - 1);
    return series<kFirst, kLow>(powers) +
           powers[std::countr_zero(kLow)] * series<kFirst + kLow, kCount - kLow>(powers);
  }
}

}  // namespace detail

[[gnu::always_inline]] inline Rotation rotation(double angle) {
  if (!(std::abs(angle) < 1e5)) [[unlikely]] {
    return {std::cos(angle), std::sin(angle)};
  }
  // angle = half_turns·π + r, with π in two parts so that the first product is exact.
  constexpr double kRound = 0x1.8p52, kPiHigh = 0x1.921fb544p1, kPiLow = 0x1.0b4611a626331p-33;
  const double rounded = angle * std::numbers::inv_pi + kRound, half_turns = rounded - kRound;
  const double r = (angle - half_turns * kPiHigh) - half_turns * kPiLow;
  static constexpr double kSigns[] = {1, -1};

  Eigen::Array2d powers[4] = {Eigen::Array2d::Constant(-r * r)};
  for (int i = 1; i < 4; ++i) powers[i] = powers[i - 1].square();
  const Eigen::Array2d sums =
      detail::series<0, 11>(powers) * kSigns[std::bit_cast<uint64_t>(rounded) & 1];
  return {sums[0], sums[1] * r};
}

}  // namespace fastvfa
