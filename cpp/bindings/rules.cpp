// The learning rules.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "fastvfa/rules/returns.hpp"
#include "fastvfa/rules/rules.hpp"
#include "objects.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

namespace {

// Calls `read(rule, out)` for an array that is laid out as the weights are.
template <class Interface, class Read>
py::array_t<double> like_weights(LearnerObject& self, Read read) {
  const BusyGuard guard(self.busy);
  std::vector<double> out(self.learner.rule().n_weights());
  read(self.rule_as<Interface>(), out);
  return to_array(std::move(out));
}

template <class T>
py::array returns_as(const py::array& reward, const py::array& next_value, py::handle terminated,
                     py::handle truncated, double gamma, double lam) {
  const std::vector shape(reward.shape(), reward.shape() + reward.ndim());
  require(shape.size() == 1 || shape.size() == 2, "reward has shape ", shape_text(shape),
          "; expected (T,) or (T, envs)");
  require_shape(next_value, shape, "next_value");
  const Array<T> rewards(reward), next_values(next_value);
  py::object owners[2];
  const Rollout<T> rollout{static_cast<size_t>(shape[0]),
                           shape.size() > 1 ? static_cast<size_t>(shape[1]) : 1,
                           rewards.data(),
                           next_values.data(),
                           read_row_flags(terminated, shape, "terminated", owners[0]),
                           read_row_flags(truncated, shape, "truncated", owners[1])};
  py::array out = empty_array(py::dtype::of<T>(), shape);
  T* data = static_cast<T*>(out.mutable_data());
  run_released([&](InterruptCheck&) { lambda_returns(rollout, gamma, lam, data); });
  return out;
}

py::array returns_of(py::handle reward, py::handle next_value, py::handle terminated,
                     py::handle truncated, py::handle gamma, py::handle lam) {
  const py::array rewards = read_real_array(reward, "reward"),
                  values = read_real_array(next_value, "next_value");
  const auto single = [](const py::array& array) {
    return array.dtype().num() == py::dtype::num_of<float>();
  };
  const auto compute = single(rewards) && single(values) ? returns_as<float> : returns_as<double>;
  return compute(rewards, values, terminated, truncated, read_number(gamma, "gamma"),
                 read_number(lam, "lam"));
}

}  // namespace

void bind_rules(py::module_& module) {
  py::native_enum<Trace>(module, "Trace", "enum.Enum")
      .value("accumulating", Trace::accumulating)
      .value("replacing", Trace::replacing)
      .value("dutch", Trace::dutch)
      .finalize();
  py::native_enum<Target>(module, "Target", "enum.Enum")
      .value("sampled", Target::sampled)
      .value("expected", Target::expected)
      .value("greatest", Target::greatest)
      .finalize();
  py::native_enum<StepSize::Kind>(module, "StepKind", "enum.Enum")
      .value("absolute", StepSize::Kind::absolute)
      .value("relative", StepSize::Kind::relative)
      .value("per_visit", StepSize::Kind::per_visit)
      .finalize();
  py::class_<StepSize>(module, "StepSize").def(py::init<Schedule, StepSize::Kind>());

  py::class_<TdOptions>(module, "TdOptions").def(py::init<StepSize, double, Trace, Target>());

  using Map = const FeaturesObject&;
  using Options = const TdOptions&;
  module.def("td_estimator", [](Map features, int64_t n_actions, Options options) {
    return td_estimator(features.map, n_actions, options);
  });
  module.def("many_td", [](Map features, Options options, const std::vector<double>& gammas) {
    return many_td(features.map, options, gammas);
  });
  module.def("forward_view",
             [](Map features, int64_t n_actions, Options options, std::optional<int64_t> n) {
               return forward_view(features.map, n_actions, options, n.value_or(kWholeEpisode));
             });
  module.def("gradient_td", [](Map features, int64_t n_actions, Options options, bool gtd2,
                               std::optional<Schedule> beta, double regularization) {
    const auto kind = gtd2 ? GradientOptions::Kind::gtd2 : GradientOptions::Kind::tdc;
    return gradient_td(features.map, n_actions, options, {kind, beta, regularization});
  });
  module.def("emphatic_td",
             [](Map features, Options options) { return emphatic_td(features.map, options); });
  module.def("accelerated_td", [](Map features, Options options, int64_t rank) {
    return accelerated_td(features.map, options, rank);
  });
  module.def("pgq", [](Map features, int64_t n_actions, Options options, double eta,
                       int64_t batch_size, int64_t buffer_size, const Random::Words& generator) {
    return pgq(features.map, n_actions, options, {eta, batch_size, buffer_size}, Random(generator));
  });
  py::class_<SwiftOptions>(module, "SwiftOptions")
      .def(py::init<std::optional<double>, double, std::optional<double>, double, double, double,
                    double>(),
           "alpha"_a, "lam"_a, "meta_step"_a, "bound"_a, "decay"_a, "cutoff"_a, "min_alpha"_a);
  module.def("swift_td", [](Map features, int64_t n_actions, const SwiftOptions& options) {
    return swift_td(features.map, n_actions, options);
  });
  module.def("branch_features", [](Map features, const std::vector<int64_t>& sizes) {
    return FeaturesObject(branch_features(*features.map, Branches(sizes)));
  });
  module.def("branched", [](Map features, const std::vector<int64_t>& sizes, RulePtr inner) {
    return branched(features.map, Branches(sizes), std::move(inner));
  });
  module.def("lambda_returns", &returns_of);

  module.def("step_sizes", [](LearnerObject& self) {
    return like_weights<PerWeightStepSizes>(
        self, [](auto& rule, auto& out) { rule.get_step_sizes(out); });
  });
  module.def("get_secondary", [](LearnerObject& self) {
    return like_weights<SecondaryWeights>(self,
                                          [](auto& rule, auto& out) { rule.get_secondary(out); });
  });
  module.def("set_secondary",
             [](LearnerObject& self, py::handle value, const std::vector<py::ssize_t>& shape) {
               const BusyGuard guard(self.busy);
               const Array<double> weights(read_real_array(value, "secondary_weights"));
               require_shape(weights, shape, "secondary_weights");
               const std::span given(weights.data(), weights.size());
               self.learner.check_weights(given);
               self.rule_as<SecondaryWeights>().set_secondary(given);
             });
  module.def("set_alpha", [](LearnerObject& self, const StepSize& alpha) {
    const BusyGuard guard(self.busy);
    self.rule_as<SteppedLearning>().set_alpha(alpha);
  });
}

}  // namespace fastvfa::bindings
