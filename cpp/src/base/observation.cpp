#include "fastvfa/base/observation.hpp"

#include <algorithm>
#include <cstring>

#include "fastvfa/base/errors.hpp"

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

size_t entry_bytes(const Numbers& numbers) {
  size_t bytes = 0;
  with_type(numbers, [&](const auto* entries) { bytes = sizeof *entries; });
  return bytes;
}

const char* address_of(const Numbers& numbers, size_t entry) {
  return numbers.data ? static_cast<const char*>(numbers.data) + entry * entry_bytes(numbers)
                      : nullptr;
}

// Whether both batches are contiguous, with the same types and row width.
bool alike(const Observations& a, const Observations& b) {
  const auto same = [](const Numbers& x, const Numbers& y) {
    return x.type == y.type && !x.data == !y.data && !x.strides && !y.strides;
  };
  return a.offsets.empty() && b.offsets.empty() && a.width == b.width && same(a.values, b.values) &&
         same(a.indices, b.indices);
}

template <class T>
const T* contiguous(const Numbers& numbers, Numbers::Type direct, size_t first, size_t count,
                    std::vector<T>& buffer) {
  if (!numbers.data) return nullptr;
  if (numbers.type == direct) return static_cast<const T*>(numbers.data) + first;
  if (buffer.size() <= count) buffer.resize(count + 1);
  numbers.copy(first, count, buffer.data());
  return buffer.data();
}

const double* gathered(const Numbers& numbers, RowRange range, ptrdiff_t width,
                       std::vector<double>& buffer) {
  const auto [row_step, entry_step] = *numbers.strides;
  const auto rows = static_cast<ptrdiff_t>(range.count);
  if (std::ssize(buffer) <= rows * width) buffer.resize(rows * width + 1);
  double* __restrict out = buffer.data();
  with_type(numbers, [&, across = entry_step, down = row_step](const auto* from) {
    from += static_cast<ptrdiff_t>(range.first) * down;
    const auto move = [&](ptrdiff_t row, ptrdiff_t at) {
      out[row * width + at] = static_cast<double>(from[row * down + at * across]);
    };
    // The inner loop runs along a row only if that follows memory and the rows are not short.
    if (std::abs(across) <= std::abs(down) && width >= 8) {
      for (ptrdiff_t row = 0; row < rows; ++row) {
        for (ptrdiff_t at = 0; at < width; ++at) move(row, at);
      }
    } else {
      for (ptrdiff_t at = 0; at < width; ++at) {
        for (ptrdiff_t row = 0; row < rows; ++row) move(row, at);
      }
    }
  });
  return out;
}

}  // namespace

Rows Observations::block(size_t first, size_t count, ObservationBuffer& buffer) const {
  Rows block{count, width, offsets.empty() ? nullptr : &offsets[first]};
  const size_t start = offsets.empty() ? first * width : offsets[first], size = block.entries();
  block.values = values.strides
                     ? gathered(values, {first, count}, width, buffer.values)
                     : contiguous(values, Numbers::Type::float64, start, size, buffer.values);
  block.indices = contiguous(indices, Numbers::Type::int32, start, size, buffer.indices);
  block.bound = bound;
  return block;
}

bool Observations::same_bytes(size_t at, const Observations& other, size_t other_at,
                              size_t count) const {
  const auto same = [&](const Numbers& x, const Numbers& y) {
    return !x.data || std::memcmp(address_of(x, at * width), address_of(y, other_at * width),
                                  count * width * entry_bytes(x)) == 0;
  };
  return alike(*this, other) && same(values, other.values) && same(indices, other.indices);
}

bool Observations::leads_into(const Observations& next) const {
  return rows > 0 && alike(*this, next) && address_of(values, width) == next.values.data &&
         address_of(indices, width) == next.indices.data;
}

bool operator==(const Observation& a, const Observation& b) {
  // Counting vectorises, where stopping at the first difference would not.
  const auto same = [](const auto& x, const auto& y) {
    if (x.size() != y.size()) return false;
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
