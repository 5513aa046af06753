// Reads numbers and arrays from Python. An error names the argument and what was expected.
#pragma once

#include <pybind11/numpy.h>

#include <span>
#include <string>
#include <vector>

#include "bindings.hpp"
#include "fastvfa/base/errors.hpp"
#include "fastvfa/base/memory.hpp"
#include "fastvfa/base/transitions.hpp"

namespace fastvfa::bindings {

// An array that is copied on conversion unless it is already contiguous, aligned and of this type.
template <class T>
using Array = py::array_t<T, int{py::array::c_style} | py::array::forcecast |
                                 py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

inline bool is_given(py::handle value) { return value && !value.is_none(); }

// A Python or NumPy scalar of a real type.
bool is_real_scalar(py::handle value);

double read_other_number(py::handle value, const char* name);

inline double read_number(py::handle value, const char* name) {
  return PyFloat_CheckExact(value.ptr()) ? PyFloat_AS_DOUBLE(value.ptr())
                                         : read_other_number(value, name);
}

// Accepts a whole number of any type, such as 1e6, and throws for 1.5.
int64_t read_integer(py::handle value, const char* name);

// Reads a bool. An argument that was left out is false.
inline bool read_flag(py::handle value, const char* name) {
  if (!value || value.ptr() == Py_False) return false;
  if (value.ptr() == Py_True) return true;
  const double number = read_other_number(value, name);
  require(number == 0 || number == 1, name, " must be True or False, got ", number);
  return number == 1;
}

// Reads an array of any real type, keeping its type and layout.
py::array read_real_array(py::handle value, const char* name);

Array<int64_t> read_integers(py::handle value, const char* name);
Array<bool> read_flags(py::handle value, const char* name);

// Reads a flag for each row. A single flag applies to all rows, and a missing one is false.
Mask read_row_flags(py::handle value, const std::vector<py::ssize_t>& shape, const char* name,
                    py::object& owner);

// Returns null if no mask was given. The result is valid while `value` and `owner` live.
Mask read_mask(py::handle value, int n_actions, const char* name, py::object& owner);

// The "action_mask" entry of a dict, as PettingZoo's observations and Gymnasium's infos have it,
// or null.
py::object action_mask_in(py::handle value);

// The same, or for a list of such dicts, a list of their entries.
py::object action_masks_in(py::handle value);

// Whether the array is aligned and in native byte order.
inline bool is_native(const py::array& array) {
  const char order = array.dtype().byteorder();
  return (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) &&
         (order == '=' || order == '|');
}

inline bool is_plain(const py::array& array) {
  return (array.flags() & py::array::c_style) && is_native(array);
}

inline Mask as_bytes(const Array<bool>& flags) { return reinterpret_cast<Mask>(flags.data()); }

inline std::span<const py::ssize_t> shape_of(const py::array& array) {
  return {array.shape(), static_cast<size_t>(array.ndim())};
}

template <class Shape>
std::string shape_text(const Shape& shape, std::string text = "") {
  for (const auto size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + (text.empty() || text.find(',') != text.npos ? ")" : ",)");
}

void require_shape(const py::array& array, const std::vector<py::ssize_t>& shape, const char* name);

[[noreturn]] void refuse_type(py::handle value, const char* name, const char* expected);

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

// Hands the vector's memory to NumPy.
template <class T, class Allocator>
py::array_t<T> to_array(std::vector<T, Allocator>&& values) {
  using Vector = std::vector<T, Allocator>;
  auto* kept = new Vector(std::move(values));
  const py::capsule owner(kept, [](void* vector) { delete static_cast<Vector*>(vector); });
  return py::array_t<T>(kept->size(), kept->data(), owner);
}

}  // namespace fastvfa::bindings
