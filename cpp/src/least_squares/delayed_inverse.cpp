#include "least_squares/delayed_inverse.hpp"

namespace fastvfa {

DelayedInverse::DelayedInverse(const Shape& shape)
    : shape_(shape),
      base_(shape.size() * shape.size()),
      gains_(Matrix::Zero(shape.features, kBlock)),
      differences_(kBlock),
      overlaps_(Matrix::Zero(kBlock, kBlock)),
      column_(shape.features),
      coefficients_(kBlock) {
  base().diagonal().setOnes();
}

void DelayedInverse::assign(const Matrix& inverse) {
  base() = inverse;
  waiting_ = 0;
}

const Vector& DelayedInverse::times(const Terms& x) {
  if (shape_.dense) {
    column_.noalias() = base() * x.dense();
  } else {
    column_.setZero();
    x.for_each([&](int64_t at, double value) { column_ += value * base().col(at); });
  }
  for (int i = 0; i < waiting_; ++i) {
    coefficients_[i] =
        differences_[i].dot(column_.data()) - overlaps_.col(i).head(i).dot(coefficients_.head(i));
  }
  column_.noalias() -= gains_.leftCols(waiting_) * coefficients_.head(waiting_);
  return column_;
}

void DelayedInverse::update(const Vector& gain, const Sample& sample) {
  Difference& d = differences_[waiting_];
  d.x.assign(sample.x);
  d.next.assign(sample.discount == 0 ? Terms{} : sample.next);
  d.discount = sample.discount;
  for (int j = 0; j < waiting_; ++j) overlaps_(j, waiting_) = d.dot(&gains_(0, j));
  gains_.col(waiting_) = gain;
  if (++waiting_ == kBlock) flush();
}

// Applies the queued updates: P₀ −= K·(I + L)⁻¹·DᵀP₀. The columns of K and D are the gains and the
// differences, and L holds their dot products.
void DelayedInverse::flush() {
  const int64_t n = shape_.features;
  Matrix rows = Matrix::Zero(n, kBlock);
  if (shape_.dense) {
    Matrix d = Matrix::Zero(n, kBlock), transposed = Matrix::Zero(kBlock, n);
    for (int i = 0; i < kBlock; ++i) {
      differences_[i].x.view().add_to(&d(0, i), 1);
      differences_[i].next.view().add_to(&d(0, i), -differences_[i].discount);
    }
    add_product(transposed, 1, Matrix(d.transpose()), base());
    rows = transposed.transpose();
  } else {
    // P₀ is column-major, so its rows are scattered in memory. Gather the rows that are needed
    // once, a few columns at a time.
    std::vector<int32_t> place(n, -1), used;
    struct Entry {
      int32_t place, term;
      double value;
    };
    std::vector<Entry> entries;
    for (int i = 0; i < kBlock; ++i) {
      const auto note = [&](const Terms& terms, double scale) {
        terms.for_each([&](int64_t at, double value) {
          if (place[at] < 0) {
            place[at] = static_cast<int32_t>(used.size());
            used.push_back(static_cast<int32_t>(at));
          }
          entries.push_back({place[at], i, scale * value});
        });
      };
      note(differences_[i].x.view(), 1);
      note(differences_[i].next.view(), -differences_[i].discount);
    }
    constexpr int kGathered = 8;
    using Strip = Eigen::Matrix<double, kGathered, 1>;
    Eigen::Matrix<double, kGathered, Eigen::Dynamic> strip = Matrix::Zero(kGathered, used.size());
    for (int64_t first = 0; first < n; first += kGathered) {
      const int64_t width = std::min<int64_t>(kGathered, n - first);
      for (int64_t j = 0; j < width; ++j) {
        const double* column = &base_[(first + j) * n];
        for (size_t u = 0; u < used.size(); ++u) strip(j, u) = column[used[u]];
      }
      auto entry = entries.begin();
      for (int i = 0; i < kBlock; ++i) {
        Strip sum = Strip::Zero();
        for (; entry != entries.end() && entry->term == i; ++entry)
          sum += entry->value * strip.col(entry->place);
        rows.col(i).segment(first, width) = sum.head(width);
      }
    }
  }
  for (int i = 1; i < kBlock; ++i)
    rows.col(i).noalias() -= rows.leftCols(i) * overlaps_.col(i).head(i);
  rows = -rows;
  add_outer_products(base(), gains_, rows);
  waiting_ = 0;
}

void DelayedInverse::serialize(Archive& archive) {
  archive.fixed("inverse", std::span<double>(base_));
  archive.bounded("inverse.waiting", waiting_, 0, kBlock - 1);
  archive.fixed("inverse.gains", std::span(gains_.data(), gains_.rows() * waiting_));
  archive.fixed("inverse.overlaps", std::span(overlaps_.data(), kBlock * waiting_));
  for (int i = 0; i < waiting_; ++i) {
    const std::string name = message("inverse.", i);
    differences_[i].x.serialize(archive, name + ".x", shape_);
    differences_[i].next.serialize(archive, name + ".next", shape_);
    archive.scalar(name + ".discount", differences_[i].discount);
  }
}

}  // namespace fastvfa
