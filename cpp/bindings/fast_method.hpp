// Methods that are called once per step. They are plain vectorcall method descriptors, because
// pybind11's general dispatcher costs more than a learning step does.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "bindings.hpp"
#include "fastvfa/base/errors.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

// A call's arguments in the order of the signature, with null for those that were left out.
using Arguments = std::array<py::handle, 10>;

// The first `kCount` arguments, for use in a structured binding.
template <size_t kCount>
std::array<py::handle, kCount> first(const Arguments& arguments) {
  std::array<py::handle, kCount> some;
  std::copy_n(arguments.begin(), kCount, some.begin());
  return some;
}

class Signature {
 public:
  // Parses a signature in the form of CPython's docstrings: "name($self, a, b=1, *, c=None)".
  explicit Signature(const char* text);

  const char* name() const { return name_.c_str(); }
  // Matches a vectorcall's arguments to the parameters, or raises TypeError.
  Arguments match(PyObject* const* values, py::ssize_t positional, PyObject* keywords) const;

 private:
  std::string name_;
  std::vector<std::string> parameters_;
  py::ssize_t required_ = 0, positional_ = 0;
};

// A copy of one of these methods, with a docstring below its signature.
py::object documented(py::handle method, const std::string& docstring);

// Raises the exception being handled as its Python counterpart.
void restore_as_python_error();

// The C++ object inside a Python one. pybind11's cast looks both types up in hash tables, so it is
// skipped for the class that came last, which CPython's version tag identifies.
template <class T>
T& held_by(PyObject* object) {
  static unsigned int last_class = 0;
  PyTypeObject* type = Py_TYPE(object);
  if (last_class != 0 && type->tp_version_tag == last_class) {
    const auto held = reinterpret_cast<py::detail::instance*>(object)->get_value_and_holder();
    if (held.holder_constructed()) return *held.value_ptr<T>();
  }
  T& value = py::cast<T&>(py::handle(object));
  if (py::detail::all_type_info(type).size() == 1) last_class = type->tp_version_tag;
  return value;
}

// Binds `py::object Function(Self&, const Arguments&)` as `attribute`. If `Self` has a `busy` flag,
// it is set during the call. If its `detours` list this method, a Python subclass has overridden
// something that the method uses, so `_<name>_through_overrides` is called instead.
template <auto Function, class Bound>
void def_fast(Bound& bound, const char* attribute, const char* text) {
  static const Signature signature(text);
  constexpr auto call = [](PyObject* object, PyObject* const* values, py::ssize_t positional,
                           PyObject* keywords) -> PyObject* {
    try {
      auto& self = held_by<typename Bound::type>(object);
      if constexpr (requires { self.detours; }) {
        if (!self.detours.empty() && std::ranges::count(self.detours, signature.name())) {
          const std::string name = message("_", signature.name(), "_through_overrides");
          return PyObject_Vectorcall(py::object(py::handle(object).attr(name.c_str())).ptr(),
                                     values, positional, keywords);
        }
      }
      const Arguments arguments = signature.match(values, positional, keywords);
      if constexpr (requires { self.busy; }) {
        const BusyGuard guard(self.busy);
        return Function(self, arguments).release().ptr();
      } else {
        return Function(self, arguments).release().ptr();
      }
    } catch (const std::exception&) {
      restore_as_python_error();
      return nullptr;
    }
  };
  static PyMethodDef method{signature.name(),
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+call)),
                            METH_FASTCALL | METH_KEYWORDS, text};
  bound.attr(attribute) = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(bound.ptr()), &method));
}

}  // namespace fastvfa::bindings
