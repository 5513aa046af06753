// The one accumulator of A = Σ e(x − γx′)ᵀ and b = Σ e·r, where e = ρ(γλe + x).
//
// In an episode x′ is the next row's x, so the sum regroups as Σ (e − γe₋)xᵀ, plus a tail −γe·x′ᵀ
// where the episode stops. That is one outer product a row, and at λ = 1 it is just x·xᵀ.
#pragma once

#include <memory>
#include <vector>

#include "least_squares/outer_products.hpp"
#include "least_squares/scales.hpp"
#include "least_squares/system.hpp"

namespace fastvfa {

class Equations {
 public:
  // With λ > 0, the shape has one column.
  Equations(const Shape& shape, double lam, Ridge ridge, bool unit);

  // Refuses a shape whose matrix, with `copies` of it in all, would not fit.
  static void require_room(const Shape& shape, int copies = 3);

  void add(const Sample& sample);
  void merge(const Equations& other);

  // None of these changes a later result.
  Vector b() const;
  const Scales& scales() const { return scales_; }

  // The last row's e is the scale times the terms.
  Terms trace() const;
  double trace_scale() const { return scale_; }

  Matrix a() const;
  std::unique_ptr<System> system() const { return system(a()); }
  Vector weights(InterruptCheck& interrupts) const {
    return weights(b(), {scales_.level()}, interrupts);
  }

  // For a b and a level in each column.
  Matrix weights(Matrix b, const std::vector<double>& levels, InterruptCheck& interrupts) const;

  // The same sums, with every waiting row added in so that none can be read from them. If the
  // episode is still open, the next row may continue it.
  Equations without_rows(bool in_episode) const;

  void serialize(Archive& archive);

 private:
  using Storage = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;

  Storage stored() const;
  void add_outer(const OuterProduct& product);
  void add_waiting(MatrixRef a, size_t block) const;
  void add_to_trace(const Sample& s, double decay);
  void fold_trace();
  void end_symmetry();
  void flush_recent_sums();
  std::unique_ptr<System> system(Matrix full) const;

  Shape shape_;
  double lam_;
  int64_t stride_;
  Table<double> a_;
  Vector b_;
  Scales scales_;

  // Sums move here now and then: adding small terms to a large total would round them.
  Matrix earlier_a_;
  Vector earlier_b_;
  int64_t recent_rows_ = 0;

  mutable SparseProducts sparse_;
  std::vector<DenseProducts> dense_;  // for each pair of columns

  // While every dense product has been a multiple of x·xᵀ, only the lower triangle is summed.
  bool symmetric_;

  // The last row, whose tail is not yet in `a_` unless `next_` is empty. Its e is scale_ times
  // trace_, or with no λ, last_. As with TD's traces, b is b_ + sum_·trace_, so that a row touches
  // only its own features.
  Vector trace_;
  KeptTerms last_, next_;
  double scale_ = 1, sum_ = 0, discount_ = 0;
  int64_t unfolded_rows_ = 0;
};

}  // namespace fastvfa
