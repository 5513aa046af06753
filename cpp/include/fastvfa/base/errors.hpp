// The errors that the core raises, and the limits behind them.
#pragma once

#include <cmath>
#include <sstream>
#include <stdexcept>
#include <string>

namespace fastvfa {

// Learning blew up. The weights are still finite.
class DivergenceError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The largest reward, feature value, weight or setting: no product of them can overflow.
inline constexpr double kLargestNumber = 1e40;

// A TD error this many times the largest reward or assigned value is divergence.
inline constexpr double kDivergence = 1e8;

// False for NaN too.
inline bool is_usable(double number) { return std::abs(number) <= kLargestNumber; }

template <class... Parts>
[[gnu::noinline]] std::string message(const Parts&... parts) {
  std::ostringstream text;
  text.precision(10);
  (text << ... << parts);
  return text.str();
}

// Out of line, and by value, so that a check costs a hot loop only its comparison.
template <class... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void refuse(Parts... parts) {
  throw std::invalid_argument(message(parts...));
}

template <class... Parts>
[[gnu::always_inline]] inline void require(bool condition, Parts... parts) {
  if (!condition) [[unlikely]] {
    refuse(parts...);
  }
}

inline void require_usable(double number, const char* name) {
  require(is_usable(number), name, " must be a finite number within ±1e40, got ", number);
}

template <class Number>
[[gnu::always_inline]] inline void require_between(Number given, double low, double high,
                                                   const char* name) {
  const auto number = static_cast<double>(given);
  require(number >= low && number <= high, name, " must be between ", low, " and ", high, ", got ",
          number);
}

// Runs `check`, and puts `where()` in front of the message if it refuses.
template <class Where, class Check>
decltype(auto) with_context(Where where, Check check) {
  try {
    return check();
  } catch (const std::invalid_argument& error) {
    refuse(where(), ": ", error.what());
  }
}

}  // namespace fastvfa
