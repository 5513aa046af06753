#include "least_squares/linear_algebra.hpp"

#include <Eigen/LU>

namespace fastvfa {

Vector times(MatrixView matrix, const Vector& x) { return matrix * x; }
Vector transposed_times(MatrixView matrix, const Vector& x) { return matrix.transpose() * x; }

void add_product(Eigen::Ref<Matrix> sum, double scale, MatrixView left, MatrixView right) {
  sum.noalias() += scale * left * right;
}

void add_outer_products(Eigen::Ref<Matrix> sum, MatrixView left, MatrixView right) {
  sum.noalias() += left * right.transpose();
}

struct Factorization::Parts {
  Parts(Matrix given, const Vector& sizes)
      : scales(sizes.cwiseInverse()), matrix(std::move(given)), lu(equilibrated()) {}

  // Pivoting compares entries, so features of different scales must first be normalised.
  Matrix& equilibrated() {
    for (Eigen::Index j = 0; j < matrix.cols(); ++j) {
      matrix.col(j).array() *= scales.array() * scales[j];
    }
    return matrix;
  }

  Vector scales;
  Matrix matrix;
  Eigen::PartialPivLU<Eigen::Ref<Matrix>> lu;
};

Factorization::Factorization(Matrix matrix, const Vector& sizes)
    : parts_(std::make_unique<Parts>(std::move(matrix), sizes)) {}
Factorization::~Factorization() = default;

bool Factorization::singular() const {
  const Vector pivots = parts_->matrix.diagonal().cwiseAbs();
  return !pivots.allFinite() || !(pivots.minCoeff() > 1e-15 * pivots.maxCoeff());
}

Vector Factorization::solve(const Vector& b) const {
  const Vector solution = parts_->lu.solve(b.cwiseProduct(parts_->scales));
  return solution.cwiseProduct(parts_->scales);
}

Matrix Factorization::inverse() const {
  Matrix inverse = parts_->scales.asDiagonal();
  inverse = parts_->lu.permutationP() * inverse;
  parts_->matrix.triangularView<Eigen::UnitLower>().solveInPlace(inverse);
  parts_->matrix.triangularView<Eigen::Upper>().solveInPlace(inverse);
  inverse.array().colwise() *= parts_->scales.array();
  return inverse;
}

}  // namespace fastvfa
