#include "least_squares/low_rank.hpp"

#include <Eigen/Eigenvalues>

#include "fastvfa/base/memory.hpp"

namespace fastvfa {
namespace {

struct Spectrum {
  Vector values;  // in ascending order
  Matrix vectors;
};

// These are the steps of SelfAdjointEigenSolver. It would apply the Householder reflections in
// blocks, by several kinds of matrix product that are slow to compile.
Spectrum spectrum_of(Matrix symmetric) {
  const int64_t size = symmetric.rows();
  const double scale = std::max(symmetric.cwiseAbs().maxCoeff(), 1e-300);
  symmetric /= scale;
  const Eigen::Tridiagonalization<Matrix> reduced(symmetric);
  Spectrum spectrum{reduced.diagonal(), Matrix::Identity(size, size)};
  const Vector coefficients = reduced.householderCoefficients();
  for (int64_t k = size - 1; k-- > 0;) {
    // This reflects entry k + 1 and those below it. Its normal starts with a 1, which is not
    // stored.
    const auto normal = reduced.packedMatrix().col(k).tail(size - k - 2);
    for (int64_t j = k + 1; j < size; ++j) {
      double& top = spectrum.vectors(k + 1, j);
      auto rest = spectrum.vectors.col(j).tail(normal.size());
      const double amount = coefficients[k] * (top + normal.dot(rest));
      top -= amount;
      rest -= amount * normal;
    }
  }
  Vector below = reduced.subDiagonal();
  Eigen::internal::computeFromTridiagonal_impl(
      spectrum.values, below, Eigen::SelfAdjointEigenSolver<Matrix>::m_maxIterations, true,
      spectrum.vectors);
  spectrum.values *= scale;
  return spectrum;
}

}  // namespace

LowRankMean::LowRankMean(int64_t size, int64_t rank) : rank_(std::min(rank, size)) {
  require_between(rank, 0, 2000, "rank");
  require_memory(24.0 * size * (rank_ + 1), "the factors", "lower rank, or use fewer features");
  left_.setZero(size, rank_ + 1);
  right_ = rotated_ = left_;
  squares_.setZero(rank_);
}

void LowRankMean::add(const Vector& left, const Vector& right) {
  // Gram–Schmidt: express `right` in the basis V, and extend V by the residual. The second pass
  // removes rounding error.
  const auto basis = right_.leftCols(used_);
  Vector coordinates = Vector::Zero(used_ + 1), rest = right;
  for (int pass = 0; pass < 2; ++pass) {
    const Vector along = transposed_times(basis, rest);
    rest -= times(basis, along);
    coordinates.head(used_) += along;
  }
  const bool grows = rest.norm() > 1e-10 * right.norm();
  const int64_t size = used_ + grows;
  coordinates[used_] = rest.norm();
  const double share = 1 / static_cast<double>(count_ + 1), kept = 1 - share;
  const Vector added = share * coordinates.head(size);

  // The new L is kept·L + left·addedᵀ. The eigenvectors of LᵀL rotate it back to orthogonal
  // columns.
  Vector overlaps = Vector::Zero(size);
  overlaps.head(used_) = kept * transposed_times(left_.leftCols(used_), left);
  overlaps += left.squaredNorm() / 2 * added;
  Matrix gram(size, size);
  for (int64_t j = 0; j < size; ++j) {
    for (int64_t i = 0; i < size; ++i) gram(i, j) = overlaps[i] * added[j] + added[i] * overlaps[j];
    if (j < used_) gram(j, j) += kept * kept * squares_[j];
  }
  if (!gram.allFinite()) {
    throw DivergenceError(
        "the low-rank matrix overflowed; the likely cause is features or importance ratios that "
        "are too large, so rescale them or lower lam");
  }
  ++count_;
  if (size == 0) return;
  if (grows) {
    right_.col(used_) = rest.normalized();
    left_.col(used_).setZero();
  }
  for (int64_t j = 0; j < size; ++j) left_.col(j) = kept * left_.col(j) + added[j] * left;

  const Spectrum spectrum = spectrum_of(std::move(gram));
  used_ = std::min(size, rank_);
  squares_.head(used_) = spectrum.values.tail(used_);
  for (Matrix* side : {&left_, &right_}) {
    rotated_.setZero();
    add_product(rotated_.leftCols(used_), 1, side->leftCols(size),
                spectrum.vectors.rightCols(used_));
    side->swap(rotated_);
  }
}

Vector LowRankMean::solve(const Vector& b) const {
  const auto squares = squares_.head(used_).array();
  const double least = used_ > 0 ? std::max(1e-4 * squares[used_ - 1], 1e-300) : 0;
  const Vector along = transposed_times(left_.leftCols(used_), b);
  const Vector scaled = (squares > least).select(along.array() / squares, 0.0);
  return times(right_.leftCols(used_), scaled);
}

void LowRankMean::serialize(Archive& archive) {
  archive.count("mean.count", count_);
  archive.bounded("mean.used", used_, 0, rank_);
  archive.fixed("mean.left", std::span(left_.data(), left_.rows() * used_));
  archive.fixed("mean.right", std::span(right_.data(), right_.rows() * used_));
  archive.fixed("mean.squares", std::span(squares_.data(), used_));
}

}  // namespace fastvfa
