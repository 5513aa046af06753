// A network's arrays of floats, which are padded so that they can be handled in whole SIMD pieces.
#pragma once

#include <Eigen/Core>

#include "base/products.hpp"
#include "fastvfa/base/memory.hpp"

namespace fastvfa {

// The parameters, or an array with the same layout, such as their gradient. Padding is always zero.
using Parameters = Table<float>;

inline Eigen::Map<Eigen::ArrayXf, Eigen::Aligned64> entries(Parameters& parameters) {
  return {parameters.data(), static_cast<Eigen::Index>(parameters.size())};
}

inline constexpr size_t kPiece = padded(1);
using Piece = Eigen::Array<float, kPiece, 1>;

[[gnu::always_inline]] inline auto piece_at(float* first) { return Piece::MapAligned(first); }
[[gnu::always_inline]] inline auto piece_at(const float* first) { return Piece::MapAligned(first); }

inline constexpr float kNegligibleFloat = 1e-20f;

// Rounds tiny numbers to zero, by adding and subtracting a small constant. A quantity that only
// decays would otherwise get stuck among the denormal numbers, which are slow.
template <class Numbers>
auto without_denormals(const Numbers& numbers) {
  return (numbers + kNegligibleFloat) - kNegligibleFloat;
}

// Grows a work array if it is shorter than `size`.
inline float* with_room(Table<float>& table, size_t size) {
  if (table.size() < size) {
    require_memory(4.0 * size, "a layer's values", "use smaller layers or batches");
    table.resize(size);
  }
  return table.data();
}

}  // namespace fastvfa
