// Eigen's large kernels, compiled once: each takes seconds to instantiate.
#pragma once

#include <Eigen/Core>
#include <memory>

namespace fastvfa {

using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using MatrixView = Eigen::Ref<const Matrix>;

// matrix·x and matrixᵀ·x
Vector times(MatrixView matrix, const Vector& x);
Vector transposed_times(MatrixView matrix, const Vector& x);

// sum += scale·left·right
void add_product(Eigen::Ref<Matrix> sum, double scale, MatrixView left, MatrixView right);

// sum += left·rightᵀ
void add_outer_products(Eigen::Ref<Matrix> sum, MatrixView left, MatrixView right);

// An LU factorisation of a square matrix. `sizes` holds the scale of each row and column.
class Factorization {
 public:
  Factorization(Matrix matrix, const Vector& sizes);
  ~Factorization();

  // Whether the matrix is singular to working precision.
  bool singular() const;

  Vector solve(const Vector& b) const;
  Matrix inverse() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace fastvfa
