// Checks that several feature maps share.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "fastvfa/features/maps.hpp"

namespace fastvfa {

inline constexpr double kMostFeatures = std::numeric_limits<int32_t>::max();

// The limit on the number of features that are active at once.
inline constexpr double kMostActive = 1 << 24;

inline int checked_count(double count, double most, const char* remedy) {
  require(count <= most, "these settings make ", count, " features, and the limit is ", most, "; ",
          remedy);
  return static_cast<int>(count);
}

// Throws unless these are distinct dimensions of an observation with `size` numbers.
inline void check_named_dimensions(std::vector<int64_t> dimensions, int64_t size,
                                   const char* name) {
  for (const int64_t d : dimensions) {
    require(d >= 0 && d < size, name, " names dimension ", d, "; expected 0 to ", size - 1);
  }
  std::ranges::sort(dimensions);
  require(std::ranges::adjacent_find(dimensions) == dimensions.end(), name,
          " names a dimension twice");
}

// Throws ObservationError. The last arguments say what was expected.
template <class... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void refuse_dimension(size_t dimension, double value,
                                                             Parts... expected) {
  throw ObservationError(message("dimension ", dimension, " of the observation is ", value,
                                 "; expected ", expected...),
                         dimension, value);
}

inline void check_finite(double value, size_t dimension) {
  if (!std::isfinite(value)) refuse_dimension(dimension, value, "a finite number");
}

// Throws for the first value that fails the test. Counting vectorises, so it counts first and
// searches only after a failure.
template <class Test>
[[gnu::always_inline]] inline void check_dimensions(std::span<const double> values,
                                                    const char* expected, Test test) {
  int64_t passed = 0;
  for (const double value : values) passed += test(value);
  if (passed == std::ssize(values)) return;
  for (size_t d = 0; d < values.size(); ++d) {
    if (!test(values[d])) refuse_dimension(d, values[d], expected);
  }
}

// A quick test that every value is within ±limit. False means only that each must be checked.
bool surely_within(const Rows& rows, double limit);

// A feature map that takes any finite numbers.
class FiniteInputFeatures : public Features {
 public:
  void check(const Observation& obs) const final {
    for (size_t d = 0; d < obs.values.size(); ++d) check_finite(obs.values[d], d);
  }

  void check_rows(const Rows& rows) const final {
    if (!surely_within(rows, 1e150)) Features::check_rows(rows);
  }
};

}  // namespace fastvfa
