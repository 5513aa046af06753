// The scale of each feature, and the other statistics that set the default ridge.
#pragma once

#include <cmath>

#include "fastvfa/least_squares/least_squares.hpp"
#include "least_squares/terms.hpp"

namespace fastvfa {

inline void check_ridge(Ridge ridge) {
  if (ridge) require_between(*ridge, 0, kLargestNumber, "ridge");
}

class Scales {
 public:
  // With `unit`, every feature's scale is taken to be 1.
  Scales(const Shape& shape, Ridge ridge, bool unit)
      : ridge_(ridge), unit_(unit), grid_(shape.grid) {
    largest_.setZero(shape.size());
  }

  void observe(const Sample& s) {
    double* __restrict largest = largest_.data();
    s.x.for_each(
        [=](int64_t at, double value) { largest[at] = std::max(largest[at], std::abs(value)); });
    if (!s.x.indices) return;
    const bool ones = !s.x.values || std::all_of(s.x.values, s.x.values + s.x.count,
                                                 [](double v) { return v == 1; });
    most_active_ = std::max(most_active_, s.x.count);
    fewest_ones_ = std::min(fewest_ones_, ones ? s.x.count : 0);
    rewards_ += s.rho * s.reward;
    endings_ += s.rho * (1 - s.discount);
  }

  // Each weight's largest absolute feature, for a caller that observes dense rows in bulk.
  double* largest() { return largest_.data(); }
  int64_t n_weights() const { return largest_.size(); }

  // With tile coding, the default ridge pulls every weight towards this level instead of zero. It
  // gives all states the best constant value, Σρr / Σρ(1 − γ). A pull towards zero would shrink
  // every value, and more so as γ nears 1.
  double level() const { return level(rewards_); }

  // For another stream of rewards, given Σρr.
  double level(double rewards) const {
    const bool tiles = !ridge_ && (most_active_ > 1 || grid_) && fewest_ones_ == most_active_;
    return tiles && endings_ > 0 ? rewards / endings_ / most_active_ : 0;
  }

  // Whether the feature has been active. Values whose squares could underflow do not count.
  bool seen(int64_t at) const { return largest_[at] > 1e-100; }
  double size(int64_t at) const { return unit_ || !seen(at) ? 1 : largest_[at]; }

  // Overlapping sparse features leave many directions of weight space that the data barely
  // constrain. A tiny ridge would fit noise along them, so the default grows with the overlap.
  double ridge(int64_t at) const {
    return ridge_.value_or((1e-10 + kOverlapRidge * overlap() * overlap()) * size(at) * size(at));
  }

  int overlap() const { return ridge_ ? 0 : std::clamp(most_active_ - 1, 0, 15); }

  // An extra ridge in proportion to the diagonal, so that rounding cannot erase the default one
  // however large the sums grow.
  double floor(double diagonal) const { return ridge_ ? 0 : 1e-13 * std::abs(diagonal); }

  void merge(const Scales& other) {
    largest_ = largest_.cwiseMax(other.largest_);
    most_active_ = std::max(most_active_, other.most_active_);
    fewest_ones_ = std::min(fewest_ones_, other.fewest_ones_);
    rewards_ += other.rewards_;
    endings_ += other.endings_;
  }

  void serialize(Archive& archive) {
    archive.fixed("scales", span_of(largest_));
    archive.bounded("scales.most_active", most_active_, 0, 1 << 30);
    archive.bounded("scales.fewest_ones", fewest_ones_, 0, 1 << 30);
    archive.scalar("scales.rewards", rewards_);
    archive.scalar("scales.endings", endings_);
  }

 private:
  static constexpr double kOverlapRidge = 3e-3;

  Ridge ridge_;
  bool unit_, grid_;
  Vector largest_;
  int most_active_ = 0, fewest_ones_ = 1 << 30;
  double rewards_ = 0, endings_ = 0;
};

}  // namespace fastvfa
