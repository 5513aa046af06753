// Reads arrays into the type that a replay buffer stores, and throws if that type cannot hold them.
#pragma once

#include "arguments.hpp"

namespace fastvfa::bindings {

// The batch axes that precede an entry's own shape: none, steps, environments or both.
using Leading = std::span<const py::ssize_t>;

// A new, unfilled array. Quicker than pybind11's constructor, which builds two vectors.
py::array empty_array(const py::dtype& dtype, std::span<const py::ssize_t> shape);

class Column {
 public:
  Column(std::vector<py::ssize_t> shape, py::dtype dtype);

  size_t bytes() const { return bytes_; }

  // Returns the entries' bytes, which are valid while `value` and `owner` live, until the next
  // read.
  const std::byte* read(py::handle value, Leading leading, const char* name, py::object& owner);

  // Throws if an entry that was read holds NaN or infinity, unless it is not `valid`.
  void check(const std::byte* entries, Leading leading, Mask valid, const char* name) const;

  // Whether `check` would pass every entry of both. They are read in step, which overlaps their
  // cache misses, and reads only once the memory that two views of one trajectory share.
  bool are_finite(const std::byte* entries, const std::byte* others, Leading leading) const;

  py::array empty(py::ssize_t rows);

 private:
  const std::byte* read_quickly(py::handle value, Leading leading);
  const std::byte* read_reals(py::handle value);
  const std::byte* read_whole(py::handle value);
  py::array convert(py::handle value, Leading leading, const char* name) const;
  bool is_finite(const std::byte* numbers, size_t bytes) const;

  std::vector<py::ssize_t> shape_;  // an entry's shape, after a first axis that `empty` fills in
  py::dtype dtype_;
  const PyTypeObject* array_type_ = py::detail::npy_api::get().PyArray_Type_;  // slow to look up
  size_t item_bytes_, bytes_;
  char kind_;
  int64_t integer_ = 0;
  std::vector<float> singles_;
  std::vector<double> doubles_;
};

}  // namespace fastvfa::bindings
