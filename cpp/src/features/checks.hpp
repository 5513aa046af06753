// Checks that several feature maps share.
#pragma once

#include <cmath>
#include <limits>

#include "fastvfa/features/maps.hpp"

namespace fastvfa {

inline constexpr double kMostFeatures = std::numeric_limits<int32_t>::max();

// Features that are all active at once.
inline constexpr double kMostActive = 1 << 24;

inline int checked_count(double count, double most, const char* remedy) {
  require(count <= most, "these settings make ", count, " features, and the limit is ", most, "; ",
          remedy);
  return static_cast<int>(count);
}

inline void check_finite(double value, size_t dimension) {
  require(std::isfinite(value), "dimension ", dimension, " of the observation is ", value,
          "; expected a finite number");
}

// A feature map that takes any finite numbers.
class FiniteInputFeatures : public Features {
 public:
  void check(const Observation& obs) const final {
    for (size_t d = 0; d < obs.values.size(); ++d) check_finite(obs.values[d], d);
  }
};

}  // namespace fastvfa
