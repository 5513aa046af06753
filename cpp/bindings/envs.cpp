// The native environments.
#include <pybind11/stl.h>

#include <cmath>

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

bool is_continuous(const NativePtr& env) {
  return dynamic_cast<const ContinuousEnvironment*>(env.get()) != nullptr;
}

// Python's actions for continuous environments, one number for each.
class RealActions {
 public:
  RealActions(py::handle given, const std::vector<py::ssize_t>& shape, const char* name) {
    const py::array array = read_real_array(given, name);
    require_shape(array, shape, name);
    values_ = Array<double>(array);
    if (array.dtype().kind() == 'f' && array.itemsize() == 4) precision_ = Precision::float32;
  }

  void check(py::ssize_t index, const char* name) const {
    const double action = values_.data()[index];
    require(std::isfinite(action), name, " must be finite, got ", action);
    require_usable(action, name);  // a larger one would overflow its own cost
  }

  const Outcome& step(NativeEnvironment& env, py::ssize_t index) const {
    return static_cast<ContinuousEnvironment&>(env).step_real(values_.data()[index], precision_);
  }

 private:
  using Precision = ContinuousEnvironment::Precision;

  Array<double> values_;
  Precision precision_ = Precision::float64;
};

void require_open_episode(const NativeEnvironment& env) {
  require(env.in_episode(), "step() needs an open episode; call reset() first");
}

py::tuple step_one(NativeObject& self, py::handle given) {
  const BusyGuard guard(self.busy);
  NativeEnvironment& env = *self.envs[0];
  if (is_continuous(self.envs[0])) {
    const RealActions action(given, {1}, "action");
    action.check(0, "action");
    require_open_episode(env);
    return to_tuple(action.step(env, 0), 0);
  }
  const int index = ActionRange{self.first_action, env.n_actions()}.read(given, "action");
  require_open_episode(env);
  return to_tuple(env.step(index), env.n_actions());
}

// Checks every action before it takes any, so that a bad one changes nothing.
std::vector<Event> step_all_real(NativeObject& self, py::handle given) {
  const int size = self.list.size();
  const RealActions actions(given, {size, 1}, "actions");
  for (int env = 0; env < size; ++env) {
    if (self.envs[env]->in_episode()) actions.check(env, "an action");
  }
  std::vector<Event> events(size);
  for (int number = 0; number < size; ++number) {
    NativeEnvironment& env = *self.envs[number];
    const bool starts = !env.in_episode();
    events[number] = {number, starts, starts ? &env.reset() : &actions.step(env, number)};
  }
  return events;
}

std::span<const Event> step_all_numbered(NativeObject& self, py::handle given, bool resets) {
  const py::ssize_t size = self.list.size();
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
  return self.list.events();
}

// A column for each part of the outcomes, as `to_tuple` has them.
py::tuple to_columns(std::span<const Event> events, int n_actions) {
  const py::ssize_t size = events.size(), width = events[0].outcome->obs.values.size();
  py::array_t<double> obs({size, width}), reward(size);
  py::array_t<bool> terminated(size), truncated(size);
  py::array_t<int8_t> masks({size, py::ssize_t{events[0].outcome->mask ? n_actions : 0}});
  for (const Event& event : events) {
    const int env = event.env;
    const Outcome* outcome = event.outcome;
    std::ranges::copy(outcome->obs.values, obs.mutable_data(env));
    reward.mutable_at(env) = outcome->reward;
    terminated.mutable_at(env) = outcome->terminated;
    truncated.mutable_at(env) = outcome->truncated;
    if (masks.size() > 0 && outcome->mask)
      std::copy_n(outcome->mask, n_actions, masks.mutable_data(env));
  }
  return py::make_tuple(obs, reward, terminated, truncated, masks);
}

// Steps each environment, or resets it if its episode has ended or `resets` is set.
py::tuple step_all(NativeObject& self, py::handle given, bool resets) {
  const BusyGuard guard(self.busy);
  if (is_continuous(self.envs[0]) && !resets) return to_columns(step_all_real(self, given), 0);
  return to_columns(step_all_numbered(self, given, resets), self.list.n_actions());
}

void use_levels(NativeObject& self, const std::vector<double>& levels) {
  const BusyGuard guard(self.busy);
  require(is_continuous(self.envs[0]), "only an environment with a Box of actions takes levels");
  for (const NativePtr& env : self.envs)
    static_cast<ContinuousEnvironment&>(*env).use_levels(levels);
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
                                  is_continuous(env) == is_continuous(first) &&
                                  (is_continuous(env) || env->n_actions() == first->n_actions()),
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
      .def("step", &step_one)
      .def("use_levels", &use_levels)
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
  module.def("pendulum", &pendulum);
  module.def("mountain_car_continuous", &mountain_car_continuous);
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
