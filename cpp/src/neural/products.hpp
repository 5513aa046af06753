// Matrix products for small layers. Eigen's own repacks both sides on every call, which at these
// sizes costs as much as the arithmetic; these work in place, on Eigen's packets.
#pragma once

#include <cstddef>

namespace fastvfa {

// Rows are padded to this many floats, the widest packet at any instruction level.
inline constexpr size_t kRowStep = 16;

inline size_t padded(size_t count) { return (count + kRowStep - 1) / kRowStep * kRowStep; }

// C = finish(start + A·B). B, C and `gate` have padded rows of `columns` floats.
struct Product {
  const float* a;
  size_t a_row, a_column;  // strides, so that A may be a transpose
  const float* b;
  float* c;
  size_t rows, depth, columns;
  const float* bias = nullptr;  // starts every row
  bool rectify = false;         // C = max(C, 0)
  const float* gate = nullptr;  // C = 0 wherever this is not positive
};

void multiply(const Product& product);

// `from` is rows × columns and `to` columns × rows. Both counts are padded.
void transpose(const float* from, size_t rows, size_t columns, float* to);

}  // namespace fastvfa
