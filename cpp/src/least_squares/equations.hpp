// Accumulates LSTD's A = Σ e(x − γx′)ᵀ and b = Σ e·r, where e = ρ(γλe₋ + x) is the eligibility
// trace and e₋ is the one before.
//
// Within an episode, x′ is the next transition's x. So A regroups as Σ (e − γe₋)xᵀ, plus a "tail"
// −γe·x′ᵀ where the episode stops. That is one outer product per transition, and on-policy at λ = 1
// it is just x·xᵀ.
#pragma once

#include <memory>
#include <vector>

#include "agent/runs.hpp"
#include "least_squares/grouped_products.hpp"
#include "least_squares/outer_products.hpp"
#include "least_squares/scales.hpp"
#include "least_squares/system.hpp"

namespace fastvfa {

class Equations {
 public:
  // With λ > 0, the shape has one column.
  Equations(const Shape& shape, double lam, Ridge ridge, bool unit);

  // Throws if `copies` matrices of this shape would not fit in memory.
  static void require_room(const Shape& shape, int copies = 3);

  void add(const Sample& sample);
  // The shape has one action.
  void add(const Run& run);
  void merge(const Equations& other);

  // Reading the sums, with any of the functions below, changes no later result.
  Vector b() const;
  const Scales& scales() const { return scales_; }

  // The last transition's e is `trace_scale()` times `trace()`.
  Terms trace() const;
  double trace_scale() const { return scale_; }

  Matrix a() const;
  std::unique_ptr<System> system(const Correction* correction = nullptr) const;
  Vector weights(InterruptCheck& interrupts) const {
    return weights(b(), {scales_.level()}, interrupts);
  }

  // Solves for each column of `b`, with the ridge centred on that column's level (see `Scales`).
  Matrix weights(Matrix b, const std::vector<double>& levels, InterruptCheck& interrupts) const;

  // A copy with every queued product added in, so that a saved file reveals no single transition.
  // With `in_episode`, it keeps the trace, so that the episode can continue.
  Equations without_rows(bool in_episode) const;

  void serialize(Archive& archive);

 private:
  using Storage = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;

  Storage stored() const;
  size_t add_dense_rows(const Run& run, size_t first);
  void add_outer(const OuterProduct& product);
  void add_waiting(MatrixRef a, size_t block) const;
  void add_to_trace(const Sample& s, double decay);
  bool trace_needs_folding(double decay) const;
  void fold_trace();
  void end_symmetry();
  int64_t rows_until_flush() const {
    return 1024 + shape_.size() * shape_.size() / 8 - recent_rows_;
  }
  void flush_groups();
  void flush_recent_sums();
  std::unique_ptr<System> system(Matrix full) const;

  Shape shape_;
  double lam_;
  int64_t stride_;
  Table<double> a_;
  Vector b_;
  Scales scales_;

  // The recent sums are moved here periodically, because adding small terms straight to a large
  // total would lose precision.
  Matrix earlier_a_;
  Vector earlier_b_;
  int64_t recent_rows_ = 0;

  mutable SparseProducts sparse_;
  GroupedProducts grouped_;
  std::vector<DenseProducts> dense_;  // for each pair of columns

  // While every dense product has been a multiple of x·xᵀ, only the lower triangle is summed.
  bool symmetric_;

  // The last transition, whose tail is not yet in `a_` unless `next_` is empty. Its e is
  // scale_·trace_, or at λ = 0 scale_·last_. As in SparseStore, b is kept lazily as b_ +
  // sum_·trace_, so that a transition touches only its own features.
  Vector trace_;
  KeptTerms last_, next_;
  double scale_ = 1, sum_ = 0, discount_ = 0;
  int64_t unfolded_rows_ = 0;
};

}  // namespace fastvfa
