// Reads observations in every form that callers have them: arrays, nested tuples and dicts, index
// lists and SciPy matrices.
#pragma once

#include <optional>
#include <vector>

#include "arguments.hpp"
#include "fastvfa/base/observation.hpp"

namespace fastvfa::bindings {

struct Batch {
  Observations rows;
  bool single = false;             // it came with no leading axis
  std::vector<py::object> owners;  // keep alive the memory that `rows` points to
};

// With `always_rows`, the first axis counts observations whatever the shape.
Batch read_batch(py::handle value, const InputSpec& input, const char* name,
                 bool always_rows = false);

// A batch as an array, with each tuple or dict in a list of them flattened to a row.
py::array read_rows(py::handle value, const char* name);

// Reads one observation, usually with no allocation. A result is valid until the next read.
class ObservationReader {
 public:
  explicit ObservationReader(InputSpec input) : input_(std::move(input)), size_(input_.size()) {}

  const InputSpec& input() const { return input_; }

  // The fast path. Returns nothing for a batch, or for a form that only `read_batch` takes.
  std::optional<Observation> read_quickly(py::handle value);

  Observation read(py::handle value, const char* name);

  // One observation or many, as a batch.
  Batch read_any(py::handle value, const char* name, bool always_rows);

 private:
  InputSpec input_;
  size_t size_;
  ObservationBuffer buffer_;
};

}  // namespace fastvfa::bindings
