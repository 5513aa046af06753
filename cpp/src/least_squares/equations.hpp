// The one accumulator of A = Σ e(x − γx′)ᵀ and b = Σ e·r, where e = ρ(γλe + x).
//
// In an episode x′ is the next row's x, so the sum regroups as Σ (e − γe₋)xᵀ, plus a tail −γe·x′ᵀ
// where the episode stops. That is one outer product a row, and at λ = 1 it is just x·xᵀ.
#pragma once

#include <memory>
#include <vector>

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
  Vector b() const { return b_ + earlier_b_; }
  const Scales& scales() const { return scales_; }
  Terms trace() const;
  Matrix a() const;
  std::unique_ptr<System> system() const { return system(a()); }
  Vector weights(Pacer& pacer) const { return weights(b(), {scales_.level()}, pacer); }

  // For a b and a level in each column.
  Matrix weights(Matrix b, const std::vector<double>& levels, Pacer& pacer) const;

  void serialize(Archive& archive);

 private:
  // Dense outer products wait here, to be added as one matrix product.
  struct Waiting {
    Matrix left, right;
    int count = 0;
  };

  using Storage = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;

  Storage stored() const;
  void add_outer(const Terms& first, double first_scale, const Terms& second, double second_scale,
                 const Terms& right);
  std::unique_ptr<System> system(Matrix full) const;
  void carry_over();
  void add_waiting(Eigen::Ref<Matrix> a, size_t block) const;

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

  std::vector<Waiting> waiting_;  // for each pair of columns

  // The last row, whose tail is not yet in `a_`. Its e is trace_, or with no λ, rho_·last_.
  Vector trace_;
  KeptTerms last_, next_;
  double rho_ = 0, discount_ = 0;
};

}  // namespace fastvfa
