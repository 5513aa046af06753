// A setting that changes with the number of steps taken.
#pragma once

#include <cstdint>

#include "fastvfa/base/errors.hpp"

namespace fastvfa {

struct Schedule {
  enum class Shape {
    linear,    // reaches `end` after `steps`, then holds it
    harmonic,  // is halfway to `end` after `steps`, and approaches it like 1 / t
  };

  double start = 0, end = 0, steps = 0;
  Shape shape = Shape::linear;

  static Schedule constant(double value) { return {value, value}; }

  double at(int64_t step) const { return after(static_cast<double>(step)); }

  double after(double t) const {
    if (!(steps > 0)) return end;
    if (shape == Shape::harmonic) return end + (start - end) * (steps / (steps + t));
    return t >= steps ? end : start + (end - start) * (t / steps);
  }

  // Returns this schedule, or throws if it leaves [0, largest] or is harmonic with no steps.
  const Schedule& checked(double largest, const char* name) const {
    require_between(start, 0, largest, name);
    require_between(end, 0, largest, name);
    require(steps > 0 || shape == Shape::linear, name, " needs a positive number of steps");
    return *this;
  }
};

}  // namespace fastvfa
