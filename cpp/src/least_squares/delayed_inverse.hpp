// The inverse P of a matrix that receives rank-one updates z·dᵀ (Sherman and Morrison 1950).
//
// Each update turns P into (I − k·dᵀ)P. Applying that to a vector needs only dot products with d.
// So the updates are queued, and a block of them is applied as one matrix product.
#pragma once

#include <vector>

#include "least_squares/terms.hpp"

namespace fastvfa {

class DelayedInverse {
 public:
  // Starts as the identity.
  explicit DelayedInverse(const Shape& shape);

  void assign(const Matrix& inverse);

  // Multiplies a column of P by `factor`, which divides that row of the matrix by it. The row must
  // still hold only its diagonal entry.
  void scale_column(int64_t at, double factor) { base().col(at) *= factor; }

  // Returns P·x, which `last_product` then gives until the next call.
  const Vector& times(const Terms& x);
  const Vector& last_product() const { return column_; }

  // Queues the update with d = x − discount·next, given its gain k = Pz / (1 + dᵀPz).
  void update(const Vector& gain, const Sample& sample);

  void serialize(Archive& archive);

 private:
  static constexpr int kBlock = 48;

  struct Difference {
    KeptTerms x, next;
    double discount = 0;

    double dot(const double* vector) const {
      return x.view().dot(vector) - discount * next.view().dot(vector);
    }
  };

  Eigen::Map<Matrix> base() { return {base_.data(), shape_.features, shape_.features}; }
  void flush();

  Shape shape_;
  Table<double> base_;
  int waiting_ = 0;
  Matrix gains_;
  std::vector<Difference> differences_;
  Matrix overlaps_;  // (j, i): dᵢ·kⱼ, for j < i
  Vector column_, coefficients_;
};

}  // namespace fastvfa
