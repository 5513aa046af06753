// Products in which one matrix is mostly zeros, as a binary picture or the output of a ReLU is.
// Their time is in proportion to its other entries.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "base/products.hpp"

namespace fastvfa {

// Which entries of a matrix are not zero, as a bit for each.
class Nonzeros {
 public:
  static constexpr size_t kWordBits = 64;

  // Reads a row-major matrix with no gaps between its rows.
  void find(const float* matrix, size_t rows, size_t columns);
  void assign_transpose(const Nonzeros& other);

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  size_t words() const { return (columns_ + kWordBits - 1) / kWordBits; }

  // The share of the entries that are not zero.
  double density() const;

  // Bit i stands for column `word · kWordBits + i`.
  uint64_t bits(size_t row, size_t word) const { return bits_[word * rows_ + row]; }

  // Calls `visit(column)` for each entry of the row that is not zero.
  template <class Visit>
  [[gnu::always_inline]] void for_each(size_t row, Visit visit) const {
    for (size_t word = 0; word < words(); ++word) {
      for (uint64_t left = bits(row, word); left != 0; left &= left - 1) {
        visit(word * kWordBits + std::countr_zero(left));
      }
    }
  }

 private:
  void resize(size_t rows, size_t columns);

  size_t rows_ = 0, columns_ = 0;
  std::vector<uint64_t> bits_;
};

// Gives the same numbers as `multiply(product)`, for a product with no gate and no `adds`.
void multiply(const Product<float>& product, const Nonzeros& of_a);

// out = A·Bᵀ at the `wanted` entries, and zero elsewhere. A and B are aligned and row-major, with
// a padded `depth`.
void multiply_where(const Nonzeros& wanted, const float* a, const float* b, size_t depth,
                    float* out);

}  // namespace fastvfa
