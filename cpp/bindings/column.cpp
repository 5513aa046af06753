#include "column.hpp"

#include <algorithm>
#include <cstring>

namespace fastvfa::bindings {
namespace {

// A floating-point number is infinite or NaN if every bit of its exponent is set.
template <class Bits>
bool lacks_exponent(const std::byte* numbers, size_t bytes, Bits exponent) {
  Bits found = 0;
  for (size_t at = 0; at < bytes; at += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, numbers + at, sizeof bits);
    found |= (bits & exponent) == exponent;
  }
  return !found;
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

const std::byte* Column::read(py::handle value, Leading leading, Mask valid, const char* name,
                              py::object& owner) {
  const std::byte* data = read_quickly(value, leading);
  if (!data) {
    const py::array array = convert(value, leading, name);
    data = static_cast<const std::byte*>(array.data());
    owner = array;
  }
  if (kind_ != 'f') return data;
  const size_t width = leading.size() > 1 ? leading[1] : 1;
  for (size_t at = 0; at < (leading.empty() ? 1 : leading[0]) * width; ++at) {
    if (is_finite(data + at * bytes_) || (valid && !valid[at])) continue;
    refuse(name, leading.empty() ? "" : message("[", at / width, "]"),
           " holds NaN or a number too large for ", std::string(py::str(dtype_)),
           "; expected finite numbers");
  }
  return data;
}

// Null for a form that only `convert` takes.
const std::byte* Column::read_quickly(py::handle value, Leading leading) {
  const auto shape = std::span(shape_).subspan(1);
  if (Py_TYPE(value.ptr()) != py::detail::npy_api::get().PyArray_Type_) {
    if (kind_ != 'i' || item_bytes_ != 8 || !leading.empty() || !shape.empty()) return nullptr;
    if (PyBool_Check(value.ptr()) || !PyIndex_Check(value.ptr())) return nullptr;
    integer_ = PyLong_AsLongLong(value.ptr());
    if (integer_ != -1 || !PyErr_Occurred()) return reinterpret_cast<const std::byte*>(&integer_);
    PyErr_Clear();
    return nullptr;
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

py::array Column::convert(py::handle value, Leading leading, const char* name) const {
  const py::array array = read_real_array(value, name);
  std::vector<py::ssize_t> shape(leading.begin(), leading.end());
  shape.insert(shape.end(), shape_.begin() + 1, shape_.end());
  require_shape(array, shape, name);

  // What a cast loses is found by comparing, or by the check for finite numbers.
  const py::module_ numpy = py::module_::import("numpy");
  const py::object quiet = numpy.attr("errstate")("all"_a = "ignore")(numpy.attr("array"));
  const py::array converted = quiet(array, dtype_, "order"_a = "C");
  if (kind_ != 'f' && !numpy.attr("array_equal")(converted, array).cast<bool>()) {
    refuse(name, " holds numbers that ", std::string(py::str(dtype_)),
           " cannot store; make the buffer with a type that can");
  }
  return converted;
}

bool Column::is_finite(const std::byte* entry) const {
  if (item_bytes_ == 4) return lacks_exponent<uint32_t>(entry, bytes_, 0x7F800000);
  if (item_bytes_ == 8) return lacks_exponent<uint64_t>(entry, bytes_, uint64_t{0x7FF} << 52);
  return lacks_exponent<uint16_t>(entry, bytes_, 0x7C00);
}

}  // namespace fastvfa::bindings
