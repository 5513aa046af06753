#include "column.hpp"

#include <algorithm>
#include <bit>

#include "fastvfa/base/finite.hpp"
#include "fastvfa/base/memory.hpp"

namespace fastvfa::bindings {
namespace {

size_t count_of(Leading leading) {
  return (leading.empty() ? 1 : leading[0]) * (leading.size() > 1 ? leading[1] : 1);
}

}  // namespace

py::array empty_array(const py::dtype& dtype, std::span<const py::ssize_t> shape) {
  const auto& numpy = py::detail::npy_api::get();
  PyObject* array =
      numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, dtype.inc_ref().ptr(),
                                  static_cast<int>(shape.size()), shape.data(), {}, {}, 0, {});
  if (!array) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(array);
}

Column::Column(std::vector<py::ssize_t> shape, py::dtype dtype)
    : shape_(std::move(shape)),
      dtype_(std::move(dtype)),
      item_bytes_(dtype_.itemsize()),
      kind_(dtype_.kind()) {
  double bytes = static_cast<double>(item_bytes_);
  for (const py::ssize_t length : shape_) bytes *= static_cast<double>(length);
  require_memory(bytes, "one row", "use a smaller shape");
  bytes_ = static_cast<size_t>(bytes);
  shape_.insert(shape_.begin(), 0);
}

py::array Column::empty(py::ssize_t rows) {
  shape_[0] = rows;
  return empty_array(dtype_, shape_);
}

const std::byte* Column::read(py::handle value, Leading leading, const char* name,
                              py::object& owner) {
  if (const std::byte* data = read_quickly(value, leading)) return data;
  const py::array array = convert(value, leading, name);
  owner = array;
  return static_cast<const std::byte*>(array.data());
}

bool Column::are_finite(const std::byte* entries, const std::byte* others, Leading leading) const {
  const size_t bytes = count_of(leading) * bytes_;
  if (kind_ != 'f') return true;
  // The next observations are often a view of the same array, one row later.
  if (others == entries + bytes_) return is_finite(entries, bytes + bytes_);
  return is_finite(entries, bytes) && is_finite(others, bytes);
}

void Column::check(const std::byte* entries, Leading leading, Mask valid, const char* name) const {
  const size_t count = count_of(leading), width = leading.size() > 1 ? leading[1] : 1;
  if (kind_ != 'f' || is_finite(entries, count * bytes_)) return;
  for (size_t at = 0; at < count; ++at) {
    if (is_finite(entries + at * bytes_, bytes_) || (valid && !valid[at])) continue;
    refuse(name, leading.empty() ? "" : message("[", at / width, "]"),
           " holds NaN or a number too large for ", std::string(py::str(dtype_)),
           "; expected finite numbers");
  }
}

// The fast path for common forms. Returns null if the value needs `convert`.
const std::byte* Column::read_quickly(py::handle value, Leading leading) {
  const auto shape = std::span(shape_).subspan(1);
  if (Py_TYPE(value.ptr()) != array_type_) {
    return !leading.empty() ? nullptr : kind_ == 'f' ? read_reals(value) : read_whole(value);
  }
  const auto array = py::reinterpret_borrow<py::array>(value);
  const auto given = shape_of(array);
  if (!is_plain(array) || given.size() != leading.size() + shape.size() ||
      !std::ranges::equal(given.first(leading.size()), leading) ||
      !std::ranges::equal(given.subspan(leading.size()), shape)) {
    return nullptr;
  }
  const py::dtype type = array.dtype();
  if (type.is(dtype_)) return static_cast<const std::byte*>(array.data());
  constexpr py::ssize_t kFewNumbers = 1 << 16;
  if (kind_ != 'f' || item_bytes_ != 4 || type.num() != py::dtype::num_of<double>() ||
      array.size() > kFewNumbers) {
    return nullptr;
  }
  singles_.resize(array.size());
  std::copy_n(static_cast<const double*>(array.data()), singles_.size(), singles_.data());
  return reinterpret_cast<const std::byte*>(singles_.data());
}

// A number, or a flat list or tuple of them.
const std::byte* Column::read_reals(py::handle value) {
  PyObject *one = value.ptr(), **items = &one;
  const bool listed = PyList_CheckExact(one) || PyTuple_CheckExact(one);
  if (item_bytes_ < 4 || shape_.size() != 1u + listed) return nullptr;
  if (listed && PySequence_Fast_GET_SIZE(one) != shape_[1]) return nullptr;
  if (listed) items = PySequence_Fast_ITEMS(one);
  doubles_.resize(bytes_ / item_bytes_);
  for (double& number : doubles_) {
    // Reading another type could run code that changes the list.
    if (listed ? !PyFloat_CheckExact(*items) : !is_real_scalar(*items)) return nullptr;
    number = read_number(*items++, "obs");
  }
  if (item_bytes_ == 8) return reinterpret_cast<const std::byte*>(doubles_.data());
  singles_.assign(doubles_.begin(), doubles_.end());
  return reinterpret_cast<const std::byte*>(singles_.data());
}

const std::byte* Column::read_whole(py::handle value) {
  if (kind_ == 'b' || shape_.size() != 1 || std::endian::native != std::endian::little)
    return nullptr;
  if (PyBool_Check(value.ptr()) || !PyIndex_Check(value.ptr())) return nullptr;
  integer_ = PyLong_AsLongLong(value.ptr());
  if (integer_ == -1 && PyErr_Occurred()) {
    PyErr_Clear();
    return nullptr;
  }
  const int64_t rest = integer_ >> (8 * item_bytes_ - 1);  // the top bit, and all above it
  const bool fits = rest == 0 || rest == (kind_ == 'i' ? -1 : 1);
  return fits ? reinterpret_cast<const std::byte*>(&integer_) : nullptr;
}

py::array Column::convert(py::handle value, Leading leading, const char* name) const {
  const py::array array = read_real_array(value, name);
  std::vector<py::ssize_t> shape(leading.begin(), leading.end());
  shape.insert(shape.end(), shape_.begin() + 1, shape_.end());
  require_shape(array, shape, name);

  if (array.dtype().equal(dtype_)) return array.attr("copy")("C");

  // Silence NumPy's warnings: a lossy cast is caught below or by the check for finite numbers.
  const py::module_ numpy = py::module_::import("numpy");
  const py::object quiet = numpy.attr("errstate")("all"_a = "ignore")(numpy.attr("array"));
  const py::array converted = quiet(array, dtype_, "order"_a = "C");
  if (kind_ != 'f' && !numpy.attr("array_equal")(converted, array).cast<bool>()) {
    refuse(name, " holds numbers that ", std::string(py::str(dtype_)),
           " cannot store; make the buffer with a type that can");
  }
  return converted;
}

bool Column::is_finite(const std::byte* numbers, size_t bytes) const {
  return all_finite({numbers, bytes}, item_bytes_);
}

}  // namespace fastvfa::bindings
