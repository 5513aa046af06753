// A Gymnasium environment behind the core's interface. Needs the GIL.
#pragma once

#include "objects.hpp"

namespace fastvfa::bindings {

class PythonEnv final : public Environment {
 public:
  // `seed`, unless it is None, goes to the first reset.
  PythonEnv(py::handle env, InputSpec input, py::object seed);

  int n_actions() const override { return actions_.count; }
  const Outcome& reset() override;
  const Outcome& step(int action) override;

  const ActionRange& actions() const { return actions_; }

  // The last observation, as the environment gave it.
  py::handle observation() const { return PyTuple_GET_ITEM(result_.ptr(), 0); }

 private:
  void keep(py::object result, py::ssize_t size, const char* expected);
  void read(py::handle obs, py::handle info);

  py::object reset_, step_, seed_;
  py::str mask_key_{"action_mask"};
  ActionRange actions_;
  ObservationReader reader_;
  py::object result_, mask_, mask_owner_;
  Outcome outcome_;
};

}  // namespace fastvfa::bindings
