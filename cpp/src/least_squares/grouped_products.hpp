// A queue of outer products of binary vectors, which adds those with the same right side as one.
//
// A tile coder over a few dimensions has only thousands of different feature vectors, so a long log
// repeats each many times. Since Σ lᵢ·xᵀ = (Σ lᵢ)·xᵀ, a repeat costs k additions rather than k².
// The rounding depends on when the queue is emptied, so reading or saving must not empty it.
#pragma once

#include <vector>

#include "least_squares/outer_products.hpp"

namespace fastvfa {

class GroupedProducts {
 public:
  bool empty() const { return products_ == 0; }

  // Whether grouping suits the product. It gives up on a log whose vectors hardly ever repeat,
  // until it is next cleared.
  bool takes(const OuterProduct& product) const {
    return product.right.count >= kFewestActive && !product.right.values && !product.first.values &&
           (product.second_scale == 0 || !product.second.values) &&
           (n_vectors() < kTrialVectors || n_vectors() < products_ - products_ / 50);
  }

  // Returns whether the queue is full.
  bool push(const OuterProduct& product);
  void clear();

  // Adds the products to `a`, after any that are waiting in `queue`.
  void add_to(MatrixRef a, SparseProducts& queue) const;

  // `size` is the number of weights.
  void serialize(Archive& archive, int64_t size);

 private:
  static constexpr int kFewestActive = 5, kTrialVectors = 2048;

  int32_t n_vectors() const { return static_cast<int32_t>(squares_.size()); }
  Terms vector(int32_t number) const {
    return {offsets_[number + 1] - offsets_[number], indices_.data() + offsets_[number]};
  }

  int32_t number_of(const Terms& x);
  size_t slot_of(const Terms& x) const;
  void rebuild_slots();
  void add_pair(int32_t left, int32_t right, double scale);

  // The distinct vectors, numbered as they first appear, and a hash table of those numbers.
  std::vector<int32_t> indices_, offsets_{0};
  std::vector<int32_t> slots_;
  int32_t latest_ = -1;

  // Each vector's multiple of x·xᵀ, and the products of two different vectors.
  std::vector<double> squares_;
  std::vector<int32_t> lefts_, rights_;
  std::vector<double> scales_;
  int64_t products_ = 0;
};

}  // namespace fastvfa
