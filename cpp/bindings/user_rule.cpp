// A rule of the user's own: calling its update, and the weights that a Python update is given.
#include "fastvfa/rules/user_rule.hpp"

#include <pybind11/stl.h>

#include "fast_method.hpp"
#include "objects.hpp"

namespace fastvfa::bindings {
namespace {

// Calls `update(fields of the transition)`, which may change the list of its memory.
double update_in_python(const py::object& update, UserTransition& t) {
  const py::gil_scoped_acquire gil;
  const py::list memory(std::size(t.memory));
  for (size_t at = 0; at < std::size(t.memory); ++at) memory[at] = t.memory[at];
  const py::object error =
      update(py::make_tuple(t.x, t.next_x, t.reward, t.discount, t.next_value, t.rho, t.alpha,
                            t.lam, t.trace_decay, t.action, t.next_action, t.n_actions, t.step,
                            t.starts != 0, t.terminated != 0, t.was_greedy != 0, memory));
  require(memory.size() == std::size(t.memory), "t.memory must keep its ", std::size(t.memory),
          " numbers, but has ", memory.size());
  for (size_t at = 0; at < std::size(t.memory); ++at) {
    t.memory[at] = read_number(py::object(memory[at]), "each entry of t.memory");
  }
  return read_number(error, "the TD error that update returns");
}

// `owner` keeps alive whatever `update` points into.
UserFunctions with_reset(std::function<double(UserTransition&)> update, py::object reset,
                         py::object owner) {
  return {std::move(update), [reset, owner] {
            const py::gil_scoped_acquire gil;
            reset();
          }};
}

struct WeightsObject {
  UserWeights& get() const { return weights_in_use(set); }

  WeightSet set;
};

template <double (UserWeights::*Method)(int64_t)>
py::object reading_weights(WeightsObject& self, const Arguments& arguments) {
  const int64_t number = read_integer(arguments[0], "the argument");
  return py::float_((self.get().*Method)(number));
}

template <void (UserWeights::*Method)(double)>
py::object on_whole_trace(WeightsObject& self, const Arguments& arguments) {
  const double amount = read_number(arguments[0], "the argument");
  (self.get().*Method)(amount);
  return py::none();
}

template <void (UserWeights::*Method)(int64_t, double)>
py::object along_features(WeightsObject& self, const Arguments& arguments) {
  const int64_t x = read_integer(arguments[0], "x");
  const double amount = arguments[1] ? read_number(arguments[1], "amount") : 1;
  (self.get().*Method)(x, amount);
  return py::none();
}

py::object with_action(WeightsObject& self, const Arguments& arguments) {
  const int64_t x = read_integer(arguments[0], "x"), action = read_integer(arguments[1], "action");
  return py::int_(self.get().with_action(x, action));
}

py::object active_features(WeightsObject& self, const Arguments& arguments) {
  const int64_t name = read_integer(arguments[0], "x");
  const FeatureVector x = self.get().features(name);
  std::vector<int32_t> indices(x.count);
  std::vector<double> values(x.count);
  for (int at = 0; at < x.count; ++at) {
    indices[at] = x.index(at);
    values[at] = x.value(at);
  }
  return py::make_tuple(to_array(std::move(indices)), to_array(std::move(values)));
}

}  // namespace

void bind_user_rule(py::module_& module) {
  py::class_<UserFunctions>(module, "UserFunctions");
  module.def("python_functions", [](py::object update, py::object reset) {
    return with_reset([update](UserTransition& t) { return update_in_python(update, t); }, reset,
                      py::none());
  });
  module.def("compiled_functions",
             [](uintptr_t address, py::object code, Array<double> state, py::object reset) {
               const auto function = reinterpret_cast<UpdateFunction>(address);
               return with_reset(compiled_update(function, state.mutable_data()), reset,
                                 py::make_tuple(code, state));
             });
  module.def("user_rule", [](const FeaturesObject& features, int64_t n_actions,
                             const TdOptions& options, const UserFunctions& functions) {
    return user_rule(features.map, n_actions, options, functions);
  });
  module.def("set_functions", [](LearnerObject& self, const UserFunctions& functions) {
    const BusyGuard guard(self.busy);
    self.rule_as<UserLearning>().set_functions(functions);
  });
  module.attr("RULE_CALLS") = user_rule_calls();

  py::classh<WeightsObject> weights(module, "Weights");
  weights.def(py::init([](bool is_secondary) {
    return WeightsObject{is_secondary ? WeightSet::secondary : WeightSet::main};
  }));
  using W = UserWeights;
  def_fast<reading_weights<&W::value>>(weights, "value", "value($self, x)");
  def_fast<reading_weights<&W::trace_dot>>(weights, "trace_dot", "trace_dot($self, x)");
  def_fast<reading_weights<&W::squared_norm>>(weights, "squared_norm", "squared_norm($self, x)");
  def_fast<reading_weights<&W::next_probability>>(weights, "next_probability",
                                                  "next_probability($self, action)");
  def_fast<on_whole_trace<&W::decay>>(weights, "decay", "decay($self, factor)");
  def_fast<on_whole_trace<&W::step>>(weights, "step", "step($self, amount)");
  def_fast<along_features<&W::add_trace>>(weights, "add_trace", "add_trace($self, x, amount=1)");
  def_fast<along_features<&W::replace_trace>>(weights, "replace_trace",
                                              "replace_trace($self, x, amount=1)");
  def_fast<along_features<&W::add>>(weights, "add", "add($self, x, amount)");
  def_fast<with_action>(weights, "with_action", "with_action($self, x, action)");
  def_fast<active_features>(weights, "features", "features($self, x)");
}

}  // namespace fastvfa::bindings
