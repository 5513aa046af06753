// Reads observations in every form that callers have them: arrays, nested tuples and dicts, index
// lists and SciPy matrices.
#pragma once

#include <optional>
#include <vector>

#include "arguments.hpp"
#include "fastvfa/base/observation.hpp"
#include "nested.hpp"

namespace fastvfa::bindings {

struct Batch {
  Observations rows;
  bool single = false;             // it came with no leading axis
  std::vector<py::object> owners;  // keep alive the memory that `rows` points to
};

// With `always_rows`, the first axis counts observations whatever the shape.
Batch read_batch(py::handle value, const InputSpec& input, const char* name,
                 bool always_rows = false, const ObsLayout* layout = nullptr);

// A batch as an array, with each tuple or dict in a list of them flattened to a row. Without a
// layout, every row must have the keys of the first.
py::array read_rows(py::handle value, const char* name, const ObsLayout* layout = nullptr);

// The layout of the first of a list of dicts, or null for any other batch.
LayoutPtr layout_of_rows(py::handle value, const char* name);

// Observations with two leading axes, for the steps and the environments of a rollout.
struct RolloutBatch {
  py::ssize_t steps, envs;
  py::object rows;  // the same with those axes merged
};

// Returns nothing unless the value has that form.
std::optional<RolloutBatch> as_rollout(py::handle value, const InputSpec& input, const char* name);

// The memory of a plain, contiguous array whose type the core can read as it lies.
std::optional<Numbers> numbers_in_place(py::handle value);

// Reads one observation, usually with no allocation. A result is valid until the next read.
class ObservationReader {
 public:
  explicit ObservationReader(InputSpec input) : input_(std::move(input)), size_(input_.size()) {}

  const InputSpec& input() const { return input_; }

  // The layout that dicts and tuples must have. It must not be set during a read.
  const LayoutPtr& layout() const { return layout_; }
  void set_layout(LayoutPtr layout) { layout_ = std::move(layout); }

  // The fast path. Returns nothing for a batch, or for a form that only `read_batch` takes.
  std::optional<Observation> read_quickly(py::handle value);

  Observation read(py::handle value, const char* name);

  // `read_batch`, for this reader's input and layout.
  Batch read_slowly(py::handle value, const char* name, bool always_rows = false) const {
    return read_batch(value, input_, name, always_rows, layout_.get());
  }

  // One observation or many, as a batch.
  Batch read_any(py::handle value, const char* name, bool always_rows);

 private:
  InputSpec input_;
  size_t size_;
  LayoutPtr layout_;
  ObservationBuffer buffer_;
};

}  // namespace fastvfa::bindings
