// The parts of the extension module.
#pragma once

#include <pybind11/pybind11.h>

namespace fastvfa::bindings {

namespace py = pybind11;
using namespace py::literals;

// These run once, so they are compiled for size, which is quicker.
[[gnu::cold]] void bind_arguments(py::module_& module);
[[gnu::cold]] void bind_features(py::module_& module);
[[gnu::cold]] void bind_function_features(py::module_& module);
[[gnu::cold]] void bind_learner(py::module_& module);
[[gnu::cold]] void bind_rules(py::module_& module);
[[gnu::cold]] void bind_user_rule(py::module_& module);
[[gnu::cold]] void bind_least_squares(py::module_& module);
[[gnu::cold]] void bind_replay(py::module_& module);
[[gnu::cold]] void bind_networks(py::module_& module);
[[gnu::cold]] void bind_envs(py::module_& module);
[[gnu::cold]] void bind_loop(py::module_& module);

}  // namespace fastvfa::bindings
