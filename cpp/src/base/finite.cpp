#include "fastvfa/base/finite.hpp"

#include <cstdint>
#include <cstring>

#include "fastvfa/base/memory.hpp"

namespace fastvfa {
namespace {

// Tests the bits directly, which vectorises. A float is infinite or NaN if every bit of its
// exponent is set, and only then does adding one to the exponent carry into the sign bit.
template <class Bits>
bool no_exponent_is_full(std::span<const std::byte> numbers, Bits exponent) {
  constexpr size_t kBlock = 256, kAhead = 2048;
  const auto carries = [&](size_t first, size_t bytes) {
    Bits found = 0;
    for (size_t at = 0; at < bytes; at += sizeof(Bits)) {
      Bits bits;
      std::memcpy(&bits, &numbers[first + at], sizeof bits);
      found |= (bits & exponent) + (exponent & (0 - exponent));
    }
    return found >> (8 * sizeof(Bits) - 1) != 0;
  };
  size_t first = 0;
  for (; first + kBlock <= numbers.size(); first += kBlock) {
    for (size_t line = 0; line < kBlock; line += 64) prefetch(&numbers[first], kAhead + line);
    if (carries(first, kBlock)) return false;
  }
  return !carries(first, numbers.size() - first);
}

}  // namespace

bool all_finite(std::span<const std::byte> numbers, size_t item_bytes) {
  if (item_bytes == 4) return no_exponent_is_full<uint32_t>(numbers, 0x7F800000);
  if (item_bytes == 8) return no_exponent_is_full<uint64_t>(numbers, uint64_t{0x7FF} << 52);
  return no_exponent_is_full<uint16_t>(numbers, 0x7C00);
}

}  // namespace fastvfa
