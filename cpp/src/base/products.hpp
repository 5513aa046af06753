// Products of small or thin matrices. Eigen's own product repacks both operands on every call,
// which at these sizes costs as much as the arithmetic. These work in place, on Eigen's packets.
#pragma once

#include <cstddef>

namespace fastvfa {

// Rounds a row's length up to whole cache lines, which suits SIMD vectors of any width.
template <class T = float>
constexpr size_t padded(size_t count) {
  constexpr size_t kStep = 64 / sizeof(T);
  return (count + kStep - 1) / kStep * kStep;
}

// Describes C = A·B, with an optional bias, ReLU and gate. A is rows × depth. B, C and `gate` are
// aligned and row-major, with a padded number of `columns`.
template <class T>
struct Product {
  const T* a;
  size_t a_row, a_column;  // strides, so that A may be a transpose
  const T* b;
  T* c;
  size_t rows, depth, columns;
  const T* bias = nullptr;  // is added to every row
  bool rectify = false;     // C = max(C, 0)
  const T* gate = nullptr;  // C = 0 wherever this is not positive
  bool adds = false;        // C += A·B
};

// For float and double.
template <class T>
void multiply(const Product<T>& product);

// ReLU, on an aligned array of padded `size`. A NaN passes through.
void rectify(float* values, size_t size);

// `from` is rows × columns and `to` columns × rows. Both counts are padded.
void transpose(const float* from, size_t rows, size_t columns, float* to);

}  // namespace fastvfa
