#include "python_env.hpp"

#include <utility>

namespace fastvfa::bindings {

PythonEnv::PythonEnv(py::handle env, InputSpec input, py::object seed)
    : reset_(env.attr("reset")),
      step_(env.attr("step")),
      seed_(std::move(seed)),
      actions_{env.attr("action_space").attr("start").cast<int64_t>(),
               env.attr("action_space").attr("n").cast<int>()},
      reader_(std::move(input)) {}

const Outcome& PythonEnv::reset() {
  const py::object seed = std::exchange(seed_, py::none());
  keep(seed.is_none() ? reset_() : reset_("seed"_a = seed), 2, "(obs, info) from reset()");
  outcome_ = {};
  read(observation(), PyTuple_GET_ITEM(result_.ptr(), 1));
  return outcome_;
}

const Outcome& PythonEnv::step(int action) {
  PyObject* result = PyObject_CallOneArg(step_.ptr(), actions_.write(action).ptr());
  if (!result) throw py::error_already_set();
  keep(py::reinterpret_steal<py::object>(result), 5,
       "(obs, reward, terminated, truncated, info) from step()");
  const auto item = [&](int at) { return PyTuple_GET_ITEM(result_.ptr(), at); };
  outcome_ = {.reward = read_number(item(1), "the environment's reward"),
              .terminated = read_flag(item(2), "the environment's terminated"),
              .truncated = read_flag(item(3), "the environment's truncated")};
  require_usable(outcome_.reward, "the environment's reward");
  read(observation(), item(4));
  return outcome_;
}

void PythonEnv::keep(py::object result, py::ssize_t size, const char* expected) {
  if (!PyTuple_Check(result.ptr()) || PyTuple_GET_SIZE(result.ptr()) != size) {
    refuse_type(result, "the environment's result", expected);
  }
  result_ = std::move(result);
}

void PythonEnv::read(py::handle obs, py::handle info) {
  if (!outcome_.terminated || !obs.is_none()) {
    outcome_.obs = reader_.read(obs, "the environment's observation");
  }
  if (!PyDict_Check(info.ptr())) return;
  mask_ = py::reinterpret_borrow<py::object>(PyDict_GetItem(info.ptr(), mask_key_.ptr()));
  outcome_.mask = read_mask(mask_, actions_.count, "info['action_mask']", mask_owner_);
}

}  // namespace fastvfa::bindings
