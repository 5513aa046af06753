// The block Jacobi preconditioner: the inverses of the squares along a matrix's diagonal.
//
// Overlapping features are nearly dependent, which no scaling of single weights can undo. If such
// features have neighbouring numbers, their block's inverse undoes much of it.
#pragma once

#include <vector>

#include "fastvfa/base/interrupt_check.hpp"
#include "least_squares/terms.hpp"

namespace fastvfa {

// Sums outer products, but only where they fall within a block.
class DiagonalBlocks {
 public:
  static constexpr int kSide = 32;

  // `numbers` gives each weight's place in the matrix, which is below `size`, or −1 if it has none.
  DiagonalBlocks(std::vector<int32_t> numbers, int64_t size);

  // Adds ρ·x(x − discount·x′)ᵀ.
  void add(const Sample& s);

  int64_t size() const { return size_; }
  double& diagonal(int64_t at) { return sums_[at * kSide + at % kSide]; }
  // The block that starts at this row and column.
  Matrix block(int64_t first) const;

 private:
  // One of the current x's entries, in a list of those in the same block.
  struct Entry {
    int32_t row, next;
    double value;
  };

  std::vector<int32_t> numbers_;
  int64_t size_;
  Table<double> sums_;  // `kSide` for each column
  std::vector<int32_t> first_entry_;
  std::vector<Entry> entries_;
};

class BlockJacobi {
 public:
  // For the matrix S·A·S, where S is the diagonal matrix of `scales`.
  BlockJacobi(const DiagonalBlocks& a, const Vector& scales, InterruptCheck& interrupts);

  void apply(const Vector& x, Vector& result) const;

 private:
  static constexpr int kSide = DiagonalBlocks::kSide;

  // `kSide` for each column. A preconditioner need not be exact, and floats are quicker to read.
  Table<float> inverses_;
};

}  // namespace fastvfa
