// The generator: PCG64 (O'Neill 2014), the same stream as NumPy's, on every platform.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#if defined(_MSC_VER)
#include <intrin.h>
#endif

namespace fastvfa {

class Random {
 public:
  // High and low halves of the 128-bit state, then of the increment.
  using Words = std::array<uint64_t, 4>;

  explicit Random(uint64_t seed = 0) : words_{seed, ~seed, seed, 1} { bits(); }
  explicit Random(const Words& words) : words_(words) {}

  uint64_t bits() {
    constexpr uint64_t kHigh = 0x2360ED051FC65DA4, kLow = 0x4385DF649FCCF645;
    auto& [high, low, add_high, add_low] = words_;
    high = high * kLow + low * kHigh + product_high(low, kLow) + add_high;
    low = low * kLow + add_low;
    high += low < add_low;
    return std::rotr(high ^ low, static_cast<int>(high >> 58));
  }

  // Draws from [0, 1), or from [low, high).
  double uniform() { return static_cast<double>(static_cast<int64_t>(bits() >> 11)) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }

  // Draws an integer from 0 to count − 1. The bias is below count / 2^64.
  int64_t below(int64_t count) { return static_cast<int64_t>(product_high(bits(), count)); }

  Words& words() { return words_; }

 private:
  static uint64_t product_high(uint64_t a, uint64_t b) {
#if defined(_MSC_VER)
    return __umulh(a, b);
#else
    return static_cast<uint64_t>((static_cast<unsigned __int128>(a) * b) >> 64);
#endif
  }

  Words words_;
};

}  // namespace fastvfa
