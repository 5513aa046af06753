// Locating values along the axes of a tile coder.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <span>

#include "features/tilings.hpp"

namespace fastvfa {

// Where a value lies along an axis.
struct Place {
  uint32_t key;     // what its tile adds to the key
  int32_t to_next;  // what the next tile would add to that
  int32_t within;   // how far it is into its tile, in steps of 1 / tilings
};

// With `kMayWrap` false, the tile must not be the last of a periodic axis.
template <bool kMayWrap = true>
[[gnu::always_inline]] inline Place place_at(const Axis& axis, double position, int32_t tilings) {
  const auto tile = static_cast<int32_t>(position);
  const uint32_t key = tile * axis.stride;
  return {key, static_cast<int32_t>(kMayWrap && tile + 1 == axis.period ? 0 - key : axis.stride),
          static_cast<int32_t>(position * axis.tilings) - tile * tilings};
}

inline double unclipped(const Axis& axis, double value) { return (value - axis.low) * axis.scale; }

// Whether +0 ≤ position < end, in one comparison. As unsigned integers, the bits of positive
// numbers keep their order, and those of negative numbers and NaN are greater than any finite
// `end`.
inline bool is_before(double position, double end) {
  return std::bit_cast<uint64_t>(position) < std::bit_cast<uint64_t>(end);
}

// Clips or wraps a finite value's position, which may be outside the axis.
[[gnu::always_inline]] inline double brought_inside(const Axis& axis, double position) {
  if (!axis.period) return std::clamp(position, 0.0, axis.tiles);
  if (is_before(position, axis.tiles)) return position;
  const double wrapped = position - axis.tiles * std::floor(position / axis.tiles);
  return wrapped >= 0 && wrapped < axis.tiles ? wrapped : 0;
}

// A few axes side by side, so that one observation is located along them all at once.
class AxisGroup {
 public:
  static constexpr size_t kSize = 4;

  // Takes the first few of these axes. If there are too few, the last one is repeated.
  explicit AxisGroup(std::span<const Axis> axes) {
    for (size_t lane = 0; lane < kSize; ++lane) {
      const Axis& axis = axes[std::min(lane, axes.size() - 1)];
      dimension_[lane] = axis.dimension;
      low_[lane] = axis.low;
      scale_[lane] = axis.scale;
      end_[lane] = axis.unwrapped_tiles;
      tilings_[lane] = axis.tilings;
      stride_[lane] = axis.stride;
    }
    whole_tilings_ = tilings_.cast<int32_t>();
  }

  // Writes the `key` and `within` that `place_at<false>` would give for each axis. Returns false
  // instead if any value is not finite, or may need clipping or wrapping.
  [[gnu::always_inline]] bool locate(const double* obs, uint32_t* key, int32_t* within) const {
    Reals values;
    for (size_t lane = 0; lane < kSize; ++lane) values[lane] = obs[dimension_[lane]];
    const Reals position = (values - low_) * scale_;
    // Unlike comparisons that give booleans, these are vectorised.
    const Reals is_inside = position.cwiseTypedLess(end_) * position.cwiseTypedGreaterOrEqual(0.0);
    if (is_inside.minCoeff() == 0) return false;
    const Integers tile = position.cast<int32_t>();
    Keys::Map(key) = tile.cast<uint32_t>() * stride_;
    Integers::Map(within) = (position * tilings_).cast<int32_t>() - tile * whole_tilings_;
    return true;
  }

 private:
  using Reals = Eigen::Array<double, kSize, 1>;
  using Integers = Eigen::Array<int32_t, kSize, 1>;
  using Keys = Eigen::Array<uint32_t, kSize, 1>;

  Reals low_, scale_, end_, tilings_;
  Integers whole_tilings_, dimension_;
  Keys stride_;
};

}  // namespace fastvfa
