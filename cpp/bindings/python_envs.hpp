// Gymnasium's environments behind the core's interfaces, by way of the adapters in
// fastvfa/interaction/gymnasium_adapters.py. They need the GIL, and last for one call of the loop.
#pragma once

#include "objects.hpp"

namespace fastvfa::bindings {

class PythonEnvs : public VectorEnv {
 public:
  int n_actions() const final { return actions_.count; }
  std::span<Event> events() final { return events_; }
  const ActionRange& actions() const { return actions_; }

  // The event's observation, as the environment gave it.
  virtual py::object observation(const Event& event) const = 0;

 protected:
  explicit PythonEnvs(py::handle adapter);

  ActionRange actions_;
  std::vector<Event> events_;
};

// For a `GymnasiumEnv` or a `GymnasiumVector`, with observations read in the given form. Dicts
// must have the layout of the environment's space, or `layout` if the space gives none.
std::unique_ptr<PythonEnvs> python_envs(py::handle adapter, const InputSpec& input,
                                        const LayoutPtr& layout);

}  // namespace fastvfa::bindings
