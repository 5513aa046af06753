// Views of the caller's observations, one at a time or as a table with a row for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "fastvfa/base/errors.hpp"
#include "fastvfa/base/interrupt_check.hpp"
#include "fastvfa/base/memory.hpp"

namespace fastvfa {

// A dense observation has only `values`. A sparse one has its active `indices`, and either a value
// for each or no values, which means all ones.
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

// A view of the caller's array, in any of the types that can be read where they lie.
struct Numbers {
  enum class Type { float64, float32, int32, int64, uint8 };

  // The distances between consecutive rows and between consecutive columns, counted in entries.
  struct Strides {
    ptrdiff_t row, entry;
  };

  const void* data = nullptr;
  Type type = Type::float64;
  std::optional<Strides> strides{};  // none if it is contiguous

  // Converts `count` entries from `first` on. The array must be contiguous. The int32 form throws
  // if the numbers are floating-point, or one does not fit.
  void copy(size_t first, size_t count, double* out) const;
  void copy(size_t first, size_t count, int32_t* out) const;
};

// Scratch space for observations that must be converted to another type or layout.
struct ObservationBuffer {
  std::vector<double> values;
  std::vector<int32_t> indices;
};

inline constexpr double kNoBound = std::numeric_limits<double>::infinity();

// A view of a few observations, stored end to end in the types that the core computes with.
struct Rows {
  size_t count = 0, width = 0;
  // Null if every row has `width` entries. Otherwise, the running sum of the rows' extra entries.
  const int64_t* offsets = nullptr;
  const double* values = nullptr;
  const int32_t* indices = nullptr;
  double bound = kNoBound;  // a known limit on the absolute values, which saves checking them

  size_t start(size_t at) const { return at * width + (offsets ? offsets[at] - offsets[0] : 0); }
  size_t entries() const { return start(count); }

  Observation row(size_t at) const {
    const size_t first = start(at), length = start(at + 1) - first;
    return {values ? std::span(values + first, length) : std::span<const double>(),
            indices ? std::span(indices + first, length) : std::span<const int32_t>()};
  }
};

// A view of a whole batch of observations, in the caller's own type and layout.
struct Observations {
  size_t rows = 0, width = 0;
  Numbers values{}, indices{};
  std::vector<int64_t>
      offsets{};  // where each row starts, if their lengths differ and `width` is 0
  double bound = kNoBound;

  // Views `count` rows from `first` on. If they need converting, the result points into `buffer`.
  Rows block(size_t first, size_t count, ObservationBuffer& buffer) const;
  Observation row(size_t at, ObservationBuffer& buffer) const {
    return block(at, 1, buffer).row(0);
  }

  size_t mean_width() const { return offsets.empty() ? width : offsets.back() / (rows + 1); }

  // A quick test of whether two runs of rows are identical bytes. False does not prove that they
  // differ.
  bool same_bytes(size_t at, const Observations& other, size_t other_at, size_t count = 1) const;

  // Whether `next` views the same memory, one row later. Then next[i] is row i + 1 for every i.
  bool leads_into(const Observations& next) const;
};

// Rows `first` to `first + count - 1`.
struct RowRange {
  size_t first, count;

  size_t end() const { return first + count; }
};

// Calls `visit(row number)` for each row, and adds that number to any std::invalid_argument.
template <class Visit>
void for_each_numbered(RowRange range, InterruptCheck& interrupts, Visit visit) {
  size_t at = range.first;
  const auto visit_all = [&] {
    for (; at < range.end(); ++at, interrupts.tick()) visit(at);
  };
  with_context([&] { return message("row ", at); }, visit_all);
}

// The same, with `visit(row number, observation)`.
template <class Visit>
void for_each_row(const Observations& rows, RowRange range, InterruptCheck& interrupts,
                  Visit visit) {
  ObservationBuffer buffer;
  for_each_numbered(range, interrupts, [&](size_t at) { visit(at, rows.row(at, buffer)); });
}

}  // namespace fastvfa
