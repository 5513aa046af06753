// A sparse matrix X with a feature vector in each row, laid out for many products with X and Xᵀ.
//
// Equal vectors share a row. The rest are sorted so that neighbours have features in common, and
// are stored eight to a block. A block lists each feature once, with a bit for each row that has
// it. So a product visits a feature once for all eight rows, and finds most weights in the cache.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "fastvfa/base/interrupt_check.hpp"
#include "least_squares/scales.hpp"

namespace fastvfa {

// An item's place in a sort.
struct SortKey {
  uint64_t key;
  uint32_t tie_break, item;
};

// Sorts by all three fields, so that the order is the same with any standard library.
void sort_keys(std::vector<SortKey>& keys);

class FeatureBlocks {
 public:
  // Takes `vector(0)` to `vector(count − 1)`, and writes the row of each to `rows`. Only the
  // weights that `scales` has seen get a column.
  FeatureBlocks(int64_t count, const std::function<Terms(int64_t)>& vector, const Scales& scales,
                std::vector<int32_t>& rows, InterruptCheck& interrupts);

  // The number of rows, which may end with some empty ones.
  int64_t n_rows() const { return kLanes * (std::ssize(starts_) - 1); }
  // The weight that each column stands for.
  const std::vector<int64_t>& columns() const { return columns_; }

  // Whether the rows of a block have much in common, as with tile coding.
  bool overlapping() const { return 5 * std::ssize(column_) < 4 * nonzeros_; }

  // values = X·weights
  void multiply(const double* weights, double* values) const;
  // sum += Xᵀ·amounts
  void add_transposed(const double* amounts, double* sum) const;

 private:
  static constexpr int kLanes = 8;

  struct Places;
  void add_row(const Terms& x, int lane, const Scales& scales, std::vector<Places>& places);

  template <bool kWeighted>
  void multiply(const double* weights, double* values) const;

  std::vector<int64_t> columns_, starts_;  // a block's entries run from its start to the next one
  std::vector<uint32_t> column_;
  std::vector<uint8_t> lanes_;
  std::vector<double> value_;  // empty while all are 1
  int64_t nonzeros_ = 0;
};

}  // namespace fastvfa
