#include "arguments.hpp"

#include <algorithm>
#include <cmath>

#include "fast_method.hpp"

namespace fastvfa::bindings {
namespace {

// Looked up once, at import, and kept for the life of the process.
py::handle numpy_real_types, numpy_asarray, mask_key;

bool is_whole(double number) { return number == std::floor(number) && std::abs(number) < 9e18; }

// Throws for the first entry that fails the test, and names its row.
template <class Test>
void require_each(const py::array& array, const char* name, const char* expected, Test test) {
  const Array<double> numbers(array);
  const double* end = numbers.data() + numbers.size();
  const double* bad = std::find_if_not(numbers.data(), end, test);
  if (bad == end) return;
  const py::ssize_t width = numbers.ndim() > 1 ? numbers.size() / numbers.shape(0) : 1;
  refuse(name, " must hold ", expected, ", got ", *bad,
         numbers.ndim() ? message(" in row ", (bad - numbers.data()) / width) : "");
}

}  // namespace

void refuse_type(py::handle value, const char* name, const char* expected) {
  std::string came = py::str(py::module_::import("reprlib").attr("repr")(value));
  std::ranges::replace(came, '\n', ' ');
  throw py::type_error(message(name, " must be ", expected, ", got ", came));
}

bool is_real_scalar(py::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return true;
  for (py::ssize_t i = 0; i < PyTuple_GET_SIZE(numpy_real_types.ptr()); ++i) {
    auto* type = reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(numpy_real_types.ptr(), i));
    if (PyObject_TypeCheck(value.ptr(), type)) return true;
  }
  return false;
}

double read_other_number(py::handle value, const char* name) {
  if (is_real_scalar(value)) {
    const double number =
        PyLong_Check(value.ptr()) ? PyLong_AsDouble(value.ptr()) : PyFloat_AsDouble(value.ptr());
    if (number != -1 || !PyErr_Occurred()) return number;
    PyErr_Clear();
    refuse(name, " is too large to be a floating-point number");
  }
  if (!py::hasattr(value, "__array__")) refuse_type(value, name, "a number");
  const Array<double> array(read_real_array(value, name));
  require(array.size() == 1, name, " must be one number, got shape ", shape_text(shape_of(array)));
  return *array.data();
}

int64_t read_integer(py::handle value, const char* name) {
  if (PyBool_Check(value.ptr())) refuse_type(value, name, "an integer");
  if (PyLong_Check(value.ptr())) {
    int overflow = 0;
    const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
    if (!overflow) return integer;
  }
  const double number = read_number(value, name);
  require(is_whole(number), name, " must be an integer within ±9e18, got ", number);
  return static_cast<int64_t>(number);
}

py::array read_real_array(py::handle value, const char* name) {
  py::array array;
  try {
    array = numpy_asarray(value);
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_ValueError)) throw;
    refuse(name, " must be an array of numbers whose rows all have one length");
  }
  // A broadcast view can stand for far more numbers than it holds.
  if (std::ranges::count(std::span(array.strides(), array.ndim()), 0) > 0) {
    require_memory(8.0 * static_cast<double>(array.size()), name, "pass fewer numbers");
  }
  // Converting a masked array exposes whatever lies under its mask.
  require(array.is(value) || !py::isinstance<py::array>(value) ||
              !py::module_::import("numpy.ma").attr("is_masked")(value).cast<bool>(),
          name, " has masked entries; expected a number in each");
  if (std::string_view("biuf").find(array.dtype().kind()) != std::string_view::npos) return array;
  if (array.dtype().kind() == 'O') {
    const py::object entries = array.attr("flat");
    if (std::all_of(entries.begin(), entries.end(), is_real_scalar)) {
      if (auto numbers = Array<double>::ensure(array)) return numbers;
    }
  }
  refuse_type(value, name, "real numbers");
}

Array<int64_t> read_integers(py::handle value, const char* name) {
  const py::array array = read_real_array(value, name);
  if (array.dtype().kind() != 'i') require_each(array, name, "integers", is_whole);
  return Array<int64_t>(array);
}

Array<bool> read_flags(py::handle value, const char* name) {
  const py::array array = read_real_array(value, name);
  if (array.dtype().kind() != 'b') {
    require_each(array, name, "True or False", [](double flag) { return flag == 0 || flag == 1; });
  }
  return Array<bool>(array);
}

Mask read_row_flags(py::handle value, const std::vector<py::ssize_t>& shape, const char* name,
                    py::object& owner) {
  const bool one_flag = !value || is_real_scalar(value);
  Array<bool> flags = one_flag ? Array<bool>(shape) : read_flags(value, name);
  if (one_flag) std::fill_n(flags.mutable_data(), flags.size(), read_flag(value, name));
  require_shape(flags, shape, name);
  owner = flags;
  return as_bytes(flags);
}

Mask read_mask(py::handle value, int n_actions, const char* name, py::object& owner) {
  if (!is_given(value)) return nullptr;
  if (py::isinstance<py::array>(value)) {
    const auto array = py::reinterpret_borrow<py::array>(value);
    const auto* bytes = static_cast<Mask>(array.data());
    if (array.ndim() == 1 && array.shape(0) == n_actions && array.strides(0) == 1 &&
        array.itemsize() == 1 &&
        std::all_of(bytes, bytes + n_actions, [](int b) { return b < 2; })) {
      return bytes;
    }
  }
  const Array<bool> flags = read_flags(value, name);
  require_shape(flags, {n_actions}, name);
  owner = flags;
  return as_bytes(flags);
}

py::object action_mask_in(py::handle value) {
  if (!PyDict_Check(value.ptr())) return {};
  return py::reinterpret_borrow<py::object>(PyDict_GetItem(value.ptr(), mask_key.ptr()));
}

py::object action_masks_in(py::handle value) {
  if (!PyList_Check(value.ptr())) return action_mask_in(value);
  py::list masks;
  for (const py::handle obs : value) {
    const py::object mask = action_mask_in(obs);
    if (!is_given(mask)) return {};
    masks.append(mask);
  }
  return masks.empty() ? py::object() : masks;
}

void require_shape(const py::array& array, const std::vector<py::ssize_t>& shape,
                   const char* name) {
  if (std::ranges::equal(shape_of(array), shape)) return;
  refuse(name, " has shape ", shape_text(shape_of(array)), "; expected ", shape_text(shape));
}

void bind_arguments(py::module_& module) {
  const py::module_ numpy = py::module_::import("numpy");
  numpy_real_types =
      py::make_tuple(numpy.attr("floating"), numpy.attr("integer"), numpy.attr("bool_")).release();
  numpy_asarray = py::object(numpy.attr("asarray")).release();
  mask_key = py::str("action_mask").release();

  module.def("action_masks_in", [](py::handle value) {
    const py::object masks = action_masks_in(value);
    return masks ? masks : py::none();
  });
  module.def("documented", &documented);
  module.def("read_number", &read_number);
  module.def("read_integer", &read_integer);
  module.def("read_flag", &read_flag);
  module.def("read_real_array", &read_real_array);
  module.def("read_integers", &read_integers);
  module.def("read_flags", &read_flags);
  module.def("control_group_limit", &control_group_limit);
  module.def("memory_limit", &memory_limit);
  module.def("require_memory", &require_memory);
}

}  // namespace fastvfa::bindings
