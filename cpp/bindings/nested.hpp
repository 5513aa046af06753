// Observations that are dicts or tuples: their layout, and reading them as a vector of numbers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "arguments.hpp"

namespace fastvfa::bindings {

// The parts of an observation, in the order of their numbers. Python writes a layout as a count of
// numbers, a list of layouts for a tuple, or a dict of layouts.
struct ObsLayout {
  enum class Kind { numbers, tuple, dict };

  // Returns the layout as Python writes it.
  py::object to_python() const;

  // Returns the subscripts that lead to this dimension of the flat vector, such as ['pos'][1].
  std::string path_to(size_t dimension) const;

  Kind kind = Kind::numbers;
  size_t size = 0;  // how many numbers it holds in all
  std::vector<ObsLayout> parts{};

  // A part of a dict is known by the text of its key, since a file can hold that for any key. The
  // key object that last had this text is kept for quick lookups.
  py::object label{};
  mutable py::object key{};
};

// Null stands for no layout. Dicts are then read by sorted key, whatever the keys are.
using LayoutPtr = std::shared_ptr<const ObsLayout>;

// Reads a layout as Python writes it, or None. Throws if it is malformed.
LayoutPtr read_layout(py::handle written);

// The reverse of `read_layout`.
inline py::object write_layout(const LayoutPtr& layout) {
  return layout ? layout->to_python() : py::none();
}

// Whether this is a dict, or a tuple with one inside.
bool has_keys(py::handle obs);

// Returns the layout of one observation, or null unless it `has_keys`. Throws as `flatten` does.
LayoutPtr layout_of(py::handle obs, const char* name);

// Appends the numbers of one observation to `out`, and returns whether that succeeded. It fails if
// the observation departs from the layout, or if `out` would exceed `most` numbers.
bool try_flatten(py::handle obs, const ObsLayout* layout, size_t most, std::vector<double>& out);

// The same with no set limit, but it throws an error that names the part at fault. `row` is the
// observation's place in a batch, or negative.
void flatten(py::handle obs, const ObsLayout* layout, const char* name, int64_t row,
             std::vector<double>& out);

inline bool is_sequence(py::handle value) {
  return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
}

}  // namespace fastvfa::bindings
