// The parts of the extension module.
#pragma once

#include <pybind11/pybind11.h>

namespace fastvfa::bindings {

namespace py = pybind11;
using namespace py::literals;

void bind_arguments(py::module_& module);
void bind_features(py::module_& module);
void bind_function_features(py::module_& module);
void bind_learner(py::module_& module);
void bind_rules(py::module_& module);
void bind_user_rule(py::module_& module);
void bind_least_squares(py::module_& module);
void bind_replay(py::module_& module);
void bind_networks(py::module_& module);
void bind_envs(py::module_& module);
void bind_loop(py::module_& module);

}  // namespace fastvfa::bindings
