// The errors that the core raises, and the limits behind them.
#pragma once

#include <cmath>
#include <sstream>
#include <stdexcept>
#include <string>

// Inlines every call that a function makes. A quick build goes without, as does one with
// sanitizers, where that would take many minutes to compile.
#if defined(FASTVFA_QUICK_BUILD) || defined(__SANITIZE_ADDRESS__)
#define FASTVFA_FLATTEN
#else
#define FASTVFA_FLATTEN [[gnu::flatten]]
#endif

namespace fastvfa {

// Learning has diverged. The weights are still finite.
class DivergenceError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One number of an observation is invalid. A caller that knows where the observation came from can
// use the fields to say more.
struct ObservationError : std::invalid_argument {
  ObservationError(const std::string& text, size_t at, double given)
      : std::invalid_argument(text), dimension(at), value(given) {}

  // The same error, with `context` in front of its message.
  ObservationError within(const std::string& context) const {
    return {context + ": " + what(), dimension, value};
  }

  size_t dimension;  // of the flattened observation
  double value;
};

// The limit on a reward, feature value, weight or setting, so that products cannot overflow.
inline constexpr double kLargestNumber = 1e40;

// Learning has diverged once a TD error is this many times the largest reward or assigned value.
inline constexpr double kDivergence = 1e8;

// Whether the number lies within ±`kLargestNumber`. NaN does not.
inline bool is_usable(double number) { return std::abs(number) <= kLargestNumber; }

// Joins the printed forms of its arguments.
template <class... Parts>
[[gnu::noinline, gnu::cold]] std::string message(const Parts&... parts) {
  std::ostringstream text;
  text.precision(10);
  (text << ... << parts);
  return text.str();
}

// Throws std::invalid_argument with this message. It is not inlined and takes copies, so that a
// check in a hot loop costs only its comparison.
template <class... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void refuse(Parts... parts) {
  throw std::invalid_argument(message(parts...));
}

// This and the other `require` functions call `refuse` unless their condition holds.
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

// Runs `check`. If that throws std::invalid_argument, puts `where()` in front of the message.
template <class Where, class Check>
decltype(auto) with_context(Where where, Check check) {
  try {
    return check();
  } catch (const ObservationError& error) {
    throw error.within(where());
  } catch (const std::invalid_argument& error) {
    refuse(where(), ": ", error.what());
  }
}

}  // namespace fastvfa
