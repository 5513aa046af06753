// The entry point of one instruction level's module.
#include "bindings.hpp"

PYBIND11_MODULE(FASTVFA_MODULE, module) {
  using namespace fastvfa::bindings;
  bind_arguments(module);
  bind_features(module);
  bind_learner(module);
  bind_estimators(module);
  bind_envs(module);
  bind_loop(module);
}
