// The native environments.
#include <pybind11/stl.h>

#include "fastvfa/envs/compiled.hpp"
#include "objects.hpp"
#include "state.hpp"

namespace fastvfa::bindings {
namespace {

// (obs, reward, terminated, truncated, mask)
py::tuple to_tuple(const Outcome& outcome, int n_actions) {
  const std::span obs = outcome.obs.values;
  const py::object mask =
      outcome.mask ? py::object(py::array(py::dtype::of<int8_t>(), n_actions, outcome.mask))
                   : py::none();
  return py::make_tuple(py::array_t<double>(obs.size(), obs.data()), outcome.reward,
                        outcome.terminated, outcome.truncated, mask);
}

}  // namespace

void bind_envs(py::module_& module) {
  py::classh<NativeEnvironment>(module, "Dynamics");

  py::classh<NativeObject> native(module, "NativeEnv");
  native
      .def(py::init([](NativePtr env, int64_t time_limit, int64_t first_action) {
        env->set_time_limit(time_limit);
        return NativeObject{std::move(env), first_action};
      }))
      .def("seed",
           [](NativeObject& self, const Random::Words& generator) {
             const Claim claim(self.busy);
             self.env->seed(Random(generator));
           })
      .def("reset",
           [](NativeObject& self) {
             const Claim claim(self.busy);
             return to_tuple(self.env->reset(), self.env->n_actions());
           })
      .def("step",
           [](NativeObject& self, py::handle action) {
             const Claim claim(self.busy);
             const int index =
                 ActionRange{self.first_action, self.env->n_actions()}.read(action, "action");
             require(self.env->in_episode(), "step() needs an open episode; call reset() first");
             return to_tuple(self.env->step(index), self.env->n_actions());
           })
      .def_property(
          "state",
          [](NativeObject& self) {
            const Claim claim(self.busy);
            return py::array_t<double>(self.env->state().size(), self.env->state().data());
          },
          [](NativeObject& self, py::handle state) {
            const Claim claim(self.busy);
            self.env->set_state(to_vector(Array<double>(read_real_array(state, "state"))));
          });
  def_state(native);

  module.attr("DRAW_UNIFORM") = reinterpret_cast<uintptr_t>(&draw_uniform);
  module.def(
      "compiled_env", [](uintptr_t reset, uintptr_t step, int64_t state_size, int64_t obs_size,
                         int64_t n_actions, int64_t first_action, bool single_precision) {
        return compiled_env(reinterpret_cast<ResetFunction>(reset),
                            reinterpret_cast<StepFunction>(step),
                            {state_size, obs_size, n_actions, first_action, single_precision});
      });
  module.def("mountain_car", &mountain_car);
  module.def("cart_pole", &cart_pole);
  module.def("acrobot", &acrobot);
  module.def("noisy_pendulum", &noisy_pendulum);
  module.def(
      "finite_mdp", [](int n_actions, const Array<double>& start, const Array<int64_t>& first,
                       const Array<int64_t>& next_state, const Array<double>& probability,
                       const Array<double>& reward, const Array<uint8_t>& terminated,
                       const Array<double>& observations, const Array<uint8_t>& masks) {
        return finite_mdp({n_actions, to_vector(start), to_vector(first), to_vector(next_state),
                           to_vector(probability), to_vector(reward), to_vector(terminated),
                           to_vector(observations), to_vector(masks)});
      });
}

}  // namespace fastvfa::bindings
