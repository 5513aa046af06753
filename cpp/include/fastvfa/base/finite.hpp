// Checking many floating-point numbers at once, at the core's own instruction level.
#pragma once

#include <cstddef>
#include <span>

namespace fastvfa {

// Whether none of the numbers is infinite or NaN. Each takes `item_bytes`, which is 2, 4 or 8.
bool all_finite(std::span<const std::byte> numbers, size_t item_bytes);

}  // namespace fastvfa
