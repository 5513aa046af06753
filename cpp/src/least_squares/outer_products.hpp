// Adds outer products to a large matrix. They are queued, then added together on several threads.
//
// Each column of the matrix belongs to one thread, which adds its terms in their original order. So
// the result is the same, bit for bit, for any number of threads.
#pragma once

#include <vector>

#include "least_squares/terms.hpp"

namespace fastvfa {

// (first_scale·first + second_scale·second)·rightᵀ. `first` and `second` belong to the same
// action's block of weights.
struct OuterProduct {
  const Terms& first;
  double first_scale;
  const Terms& second;
  double second_scale;
  const Terms& right;
};

using MatrixRef = Eigen::Ref<Matrix>;

// A queue of products whose right side is sparse. When it is flushed does not affect the result.
class SparseProducts {
 public:
  // Returns whether it is time to `add_to`.
  bool push(const OuterProduct& product, int n_features);
  void add_to(MatrixRef a);

 private:
  struct Counts {
    int left, right;
    bool dense;  // the left side is a whole column
  };

  void add_share(MatrixRef a, uint32_t share, uint32_t shares) const;

  std::vector<Counts> counts_;
  std::vector<int32_t> indices_;  // of each left side, then of its right
  std::vector<double> values_;
  size_t filled_ = 0;
  int64_t work_ = 0;
};

// A queue of dense products for one square block, laid out to be added by one matrix product.
class DenseProducts {
 public:
  explicit DenseProducts(size_t size) : size_(size) {}

  static double most_bytes(size_t size);
  static int most_waiting(size_t size) { return size <= 32 ? 64 : 256; }

  bool empty() const { return count_ == 0; }

  // Returns whether the queue is full.
  bool push(const OuterProduct& product);
  void clear() { count_ = 0; }

  // Where to write the two sides of some products.
  struct Rows {
    double *left, *right;
    size_t stride;  // from one product to the next
  };

  // Pushes `count` products, at most `room()`, for the caller to fill in. It must be `narrow`.
  Rows push_rows(size_t count);
  bool narrow() const;
  // How many more it can take without becoming full.
  size_t room() const { return most_waiting(size_) - count_ - 1; }

  // With `lower`, entries above the diagonal may be left out.
  void add_to(MatrixRef a, bool lower) const;

  void serialize(Archive& archive);

 private:
  size_t strip_width(size_t strip) const;
  size_t strip_start(size_t strip) const;
  void make_room(size_t rows);

  size_t size_, count_ = 0;
  Table<double> left_, right_;  // strip by strip, and in a strip row by row
};

}  // namespace fastvfa
