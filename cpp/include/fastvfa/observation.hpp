// Views of the caller's observations: one at a time, or a batch in the type it came in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "fastvfa/errors.hpp"
#include "fastvfa/memory.hpp"
#include "fastvfa/pacer.hpp"

namespace fastvfa {

// Plain numbers; or, for sparse input, active indices with their values (none means all ones).
struct Observation {
  std::span<const double> values{};
  std::span<const int32_t> indices{};
};

bool operator==(const Observation& a, const Observation& b);

// The form of observation that a feature map takes.
struct InputSpec {
  enum class Kind { any, array, sparse };

  Kind kind = Kind::any;
  std::vector<int64_t> shape{};  // for sparse input, the number of columns

  size_t size() const {
    return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
  }
};

// A contiguous array in one of the types that are read without a copy.
struct Numbers {
  enum class Type { float64, float32, int32, int64, uint8 };

  const void* data = nullptr;
  Type type = Type::float64;

  void copy(size_t first, size_t count, double* out) const;
  void copy(size_t first, size_t count, int32_t* out) const;
};

// Room for one observation whose type had to change.
struct ObservationBuffer {
  std::vector<double> values;
  std::vector<int32_t> indices;
};

struct Observations {
  size_t rows = 0, width = 0;
  Numbers values{}, indices{};
  std::vector<int64_t> offsets{};  // where each row starts, if their lengths differ

  [[gnu::always_inline]] Observation row(size_t at, ObservationBuffer& buffer) const {
    const size_t first = offsets.empty() ? at * width : offsets[at];
    const size_t count = offsets.empty() ? width : offsets[at + 1] - first;
    return {part(values, Numbers::Type::float64, first, count, buffer.values),
            part(indices, Numbers::Type::int32, first, count, buffer.indices)};
  }

 private:
  template <class T>
  [[gnu::always_inline]] static std::span<const T> part(const Numbers& numbers,
                                                        Numbers::Type direct, size_t first,
                                                        size_t count, std::vector<T>& buffer) {
    if (!numbers.data) return {};
    if (numbers.type == direct) {
      // Rows are read in order, but too slowly for the processor to notice.
      const T* row = static_cast<const T*>(numbers.data) + first;
      prefetch(row, 2048);
      prefetch(row, 2048 + 64);
      return {row, count};
    }
    if (buffer.size() < count) buffer.resize(count);
    numbers.copy(first, count, buffer.data());
    return {buffer.data(), count};
  }
};

// Calls `visit(row number, observation)`, and names the row if that refuses.
template <class Visit>
void for_each_row(const Observations& rows, Pacer& pacer, Visit visit) {
  ObservationBuffer buffer;
  size_t at = 0;
  const auto visit_all = [&] {
    for (; at < rows.rows; ++at, pacer.tick()) visit(at, rows.row(at, buffer));
  };
  with_context([&] { return message("row ", at); }, visit_all);
}

}  // namespace fastvfa
