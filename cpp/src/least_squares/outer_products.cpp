#include "least_squares/outer_products.hpp"

#include "base/products.hpp"
#include "fastvfa/base/parallel.hpp"

namespace fastvfa {
namespace {

// Dense products are computed in square tiles of this side, so that both operands fit the cache.
constexpr size_t kStrip = 48;

// The number of additions that makes a thread worth starting, for sparse and dense products.
constexpr int64_t kSparseWorkForThread = 1 << 20, kDenseWorkForThread = 1 << 23;

int threads_for(int64_t work, int64_t work_for_each) {
  return static_cast<int>(std::clamp<int64_t>(work / work_for_each, 1, thread_count()));
}

}  // namespace

bool SparseProducts::push(const OuterProduct& product, int n_features) {
  const auto& [first, first_scale, second, second_scale, right] = product;
  const int second_count = second_scale != 0 ? second.count : 0;
  const size_t most = filled_ + first.count + second_count + right.count;
  if (indices_.size() < most) {
    indices_.resize(2 * most);
    values_.resize(2 * most);
  }
  int32_t* indices = indices_.data() + filled_;
  double* values = values_.data() + filled_;
  int count = 0;
  const auto append = [&](const Terms& terms, double scale) {
    terms.for_each([&](int64_t at, double value) {
      indices[count] = static_cast<int32_t>(at);
      values[count++] = scale * value;
    });
  };
  const auto is_trace = [](const Terms& terms) { return terms.values && !terms.indices; };
  const bool dense = is_trace(first) || (second_count > 0 && is_trace(second));
  if (dense) {
    std::fill_n(values, count = n_features, 0.0);
    first.add_to(values, first_scale);
    if (second_count > 0) second.add_to(values, second_scale);
  } else if (second_count == first.count && !first.values && !second.values) {
    // Consecutive states share most of their tiles, so merge equal indices. Which ones match is
    // unpredictable, so this avoids a branch.
    append(first, first_scale);
    const double scales[] = {first_scale, first_scale + second_scale};
    for (int i = 0; i < second_count; ++i) {
      const bool shared = first.indices[i] == second.indices[i];
      values[i] = scales[shared];
      indices[count] = static_cast<int32_t>(second.first + second.indices[i]);
      values[count] = second_scale;
      count += !shared;
    }
  } else {
    append(first, first_scale);
    if (second_count > 0) append(second, second_scale);
  }
  Counts& counts = counts_.emplace_back();
  counts.left = count;
  counts.right = right.count;
  counts.dense = dense;
  work_ += int64_t{count} * right.count;
  append(right, 1);
  filled_ += count;
  // With one thread, flush while the queue still fits the L1 cache. With more, wait until there is
  // enough work to share.
  return filled_ >= 1024 && (thread_count() == 1 || filled_ >= 1 << 20 ||
                             work_ >= thread_count() * kSparseWorkForThread);
}

void SparseProducts::add_to(MatrixRef a) {
  const int shares = threads_for(work_, kSparseWorkForThread);
  if (shares == 1) {
    add_share(a, 0, 1);
  } else {
    InterruptCheck untimed;
    for_each_piece(shares, shares, untimed,
                   [&](int, size_t share) { add_share(a, static_cast<uint32_t>(share), shares); });
  }
  counts_.clear();
  filled_ = work_ = 0;
}

void SparseProducts::add_share(MatrixRef a, uint32_t share, uint32_t shares) const {
  const int32_t* indices = indices_.data();
  const double* values = values_.data();
  for (const auto [left, right, dense] : counts_) {
    for (int j = left; j < left + right; ++j) {
      if (shares > 1 && indices[j] % shares != share) continue;
      double* __restrict column = &a(0, indices[j]);
      const double scale = values[j];
      if (dense) {
        Vector::Map(column, left) += scale * Vector::Map(values, left);
        continue;
      }
#pragma GCC unroll 4
      for (int i = 0; i < left; ++i) column[indices[i]] += scale * values[i];
    }
    indices += left + right;
    values += left + right;
  }
}

size_t DenseProducts::strip_width(size_t strip) const {
  return std::min(kStrip, size_ - strip * kStrip);
}

// Each strip has one spare row, or the pieces of a vector would all map to the same cache sets.
size_t DenseProducts::strip_start(size_t strip) const {
  return strip * (most_waiting(size_) + 1) * kStrip;
}

// Grows the queue on demand, because with many actions there are many queues and most stay short.
void DenseProducts::make_room(size_t rows) {
  const size_t last = (size_ - 1) / kStrip;
  const size_t needed = strip_start(last) + rows * padded<double>(strip_width(last));
  if (right_.size() >= needed) return;
  for (Table<double>* side : {&left_, &right_}) {
    if (last > 0) side->reserve(strip_start(last + 1));
    side->resize(needed);
  }
}

double DenseProducts::most_bytes(size_t size) {
  return 16.0 * static_cast<double>(padded<double>(size)) * most_waiting(size);
}

bool DenseProducts::push(const OuterProduct& product) {
  make_room(count_ + 1);
  const Terms &first = product.first, &second = product.second, &right = product.right;
  const double* extra = second.count > 0 ? second.values : first.values;
  const double scale = product.first_scale;
  const double extra_scale = second.count > 0 ? product.second_scale : 0;
  // One plain loop: for short rows, Eigen's handling of alignment costs more than the arithmetic.
  const auto fill = [&](size_t strip, size_t width) {
    const size_t from = strip * kStrip, to = strip_start(strip) + count_ * padded<double>(width);
    const double *x = first.values + from, *y = extra + from, *z = right.values + from;
    double* __restrict left_out = &left_[to], * __restrict right_out = &right_[to];
#if !defined(__clang__)
#pragma GCC ivdep
#endif
    for (size_t i = 0; i < width; ++i) {
      left_out[i] = scale * x[i] + extra_scale * y[i];
      right_out[i] = z[i];
    }
  };
  for (size_t strip = 0; strip < size_ / kStrip; ++strip) fill(strip, kStrip);
  if (size_ % kStrip > 0) fill(size_ / kStrip, size_ % kStrip);
  return std::cmp_equal(++count_, most_waiting(size_));
}

bool DenseProducts::narrow() const { return size_ <= kStrip; }

DenseProducts::Rows DenseProducts::push_rows(size_t count) {
  make_room(count_ + count);
  const size_t stride = padded<double>(size_), first = count_ * stride;
  count_ += count;
  return {&left_[first], &right_[first], stride};
}

void DenseProducts::add_to(MatrixRef a, bool lower) const {
  if (count_ == 0) return;
  const size_t strips = (size_ + kStrip - 1) / kStrip;
  const auto add_strip = [&](int, size_t across) {
    const size_t columns = strip_width(across);
    for (size_t down = lower ? across : 0; down < strips; ++down) {
      const size_t rows = strip_width(down), stride = padded<double>(rows);
      auto square = a.block(down * kStrip, across * kStrip, rows, columns);
      for (size_t j = 0; strips > 4 && j < columns; ++j) {
        for (size_t i = 0; i < rows; i += 8) prefetch(&square(i, j));
      }
      alignas(64) double sums[kStrip * kStrip];
      multiply<double>({&right_[strip_start(across)], 1, padded<double>(columns),
                        &left_[strip_start(down)], sums, columns, count_, stride});
      square += Matrix::Map(sums, stride, columns).topRows(rows);
    }
  };
  if (strips == 1) return add_strip(0, 0);
  InterruptCheck untimed;
  for_each_piece(strips, threads_for(size_ * size_ * count_, kDenseWorkForThread), untimed,
                 add_strip);
}

// Saves the queued vectors one after another, without their padding.
void DenseProducts::serialize(Archive& archive) {
  archive.bounded("count", count_, 0, most_waiting(size_) - 1);
  if (count_ > 0) make_room(count_);
  for (const auto& [name, side] : {std::pair{"left", &left_}, {"right", &right_}}) {
    archive.scattered(name, count_ * size_, [&, numbers = side->data()](size_t at) -> double& {
      const size_t row = at / size_, entry = at % size_, strip = entry / kStrip;
      return numbers[strip_start(strip) + row * padded<double>(strip_width(strip)) +
                     entry % kStrip];
    });
  }
}

}  // namespace fastvfa
