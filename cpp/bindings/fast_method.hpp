// Methods that are called once per step. They are plain vectorcall method descriptors, because
// pybind11's general dispatcher costs more than a learning step does.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "bindings.hpp"
#include "fastvfa/errors.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

// In the order of the signature; null where the caller gave none.
using Arguments = std::array<py::handle, 10>;

// For structured bindings.
template <size_t kCount>
std::array<py::handle, kCount> first(const Arguments& arguments) {
  std::array<py::handle, kCount> some;
  std::copy_n(arguments.begin(), kCount, some.begin());
  return some;
}

class Signature {
 public:
  // `doc` starts as CPython's own do: "name($self, a, b=1, *, c=None)\n--\n\n".
  explicit Signature(const char* doc);

  const char* name() const { return name_.c_str(); }
  Arguments match(PyObject* const* values, py::ssize_t positional, PyObject* keywords) const;

 private:
  std::string name_;
  std::vector<std::string> parameters_;
  py::ssize_t required_ = 0, positional_ = 0;
};

// Raises the exception being handled as its Python counterpart.
void restore_as_python_error();

// Binds `py::object Function(Self&, const Arguments&)` as `attribute`. A `Self` that can be busy
// is claimed for the call. If it lists the method among its `detours`, its Python method
// `_<name>_through_overrides` is called instead.
template <auto Function, class Bound>
void def_fast(Bound& bound, const char* attribute, const char* doc) {
  static const Signature signature(doc);
  constexpr auto call = [](PyObject* object, PyObject* const* values, py::ssize_t positional,
                           PyObject* keywords) -> PyObject* {
    try {
      auto& self = py::cast<typename Bound::type&>(py::handle(object));
      if constexpr (requires { self.detours; }) {
        if (!self.detours.empty() && std::ranges::count(self.detours, signature.name())) {
          const std::string name = message("_", signature.name(), "_through_overrides");
          return PyObject_Vectorcall(py::object(py::handle(object).attr(name.c_str())).ptr(),
                                     values, positional, keywords);
        }
      }
      const Arguments arguments = signature.match(values, positional, keywords);
      if constexpr (requires { self.busy; }) {
        const Claim claim(self.busy);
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
                            METH_FASTCALL | METH_KEYWORDS, doc};
  bound.attr(attribute) = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(bound.ptr()), &method));
}

}  // namespace fastvfa::bindings
