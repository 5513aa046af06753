#include "fast_method.hpp"

#include <algorithm>
#include <sstream>

#include "fastvfa/base/errors.hpp"

namespace fastvfa::bindings {

Signature::Signature(const char* written) {
  std::istringstream text(written);
  std::string list, parameter;
  std::getline(std::getline(text, name_, '('), list, ')');
  bool keyword_only = false;
  for (std::istringstream items(list); std::getline(items >> std::ws, parameter, ',');) {
    keyword_only |= parameter == "*";
    if (parameter == "*" || parameter == "$self") continue;
    const size_t equals = parameter.find('=');
    parameters_.push_back(parameter.substr(0, equals));
    required_ += equals == parameter.npos;
    positional_ += !keyword_only;
  }
}

Arguments Signature::match(PyObject* const* values, py::ssize_t positional,
                           PyObject* keywords) const {
  const auto fail = [&](const auto&... parts) {
    throw py::type_error(message(name_, "() ", parts...));
  };
  if (positional > positional_) {
    fail("takes at most ", positional_, " positional arguments, got ", positional);
  }
  Arguments arguments;
  std::copy_n(values, positional, arguments.begin());
  for (py::ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    const auto keyword = py::cast<std::string_view>(PyTuple_GET_ITEM(keywords, i));
    const size_t at = std::ranges::find(parameters_, keyword) - parameters_.begin();
    if (at == parameters_.size()) fail("got an unexpected keyword argument '", keyword, "'");
    if (arguments[at]) fail("got two values for '", keyword, "'");
    arguments[at] = values[positional + i];
  }
  for (py::ssize_t at = positional; at < required_; ++at) {
    if (!arguments[at]) fail("is missing the argument '", parameters_[at], "'");
  }
  return arguments;
}

py::object documented(py::handle method, const std::string& docstring) {
  require(Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type), "expected a method of the extension");
  // These are never freed, because CPython keeps a pointer to the definition.
  auto* definition =
      new PyMethodDef(*reinterpret_cast<PyMethodDescrObject*>(method.ptr())->d_method);
  definition->ml_doc = (new std::string(definition->ml_doc + ("\n--\n\n" + docstring)))->c_str();
  return py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(PyDescr_TYPE(method.ptr()), definition));
}

// Rethrowing inside a bound function lets pybind11's own translators do the work.
void restore_as_python_error() {
  try {
    py::cpp_function([error = std::current_exception()] { std::rethrow_exception(error); })();
  } catch (py::error_already_set& error) {
    error.restore();
  }
}

}  // namespace fastvfa::bindings
