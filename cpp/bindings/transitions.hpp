// Reads a Python `Transitions` into the core's view of it.
#pragma once

#include "objects.hpp"

namespace fastvfa::bindings {

class TransitionsReader {
 public:
  // Without `actions`, as for a predictor, the action columns are left out.
  TransitionsReader(py::handle data, const InputSpec& input, const ActionRange* actions,
                    int n_outputs);

  const Transitions& view() const { return view_; }

 private:
  template <class T>
  const T* column(py::handle data, const char* name, py::ssize_t width = 0);
  template <class T>
  const T* checked(const py::object& value, const char* name, py::ssize_t width);
  const int32_t* action_column(py::handle data, const char* name, const ActionRange& actions);

  Transitions view_;
  std::vector<py::object> owners_;
};

}  // namespace fastvfa::bindings
