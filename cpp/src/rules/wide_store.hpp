// SparseStore's lazy weights for a row of outputs, on any features: w = u + ẑ·S and z = c·ẑ.
//
// Outputs with one γ share their trace, so ẑ and c are then single numbers.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "fastvfa/features/features.hpp"
#include "td/store.hpp"

namespace fastvfa {

// Has a limit on its length so that it needs no allocation.
using Outputs = Eigen::Array<double, Eigen::Dynamic, 1, 0, 128>;

template <bool kShared>
class WideStore {
 public:
  using TraceNumber = std::conditional_t<kShared, double, Outputs>;

  struct Products {
    Outputs weights;
    TraceNumber trace;
  };

  WideStore(int n_features, int width)
      : width_(width),
        traces_(kShared ? 1 : width),
        stride_(width + traces_),
        cells_(n_features * stride_),
        listed_(n_features),
        scale_(filled(1)),
        sum_(Outputs::Zero(width)) {}

  void prefetch(const FeatureVector& x) const {
    if (x.layout == Layout::dense || cells_.size() < kNumbersInCache) return;
    for (int i = 0; i < x.count; ++i) {
      for (size_t at = 0; at < stride_; at += 8) fastvfa::prefetch(row(x.indices[i]) + at);
    }
  }

  Products products(const FeatureVector& x, int) const {
    Outputs bases = Outputs::Zero(width_);
    TraceNumber traces = filled(0);
    for (int i = 0; i < x.count; ++i) {
      bases += x.value(i) * base(x.index(i));
      traces += x.value(i) * trace(x.index(i));
    }
    return {bases + traces * sum_, traces * scale_};
  }

  // z += amount·x. Returns w·x, which that leaves unchanged.
  template <class Amount>
  Outputs add_trace(const FeatureVector& x, int, const Amount& amount) {
    const TraceNumber unit = amount / scale_;
    const Outputs offset = unit * sum_;
    Outputs bases = Outputs::Zero(width_);
    TraceNumber traces = filled(0);
    for (int i = 0; i < x.count; ++i) {
      const int32_t at = x.index(i);
      const double value = x.value(i);
      if (!std::exchange(listed_[at], true)) live_.push_back(at);
      bases += value * base(at);
      traces += value * trace(at);
      base(at) -= value * offset;
      trace(at) += value * unit;
    }
    return bases + traces * sum_;
  }

  Outputs replace_trace(const FeatureVector& x, int, double amount) {
    for (int i = 0; i < x.count; ++i) {
      if (x.value(i) == 0) continue;
      base(x.index(i)) += trace(x.index(i)) * sum_;
      trace(x.index(i)) = filled(0);
    }
    return add_trace(x, 0, amount);
  }

  void add_weights(const FeatureVector& x, int, const Outputs& amount) {
    for (int i = 0; i < x.count; ++i) base(x.index(i)) += x.value(i) * amount;
  }

  void step(const Outputs& amount) { sum_ += amount * scale_; }

  void decay(const TraceNumber& factor) {
    if (live_.empty()) return;
    scale_ *= factor;
    peak_ = std::max(peak_, size_of(scale_));
    if (!(size_of(1 / scale_) * peak_ < 1 / kScaleRange) || peak_ > 1 / kScaleRange ||
        ++age_ > std::ssize(live_) + 1024) {
      fold();
    }
  }

  double weight(int feature, int output) const {
    return row(feature)[output] + row(feature)[width_ + (kShared ? 0 : output)] * sum_[output];
  }

  // With the trace cleared.
  void set_weight(int feature, int output, double weight) { row(feature)[output] = weight; }
  void zero_weights() { std::ranges::fill(cells_, 0); }

  TraceNumber filled(double value) const {
    if constexpr (kShared) {
      return value;
    } else {
      return Outputs::Constant(width_, value);
    }
  }

  void serialize(Archive& archive) {
    archive.fixed("cells", std::span<double>(cells_));
    archive.growing("live", live_);
    archive.fixed("scale", std::span(reinterpret_cast<double*>(first_of(scale_)), traces_));
    archive.fixed("sum", std::span(sum_.data(), width_));
    archive.scalar("peak", peak_);
    archive.count("age", age_);
    if (!archive.loading()) return;
    Archive::check(size_of(1 / scale_) < 1 / kScaleRange, "scale");
    for (const size_t at : live_) {
      Archive::check(at < listed_.size() && !std::exchange(listed_[at], true), "live");
    }
  }

 private:
  static constexpr size_t kNumbersInCache = (512 << 10) / 8;

  static double* first_of(double& number) { return &number; }
  static double* first_of(Outputs& numbers) { return numbers.data(); }

  double* row(size_t feature) const {
    return const_cast<double*>(cells_.data()) + feature * stride_;
  }
  auto base(size_t feature) const { return Eigen::ArrayXd::Map(row(feature), width_); }

  decltype(auto) trace(size_t feature) const {
    if constexpr (kShared) {
      return row(feature)[width_];
    } else {
      return Eigen::ArrayXd::Map(row(feature) + width_, width_);
    }
  }

  void fold() {
    // Youngest first, while they are in the cache; a trace this far below theirs is rounding error.
    double largest = 0;
    size_t kept = live_.size();
    for (size_t i = live_.size(); i-- > 0;) {
      const int32_t at = live_[i];
      base(at) += trace(at) * sum_;
      trace(at) *= scale_;
      const double size = size_of(trace(at));
      largest = std::max(largest, size);
      if (size > 1e-11 * largest + 1e-200) {
        live_[--kept] = at;
      } else {
        trace(at) = filled(0);
        listed_[at] = false;
      }
    }
    live_.erase(live_.begin(), live_.begin() + kept);
    scale_ = filled(1);
    sum_.setZero();
    peak_ = 1;
    age_ = 0;
    check_trace(largest);
  }

  int width_;
  size_t traces_, stride_;
  Table<double> cells_;  // for each feature, u and then ẑ
  std::vector<uint8_t> listed_;
  std::vector<int32_t> live_;
  TraceNumber scale_;
  Outputs sum_;
  double peak_ = 1;  // precision is lost as c falls from it
  int64_t age_ = 0;
};

}  // namespace fastvfa
