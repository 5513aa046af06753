// Converts between the caller's actions and the core's, which are indices from zero.
#pragma once

#include <span>

#include "arguments.hpp"

namespace fastvfa::bindings {

// Plain actions are whole numbers from `first` on. For any other action space, a Python
// `ActionGrid` does the conversion, and the core's action has an entry for each of `width`
// branches.
struct ActionRange {
  int64_t first;
  int count, width = 1;
  py::object grid{};

  bool holds(int64_t action) const { return action >= first && action < first + count; }

  int index(int64_t action, const char* name, const char* remedy = "") const {
    require(holds(action), name, " is ", action, "; expected ", first, " to ", first + count - 1,
            remedy);
    return static_cast<int>(action - first);
  }

  // Reads a plain action.
  int read(py::handle action, const char* name, const char* remedy = "") const {
    return index(read_integer(action, name), name, remedy);
  }

  // Reads any action, and writes its `width` entries.
  void read_entries(py::handle action, const char* name, int* out, const char* remedy = "") const {
    if (!grid) return void(*out = read(action, name, remedy));
    const Array<int64_t> entries(grid.attr("entries_of")(action, name));
    require_shape(entries, {width}, name);
    for (int at = 0; at < width; ++at) out[at] = index(entries.at(at), name);
  }

  py::object write(const int* entries) const {
    if (!grid) return py::int_(first + *entries);
    if (width == 1) return grid.attr("listed_action")(*entries);
    return grid.attr("actions_of")(py::array_t<int>(width, entries));
  }

  // Takes an array of indices, with a row for each action if there are several branches.
  py::object write_all(py::array_t<int64_t> entries) const {
    if (grid)
      return grid.attr("actions_of")(entries.reshape({entries.size() / width, py::ssize_t{width}}));
    for (int64_t& entry : std::span(entries.mutable_data(), entries.size())) entry += first;
    return entries;
  }

  // Turns a mask or a batch of them into flags for the core's entries. None stays None.
  py::object entry_mask(py::object mask, const char* name) const {
    return grid && is_given(mask) ? grid.attr("entry_mask")(mask, name) : mask;
  }
};

}  // namespace fastvfa::bindings
