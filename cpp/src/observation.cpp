#include "fastvfa/observation.hpp"

#include <algorithm>

#include "fastvfa/errors.hpp"

namespace fastvfa {
namespace {

template <class Use>
void with_type(const Numbers& numbers, Use use) {
  switch (numbers.type) {
    case Numbers::Type::float64:
      return use(static_cast<const double*>(numbers.data));
    case Numbers::Type::float32:
      return use(static_cast<const float*>(numbers.data));
    case Numbers::Type::int32:
      return use(static_cast<const int32_t*>(numbers.data));
    case Numbers::Type::int64:
      return use(static_cast<const int64_t*>(numbers.data));
    case Numbers::Type::uint8:
      return use(static_cast<const uint8_t*>(numbers.data));
  }
}

}  // namespace

bool operator==(const Observation& a, const Observation& b) {
  // Counting vectorises, where stopping at the first difference would not.
  const auto same = [](const auto& x, const auto& y) {
    if (x.size() != y.size()) return false;
    if (x.data() == y.data()) return true;
    size_t equal = 0;
    for (size_t i = 0; i < x.size(); ++i) equal += x[i] == y[i];
    return equal == x.size();
  };
  return same(a.indices, b.indices) && same(a.values, b.values);
}

void Numbers::copy(size_t first, size_t count, double* out) const {
  with_type(*this, [&](const auto* from) {
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<double>(from[first + i]);
  });
}

void Numbers::copy(size_t first, size_t count, int32_t* out) const {
  with_type(*this, [&]<class T>(const T* from) {
    if constexpr (std::is_integral_v<T>) {
      int64_t lost = 0;
      for (size_t i = 0; i < count; ++i) {
        out[i] = static_cast<int32_t>(from[first + i]);
        lost |= from[first + i] ^ out[i];
      }
      for (size_t i = 0; lost && i < count; ++i) {
        require(out[i] == from[first + i], "index ", from[first + i], " is out of range");
      }
    } else {
      refuse("indices must be integers, got floating-point numbers");
    }
  });
}

}  // namespace fastvfa
