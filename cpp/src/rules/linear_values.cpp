#include "rules/linear_values.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "base/products.hpp"
#include "fastvfa/base/parallel.hpp"
#include "fastvfa/features/encoder.hpp"

namespace fastvfa {
namespace {

// A range of columns of the weight matrix and of the result.
struct Columns {
  const double* weights;
  double* out;
  size_t stride;
};

// Sums the active weights of kRows observations of equal length. Their additions are independent,
// so the processor can overlap them.
template <int kColumns, int kRows, bool kWeighted>
[[gnu::always_inline]] inline void gather_rows(const FeatureRows& rows, size_t first, size_t start,
                                               size_t length, const Columns& columns) {
  using Lanes = Eigen::Array<double, kColumns, 1>;
  Lanes sums[kRows];
  for (Lanes& sum : sums) sum.setZero();
  for (size_t i = start; i < start + length; ++i) {
    for (int row = 0; row < kRows; ++row) {
      const size_t at = i + row * length;
      const auto index = static_cast<uint32_t>(rows.indices[at]);
      const auto weights = Lanes::Map(columns.weights + index * columns.stride);
      sums[row] += (kWeighted ? rows.values[at] : 1.0) * weights;
    }
  }
  for (int row = 0; row < kRows; ++row) {
    Lanes::Map(columns.out + (first + row) * columns.stride) = sums[row];
  }
}

template <int kColumns, bool kWeighted>
[[gnu::noinline]] void gather_columns(const FeatureRows rows, Columns columns) {
  constexpr int kRows = kColumns > 8 ? 1 : 4;
  if (kColumns == 1) columns.stride = 1;
  size_t at = 0;
  if (!rows.offsets && rows.width == 1) {
    for (; at < rows.count; ++at) gather_rows<kColumns, 1, kWeighted>(rows, at, at, 1, columns);
  }
  for (; !rows.offsets && at + kRows <= rows.count; at += kRows) {
    gather_rows<kColumns, kRows, kWeighted>(rows, at, at * rows.width, rows.width, columns);
  }
  for (; at < rows.count; ++at) {
    const size_t start = rows.start(at);
    gather_rows<kColumns, 1, kWeighted>(rows, at, start, rows.start(at + 1) - start, columns);
  }
}

// Covers the columns from `first` on, in the widest SIMD groups that fit. The last group may
// overlap the one before.
template <bool kWeighted, int kColumns = 32>
void gather(const FeatureRows& rows, const Columns& all, size_t first = 0) {
  constexpr size_t kLeastLeft = kColumns == 2 ? 1 : kColumns / 2 + 1;
  for (; all.stride >= kColumns && first + kLeastLeft <= all.stride; first += kColumns) {
    first = std::min(first, all.stride - kColumns);
    gather_columns<kColumns, kWeighted>(rows, {all.weights + first, all.out + first, all.stride});
  }
  if constexpr (kColumns > 1) gather<kWeighted, kColumns / 2>(rows, all, first);
}

}  // namespace

LinearValues::LinearValues(Rule& rule)
    : map_(*rule.features()),
      n_features_(map_.n_features()),
      n_values_(rule.n_values()),
      width_(rule.n_weights() / n_features_),
      method_(map_.traits().layout != Layout::dense ? Method::gather
              : width_ < 4                          ? Method::dot
                                                    : Method::product) {
  const size_t stride = method_ == Method::product ? padded<double>(width_) : width_;
  memory_ = allocate_block(n_features_ * stride * sizeof(double));
  weights_ = reinterpret_cast<double*>(memory_.get());
  if (method_ == Method::gather) {
    rule.get_weights({weights_, rule.n_weights()});
    return;
  }
  Eigen::MatrixXd given(width_, n_features_);
  rule.get_weights({given.data(), rule.n_weights()});
  if (method_ == Method::dot) {
    Eigen::MatrixXd::Map(weights_, n_features_, width_) = given.transpose();
  } else {
    Eigen::MatrixXd::Map(weights_, stride, n_features_).setZero().topRows(width_) = given;
  }
}

void LinearValues::of_rows(const Observations& rows, RowRange range, double* out,
                           InterruptCheck& interrupts) const {
  const auto out_for = [&](size_t row) { return out + (row - range.first) * n_values_; };
  const Blocking blocking{.least_rows = method_ == Method::product ? 32u : 8u, .threaded = true};
  if (!map_.traits().verbatim) {
    for_each_block(
        map_, rows, range, blocking, interrupts,
        [&](size_t first, const FeatureRows& block) { of_block(block, out_for(first)); });
    return;
  }

  // When the features are the observations, a NaN or infinity in them shows up in the values. So
  // skip the check on the input, and go back to it only if the values look wrong.
  const auto check_if_suspect = [&](RowRange some) {
    if (is_usable(Eigen::VectorXd::Map(out_for(some.first), some.count * n_values_).norm())) return;
    InterruptCheck untimed;
    RowEncoder(map_, rows).check(some, untimed);
  };
  const Numbers& given = rows.values;
  if (method_ == Method::dot && given.type == Numbers::Type::float64 && given.strides &&
      given.strides->row == 1 && given.strides->entry > 0) {
    const size_t step = std::max<size_t>(2048, (1 << 20) / n_features_);
    for_each_piece((range.count + step - 1) / step, thread_count(), interrupts,
                   [&](int, size_t piece) {
                     const RowRange some{range.first + piece * step,
                                         std::min(step, range.count - piece * step)};
                     by_columns(given, some, out_for(some.first));
                     check_if_suspect(some);
                   });
    return;
  }
  Observations unchecked = rows;
  unchecked.bound = 0;
  for_each_block(map_, unchecked, range, blocking, interrupts,
                 [&](size_t first, const FeatureRows& block) {
                   of_block(block, out_for(first));
                   check_if_suspect({first, block.count});
                 });
}

// The values for a column-major table, such as a data frame.
void LinearValues::by_columns(const Numbers& table, RowRange range, double* out) const {
  const auto x =
      Eigen::MatrixXd::Map(static_cast<const double*>(table.data) + range.first, range.count,
                           n_features_, Eigen::OuterStride<>(table.strides->entry));
  Eigen::VectorXd values(range.count);
  for (size_t column = 0; column < width_; ++column) {
    values.noalias() = x * Eigen::VectorXd::Map(weights_ + column * n_features_, n_features_);
    Eigen::MatrixXd::Map(out, width_, range.count).row(column) = values.transpose();
  }
}

void LinearValues::of_block(const FeatureRows& rows, double* out) const {
  if (rows.layout == Layout::binary) return gather<false>(rows, {weights_, out, width_});
  if (rows.layout == Layout::weighted) return gather<true>(rows, {weights_, out, width_});
  // With features for each action, every action's vector is treated as a row.
  const size_t count = rows.entries() / n_features_;
  method_ == Method::dot ? by_dots(rows.values, count, out) : by_product(rows.values, count, out);
}

void LinearValues::by_dots(const double* rows, size_t count, double* out) const {
  const auto x = Eigen::MatrixXd::Map(rows, n_features_, count);
  auto values = Eigen::MatrixXd::Map(out, width_, count);
  const auto weights = Eigen::MatrixXd::Map(weights_, n_features_, width_);
  // Eigen's matrix-vector product reads eight rows side by side, which is quicker only for short or
  // long rows. Its rounding also depends on a row's position, so it could break a tie of actions.
  const bool together = (n_features_ < 24 || n_features_ >= 1024) && !map_.traits().per_action;
  for (size_t column = 0; column < width_; ++column) {
    if (together) values.row(column).transpose().noalias() = x.transpose() * weights.col(column);
    for (size_t at = 0; !together && at < count; ++at) {
      values(column, at) = x.col(at).dot(weights.col(column));
    }
  }
}

void LinearValues::by_product(const double* rows, size_t count, double* out) const {
  constexpr size_t kRows = 32;
  const size_t stride = padded<double>(width_);
  const Block memory = allocate_block(std::min(kRows, count) * stride * sizeof(double));
  auto* values = reinterpret_cast<double*>(memory.get());
  for (size_t first = 0; first < count; first += kRows) {
    const size_t some = std::min(kRows, count - first);
    multiply<double>(
        {rows + first * n_features_, n_features_, 1, weights_, values, some, n_features_, stride});
    Eigen::MatrixXd::Map(out + first * width_, width_, some) =
        Eigen::MatrixXd::Map(values, stride, some).topRows(width_);
  }
}

}  // namespace fastvfa
