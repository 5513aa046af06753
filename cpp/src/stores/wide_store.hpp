// Lazy weights and traces as in SparseStore, w = u + ẑ·S and z = c·ẑ, for many outputs at once.
// Each feature has a row of weights, with one for each output.
//
// Folding c and S into such long rows would be slow, so time is divided into spans instead. When c
// becomes too small, the current span is closed and a new one opens. Each feature belongs to the
// span e in which it was last active. That span's own Sₑ and cₑ absorb those of later closed spans,
// so w = u + ẑ(Sₑ + cₑS) and z = cₑ·c·ẑ. With `kShared`, all outputs have one γ and share ẑ and c.
#pragma once

#include <Eigen/Core>
#include <utility>
#include <vector>

#include "fastvfa/features/boosts.hpp"
#include "fastvfa/features/features.hpp"
#include "stores/store.hpp"

namespace fastvfa {

// One number for each output, padded to whole cache lines. The limit of 128 avoids heap allocation.
using Outputs = Eigen::Array<double, Eigen::Dynamic, 1, 0, 128>;
inline constexpr int kOutputsInLine = 8;

template <bool kShared>
class WideStore {
 public:
  using TraceNumber = std::conditional_t<kShared, double, Outputs>;

  struct Products {
    Outputs weights;
    TraceNumber trace;
  };

  WideStore(size_t n_features, int width, const Boosts& boosts)
      : boosts_(&boosts),
        width_(width),
        n_traces_(kShared ? 1 : width),
        bases_(n_features * width),
        traces_(n_features * n_traces_),
        span_of_(n_features) {
    start_spans();
  }

  TraceNumber filled(double value) const {
    if constexpr (kShared) {
      return value;
    } else {
      return Outputs::Constant(width_, value);
    }
  }

  // Notes the features that come next. Their rows are prefetched a cache line at a time during the
  // next write, so that the memory latency overlaps with that work.
  void prefetch(const FeatureVector& x) const {
    if (x.layout == Layout::dense || bases_.size() < kNumbersInCache) return;
    upcoming_.assign(x.indices, x.indices + x.count);
    for (const size_t feature : upcoming_) {
      fastvfa::prefetch(&span_of_[feature]);
      fastvfa::prefetch(&traces_[feature * n_traces_]);
    }
  }

  Products products(const FeatureVector& x, int) const {
    Products sums{Outputs::Zero(width_), filled(0)};
    int i = 0;
    for (; i + 4 <= x.count; i += 4) add_rows<4>(x, i, sums);
    for (; i < x.count; ++i) add_rows<1>(x, i, sums);
    return {sums.weights + sums.trace * sum_, sums.trace * scale_};
  }

  // z += amount·x. Returns w·x, which that leaves unchanged.
  template <class Amount>
  Outputs add_trace(const FeatureVector& x, int, const Amount& amount) {
    const TraceNumber unit = amount / scale_;
    const Outputs offset = unit * sum_;
    const FeatureVector direction = boosted(x);
    Products sums{Outputs::Zero(width_), filled(0)};
    for (int i = 0, width = width_; i < x.count; ++i) {
      const Row row = row_of(x.index(i));
      const double value = x.value(i), step = direction.value(i);
      const size_t soon = upcoming_row(x, i);
      for (int at = 0; at < width; at += kOutputsInLine) {
        fastvfa::prefetch(&bases_[soon + at]);
        const Line base = row.base(at);
        line(sums.weights.data(), at) += value * base;
        line(row.bases, at) = base - step * line(offset.data(), at);
        if constexpr (!kShared) {
          fastvfa::prefetch(&traces_[soon + at]);
          const Line trace = row.trace(at);
          line(sums.trace.data(), at) += value * trace;
          line(row.traces, at) = trace + step * line(unit.data(), at);
        }
      }
      if constexpr (kShared) {
        sums.trace += value * row.trace(0);
        *row.traces = row.trace(0) + step * unit;
      }
      move(x.index(i), open_);
    }
    traced_ = true;
    return sums.weights + sums.trace * sum_;
  }

  Outputs replace_trace(const FeatureVector& x, int, double amount) {
    for (int i = 0; i < x.count; ++i) {
      if (x.value(i) != 0) set_weights(x.index(i), weights(x.index(i)));
    }
    return add_trace(x, 0, amount);
  }

  void add_weights(const FeatureVector& x, int, const Outputs& amount) {
    const FeatureVector direction = boosted(x);
    for (int i = 0, width = width_; i < x.count; ++i) {
      double *bases = &bases_[size_t(x.index(i)) * width], value = direction.value(i);
      const size_t soon = upcoming_row(x, i);
      for (int at = 0; at < width; at += kOutputsInLine) {
        fastvfa::prefetch(&bases_[soon + at]);
        line(bases, at) += value * line(amount.data(), at);
      }
    }
  }

  void add_to_every_column(std::span<const double> direction, const Outputs& amounts) {
    Eigen::MatrixXd::Map(bases_.data(), width_, direction.size()).noalias() +=
        amounts.matrix() * Eigen::RowVectorXd::Map(direction.data(), direction.size());
  }

  void step(const Outputs& amount) { sum_ += amount * scale_; }

  void decay(const TraceNumber& factor) {
    if (!traced_) return;
    scale_ *= factor;
    peak_ = std::max(peak_, size_of(scale_));
    // Age counts too: without decay, c stays in range, but u and ẑ·S still grow and cancel.
    if (!(std::max(size_of(1 / scale_), 1.0) * peak_ < 1 / kScaleRange) || ++age_ > 1024)
      close_span();
  }

  Outputs weights(int feature) const {
    Outputs out(width_);
    const Row row = row_of(feature);
    for (int at = 0; at < width_; at += kOutputsInLine) {
      line(out.data(), at) = row.base(at) + row.trace(at) * line(sum_.data(), at);
    }
    return out;
  }

  // Sets one feature's weights, and clears its trace.
  void set_weights(int feature, const Outputs& weights) {
    const Row row = row_of(feature);
    std::ranges::copy(weights, row.bases);
    std::fill_n(row.traces, n_traces_, 0);
    move(feature, kUntraced);
  }

  void reset() {
    std::ranges::fill(bases_, 0);
    std::ranges::fill(traces_, 0);
    std::ranges::fill(span_of_, kUntraced);
    start_spans();
  }

  void serialize(Archive& archive) {
    archive.fixed("bases", std::span<double>(bases_));
    archive.fixed("traces", std::span<double>(traces_));
    archive.fixed("span_of", std::span<int32_t>(span_of_));
    archive.growing("spans", spans_);
    archive.fixed("scale", std::span(data_of(scale_), n_traces_));
    archive.fixed("sum", std::span(sum_.data(), width_));
    archive.scalar("peak", peak_);
    archive.count("age", age_);
    archive.flag("traced", traced_);
    const int64_t count = std::ssize(spans_) / (width_ + n_traces_);
    archive.bounded("open", open_, kUntraced + 1, count - 1);
    if (!archive.loading()) return;

    Archive::check(size_of(1 / scale_) < 1 / kScaleRange, "scale");
    spans_.resize(count * (width_ + n_traces_));
    members_.assign(count, 0);
    for (const size_t span : span_of_) {
      Archive::check(span < members_.size(), "span_of");
      ++members_[span];
    }
    for (int32_t span = kUntraced + 1; span < count; ++span) {
      if (span == open_) continue;
      if (members_[span] == 0) free_.push_back(span);
      if (members_[span] > 0 && size_of(scale_of(span)) > 0) fading_.push_back(span);
    }
  }

 private:
  static constexpr size_t kNumbersInCache = (512 << 10) / 8;
  static constexpr int32_t kUntraced = 0;  // a span whose S and c stay zero

  using Line = Eigen::Array<double, kOutputsInLine, 1>;

  static auto line(double* row, int at) { return Line::Map(row + at); }
  static auto line(const double* row, int at) { return Line::Map(row + at); }
  static double* data_of(double& number) { return &number; }
  static double* data_of(Outputs& numbers) { return numbers.data(); }

  // `base` and `trace` are the feature's u and ẑ as they would be in the open span.
  struct Row {
    double *bases, *traces;
    const double *span_sum, *span_scale;
    double only_trace;  // a copy, so that the compiler need not reload it after each store

    Line base(int at) const {
      if constexpr (kShared) return line(bases, at) + only_trace * line(span_sum, at);
      return line(bases, at) + line(traces, at) * line(span_sum, at);
    }

    auto trace(int at) const {
      if constexpr (kShared) {
        return only_trace * *span_scale;
      } else {
        return Line(line(traces, at) * line(span_scale, at));
      }
    }
  };

  // The direction of a step. It is valid until the next call.
  FeatureVector boosted(const FeatureVector& x) {
    if (x.layout == Layout::binary || boosts_->empty()) return x;
    boosted_.resize(x.count);
    boosts_->direction(x, boosted_.data());
    return {x.layout, x.count, x.indices, boosted_.data()};
  }

  Row row_of(size_t feature) const {
    const double* span = &spans_[size_t(span_of_[feature]) * (width_ + n_traces_)];
    auto* traces = const_cast<double*>(&traces_[feature * n_traces_]);
    return {const_cast<double*>(&bases_[feature * width_]), traces, span, span + width_, *traces};
  }

  size_t upcoming_row(const FeatureVector& x, int i) const {
    return size_t(i < std::ssize(upcoming_) ? upcoming_[i] : x.index(i)) * width_;
  }

  // Adding several rows at once makes fewer passes over the sums, and overlaps their cache misses.
  template <int kRows>
  [[gnu::always_inline]] void add_rows(const FeatureVector& x, int first, Products& sums) const {
    Row rows[kRows];
    double values[kRows];
    for (int r = 0; r < kRows; ++r) {
      rows[r] = row_of(x.index(first + r));
      values[r] = x.value(first + r);
      if constexpr (kShared) sums.trace += values[r] * rows[r].trace(0);
    }
    for (int at = 0, width = width_; at < width; at += kOutputsInLine) {
      Line bases = line(sums.weights.data(), at);
      for (int r = 0; r < kRows; ++r) bases += values[r] * rows[r].base(at);
      line(sums.weights.data(), at) = bases;
      if constexpr (!kShared) {
        for (int r = 0; r < kRows; ++r)
          line(sums.trace.data(), at) += values[r] * rows[r].trace(at);
      }
    }
  }

  auto sum_of(size_t span) {
    return Eigen::ArrayXd::Map(&spans_[span * (width_ + n_traces_)], width_);
  }
  auto scale_of(size_t span) {
    return Eigen::ArrayXd::Map(sum_of(span).data() + width_, n_traces_);
  }

  void move(size_t feature, int32_t to) {
    const int32_t from = std::exchange(span_of_[feature], to);
    ++members_[to];
    if (--members_[from] == 0 && from != kUntraced && from != open_) emptied_.push_back(from);
  }

  void start_spans() {
    spans_.assign(width_ + n_traces_, 0);
    members_ = {static_cast<int32_t>(span_of_.size())};
    fading_ = free_ = emptied_ = {};
    traced_ = false;
    open_span();
  }

  void open_span() {
    if (free_.empty()) {
      free_.push_back(static_cast<int32_t>(members_.size()));
      members_.push_back(0);
      spans_.resize(spans_.size() + width_ + n_traces_);
    }
    open_ = free_.back();
    free_.pop_back();
    sum_of(open_).setZero();
    scale_of(open_).setOnes();
    sum_ = Outputs::Zero(width_);
    scale_ = filled(1);
    peak_ = 1;
    age_ = 0;
  }

  void close_span() {
    double largest = 0;
    (members_[open_] > 0 ? fading_ : emptied_).push_back(open_);
    std::erase_if(fading_, [&](int32_t span) {
      if (members_[span] == 0) return true;
      auto scale = scale_of(span);
      if constexpr (kShared) {
        sum_of(span) += scale[0] * sum_;
      } else {
        sum_of(span) += scale * sum_;
      }
      // Below this, a trace is smaller than the rounding error of w = u + ẑ·S.
      scale = (scale * scale_ > 1e-16).select(scale * scale_, 0.0);
      largest = std::max(largest, size_of(scale));
      return size_of(scale) == 0;
    });
    free_.insert(free_.end(), emptied_.begin(), emptied_.end());
    emptied_.clear();
    traced_ = !fading_.empty();
    open_span();
    check_trace(largest);
  }

  const Boosts* boosts_;
  std::vector<double> boosted_;
  int width_, n_traces_;
  Table<double> bases_, traces_;
  Table<int32_t> span_of_;
  mutable std::vector<int32_t> upcoming_;

  std::vector<double> spans_;  // Sₑ and then cₑ, for each span
  std::vector<int32_t> members_, fading_, emptied_, free_;
  int32_t open_ = 0;
  bool traced_ = false;

  // S and c of the open span, and c's peak. Precision is lost as c falls from its peak.
  Outputs sum_;
  TraceNumber scale_;
  double peak_ = 1;
  int64_t age_ = 0;
};

}  // namespace fastvfa
