// The extension module, which is the same code at every instruction level.
#include "bindings.hpp"
#include "fastvfa/base/build.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace fastvfa::bindings;
  module.def("eigen_version", &fastvfa::eigen_version);
  bind_arguments(module);
  bind_features(module);
  bind_function_features(module);
  bind_learner(module);
  bind_rules(module);
  bind_user_rule(module);
  bind_least_squares(module);
  bind_replay(module);
  bind_networks(module);
  bind_envs(module);
  bind_loop(module);
}
