// Cosines and sines, with the same bits on every platform.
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

// Two power series at once, by Estrin's scheme. Term k of the first has the coefficient
// 1/(kStride·k)!, and that of the second 1/(kStride·k + kStride/2)!. This sums `kCount` terms from
// `kFirst`, where powers[i] is the variable to the power 2^i.
template <int kStride, int kFirst, unsigned kCount>
[[gnu::always_inline]] inline Eigen::Array2d terms(const Eigen::Array2d (&powers)[4]) {
  if constexpr (kCount == 1) {
    alignas(16) static constexpr double kTerm[] = {
        inverse_factorial(kStride * kFirst), inverse_factorial(kStride * kFirst + kStride / 2)};
    return Eigen::Array2d::MapAligned(kTerm);
  } else {
    constexpr unsigned kLow = std::bit_floor(kCount - 1);
    return terms<kStride, kFirst, kLow>(powers) +
           powers[std::countr_zero(kLow)] * terms<kStride, kFirst + kLow, kCount - kLow>(powers);
  }
}

template <int kStride, unsigned kCount>
[[gnu::always_inline]] inline Eigen::Array2d series(double variable) {
  Eigen::Array2d powers[4] = {Eigen::Array2d::Constant(variable)};
  for (int i = 1; i < 4; ++i) powers[i] = powers[i - 1].square();
  return terms<kStride, 0, kCount>(powers);
}

}  // namespace detail

// The cosine of an angle within ±3.7, to within 1e-14. Its latency is about half of `rotation`'s,
// since the angle needs no reducing and the series' even and odd terms are summed side by side.
[[gnu::always_inline]] inline double cosine_of_small(double angle) {
  const double square = angle * angle;
  const Eigen::Array2d sums = detail::series<4, 8>(square * square);
  return sums[0] - square * sums[1];
}

// The cosine and sine of any angle, to within 5e-16.
[[gnu::always_inline]] inline Rotation rotation(double angle) {
  if (!(std::abs(angle) < 1e5)) [[unlikely]] {
    return {std::cos(angle), std::sin(angle)};
  }
  // angle = half_turns·π + r, with π in two parts so that the first product is exact.
  constexpr double kRound = 0x1.8p52, kPiHigh = 0x1.921fb544p1, kPiLow = 0x1.0b4611a626331p-33;
  const double rounded = angle * std::numbers::inv_pi + kRound, half_turns = rounded - kRound;
  const double r = (angle - half_turns * kPiHigh) - half_turns * kPiLow;
  static constexpr double kSigns[] = {1, -1};

  // The series of cos r and of (sin r) / r.
  const Eigen::Array2d sums =
      detail::series<2, 11>(-r * r) * kSigns[std::bit_cast<uint64_t>(rounded) & 1];
  return {sums[0], sums[1] * r};
}

}  // namespace fastvfa
