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

// Steps each environment, or resets it if its episode has ended or `resets` is set. Returns a
// column for each part of the outcomes, as `to_tuple` has them.
py::tuple step_all(NativeObject& self, py::handle given, bool resets) {
  const BusyGuard guard(self.busy);
  const py::ssize_t size = self.list.size(), width = self.envs[0]->obs_size();
  const ActionRange range{self.first_action, self.list.n_actions()};
  const Array<int64_t> numbers = read_integers(given, "actions");
  require_shape(numbers, {size}, "actions");
  std::vector<int> actions(size, kNoAction);
  for (py::ssize_t env = 0; env < size; ++env) {
    if (!resets && self.envs[env]->in_episode()) {
      actions[env] = range.index(numbers.at(env), "an action");
    }
  }
  self.list.step(actions);
  py::array_t<double> obs({size, width}), reward(size);
  py::array_t<bool> terminated(size), truncated(size);
  py::array_t<int8_t> masks(
      {size, py::ssize_t{self.list.events()[0].outcome->mask ? range.count : 0}});
  for (const Event& event : self.list.events()) {
    const int env = event.env;
    const Outcome* outcome = event.outcome;
    std::ranges::copy(outcome->obs.values, obs.mutable_data(env));
    reward.mutable_at(env) = outcome->reward;
    terminated.mutable_at(env) = outcome->terminated;
    truncated.mutable_at(env) = outcome->truncated;
    if (masks.size() > 0 && outcome->mask)
      std::copy_n(outcome->mask, range.count, masks.mutable_data(env));
  }
  return py::make_tuple(obs, reward, terminated, truncated, masks);
}

}  // namespace

void bind_envs(py::module_& module) {
  py::classh<NativeEnvironment>(module, "Dynamics");

  py::classh<NativeObject> native(module, "NativeEnv");
  native
      .def(py::init([](NativePtr env, int64_t time_limit, int64_t first_action) {
        env->set_time_limit(time_limit);
        return NativeObject({std::move(env)}, first_action);
      }))
      .def_static("together",
                  [](const std::vector<NativeObject*>& parts) {
                    std::vector<NativePtr> envs;
                    for (const NativeObject* part : parts) {
                      const NativePtr &env = part->envs[0], &first = parts[0]->envs[0];
                      require(env->obs_size() == first->obs_size() &&
                                  env->n_actions() == first->n_actions(),
                              "the environments differ in their spaces");
                      envs.push_back(env);
                    }
                    return NativeObject(std::move(envs), parts.at(0)->first_action);
                  })
      .def("step_all", &step_all)
      .def("seed",
           [](NativeObject& self, const Random::Words& generator) {
             const BusyGuard guard(self.busy);
             self.envs[0]->seed(Random(generator));
           })
      .def("reset",
           [](NativeObject& self) {
             const BusyGuard guard(self.busy);
             return to_tuple(self.envs[0]->reset(), self.envs[0]->n_actions());
           })
      .def("step",
           [](NativeObject& self, py::handle action) {
             const BusyGuard guard(self.busy);
             const int index =
                 ActionRange{self.first_action, self.envs[0]->n_actions()}.read(action, "action");
             require(self.envs[0]->in_episode(),
                     "step() needs an open episode; call reset() first");
             return to_tuple(self.envs[0]->step(index), self.envs[0]->n_actions());
           })
      .def_property(
          "state",
          [](NativeObject& self) {
            const BusyGuard guard(self.busy);
            return py::array_t<double>(self.envs[0]->state().size(), self.envs[0]->state().data());
          },
          [](NativeObject& self, py::handle state) {
            const BusyGuard guard(self.busy);
            self.envs[0]->set_state(to_vector(Array<double>(read_real_array(state, "state"))));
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
