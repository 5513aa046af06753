// Views of the caller's observations: one at a time, or a batch in the type it came in.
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

// An array in one of the types that are read without a copy.
struct Numbers {
  enum class Type { float64, float32, int32, int64, uint8 };

  // From one row to the next, and from one entry of a row to the next, in entries.
  struct Strides {
    ptrdiff_t row, entry;
  };

  const void* data = nullptr;
  Type type = Type::float64;
  std::optional<Strides> strides{};  // none if it is contiguous

  // These two take a contiguous array.
  void copy(size_t first, size_t count, double* out) const;
  void copy(size_t first, size_t count, int32_t* out) const;
};

// Room for observations whose type or layout had to change.
struct ObservationBuffer {
  std::vector<double> values;
  std::vector<int32_t> indices;
};

inline constexpr double kNoBound = std::numeric_limits<double>::infinity();

// A few rows end to end, in the types that the core computes with.
struct Rows {
  size_t count = 0, width = 0;
  const int64_t* offsets = nullptr;  // if lengths differ: what each row has beyond `width`, summed
  const double* values = nullptr;
  const int32_t* indices = nullptr;
  double bound = kNoBound;  // the values are known to be finite and no larger

  size_t start(size_t at) const { return at * width + (offsets ? offsets[at] - offsets[0] : 0); }
  size_t entries() const { return start(count); }

  Observation row(size_t at) const {
    const size_t first = start(at), length = start(at + 1) - first;
    return {values ? std::span(values + first, length) : std::span<const double>(),
            indices ? std::span(indices + first, length) : std::span<const int32_t>()};
  }
};

struct Observations {
  size_t rows = 0, width = 0;
  Numbers values{}, indices{};
  std::vector<int64_t>
      offsets{};  // where each row starts, if their lengths differ and `width` is 0
  double bound = kNoBound;

  Rows block(size_t first, size_t count, ObservationBuffer& buffer) const;
  Observation row(size_t at, ObservationBuffer& buffer) const {
    return block(at, 1, buffer).row(0);
  }

  size_t mean_width() const { return offsets.empty() ? width : offsets.back() / (rows + 1); }

  // Whether the two rows are plainly the same bytes. If not, they may still be equal.
  bool same_bytes(size_t at, const Observations& other, size_t other_at) const;

  // Whether each row is, in memory, the row before it of `next`.
  bool leads_into(const Observations& next) const;
};

// Rows `first` to `first + count - 1`.
struct RowRange {
  size_t first, count;

  size_t end() const { return first + count; }
};

// Calls `visit(row number)`, and names the row if that refuses.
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
