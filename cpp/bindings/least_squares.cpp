// The least-squares rules, and the queries that only they support.
#include "fastvfa/least_squares/least_squares.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "fastvfa/features/encoder.hpp"
#include "fastvfa/least_squares/traced_drops.hpp"
#include "objects.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {
namespace {

// Calls `visit(row, features)` for each observation.
template <class Visit>
void for_each_encoded(LearnerObject& self, const Batch& batch, Visit visit) {
  const auto each = [&](size_t first, const FeatureRows& block) {
    for (size_t at = 0; at < block.count; ++at) visit(first + at, block.row(at));
  };
  const Features& map = *self.learner.rule().features();
  run_released([&](InterruptCheck& interrupts) {
    for_each_block(map, batch.rows, {0, batch.rows.rows}, {}, interrupts, each);
  });
}

py::array_t<double> lack_of_support(LearnerObject& self, py::handle obs) {
  const BusyGuard guard(self.busy);
  const Batch batch = self.reader.read_any(obs, "obs", false);
  self.settle();
  const size_t width = self.actions.count;
  require_memory(8.0 * batch.rows.rows * width, "the result", "pass fewer rows at a time");
  py::array_t<double> out(batch.single ? std::vector{width} : std::vector{batch.rows.rows, width});
  for_each_encoded(self, batch, [&, data = out.mutable_data()](size_t row, const FeatureVector& x) {
    self.rule_as<SolveReport>().lack_of_support(x, data + row * width);
  });
  return out;
}

// The action values of each observation, rounded exactly as for a single observation. With masks,
// they are the rule's preferences among the legal actions.
py::array_t<double> values_one_by_one(LearnerObject& self, py::handle obs,
                                      const std::optional<Array<bool>>& masks) {
  const BusyGuard guard(self.busy);
  const Batch batch = self.reader.read_slowly(obs, "obs", true);
  const std::vector<py::ssize_t> shape{static_cast<py::ssize_t>(batch.rows.rows),
                                       self.actions.count};
  if (masks) require_shape(*masks, shape, "mask");
  self.settle();
  py::array_t<double> out(shape);
  for_each_encoded(self, batch, [&, data = out.mutable_data()](size_t row, const FeatureVector& x) {
    if (!masks) return self.learner.rule().values(x, data + row * shape[1]);
    const DecisionState state{x, as_bytes(*masks) + row * shape[1]};
    self.rule_as<Preferences>().preferences({&state, 1}, false, data + row * shape[1]);
  });
  return out;
}

template <class T>
py::array_t<T> drops_of(const py::array_t<T, py::array::c_style>& features,
                        const Array<int64_t>& state, const Array<int64_t>& next_state,
                        const Array<double>& ratio, const Array<double>& discount,
                        const Array<double>& decay) {
  require(features.ndim() == 2, "features must be a matrix");
  const auto column = [&](const auto& array) {
    require_shape(array, {state.size()}, "each column");
    return std::span(array.data(), array.size());
  };
  const TracedRows rows{column(state), column(next_state), column(ratio), column(discount),
                        column(decay)};
  for (const auto& states : {rows.state, rows.next_state}) {
    for (const int64_t at : states) require(0 <= at && at < features.shape(0), "no state ", at);
  }
  py::array_t<T> out({state.size(), features.shape(1)});
  traced_drops(features.data(), features.shape(1), rows, out.mutable_data());
  return out;
}

}  // namespace

void bind_least_squares(py::module_& module) {
  py::native_enum<Solver>(module, "Solver", "enum.Enum")
      .value("auto", Solver::automatic)
      .value("direct", Solver::direct)
      .value("iterative", Solver::iterative)
      .finalize();
  py::class_<IterationOptions>(module, "IterationOptions")
      .def(py::init<Ridge, Solver, int64_t, double, bool>());

  module.def(
      "lstd",
      [](const FeaturesObject& features, int64_t n_actions, double lam, Ridge ridge, Solver solver,
         int64_t n_outputs, bool average_reward) {
        return lstd(features.map, n_actions, {lam, ridge, solver, n_outputs, average_reward});
      },
      "features"_a, "n_actions"_a, "lam"_a, "ridge"_a, "solver"_a, "n_outputs"_a = 0,
      "average_reward"_a = false);
  module.def("recursive_lstd",
             [](const FeaturesObject& features, double lam, Ridge ridge, bool average_reward) {
               return recursive_lstd(features.map, lam, ridge, average_reward);
             });
  module.def("lspi", [](const FeaturesObject& features, int64_t n_actions,
                        const IterationOptions& options) {
    return lspi(features.map, n_actions, options);
  });
  module.def("fitted_q", [](const FeaturesObject& features, int64_t n_actions,
                            const IterationOptions& options) {
    return fitted_q(features.map, n_actions, options);
  });
  module.def("replay_regression",
             [](const FeaturesObject& features, const IterationOptions& options,
                const Random::Words& generator) {
               return replay_regression(features.map, options, Random(generator));
             });

  module.def("merge", [](LearnerObject& self, LearnerObject& other) {
    require(&self != &other, "other is this same learner; expected another");
    const BusyGuard guard(self.busy), other_guard(other.busy);
    for (const LearnerObject* each : {&self, &other})
      each->learner.require_not_lost(Lost::learning);
    self.rule_as<Mergeable>().merge(other.learner.rule());
    self.learner.count_merged(other.learner.steps());
  });
  module.def("last_solve", [](LearnerObject& self) {
    const BusyGuard guard(self.busy);
    self.settle();
    const char* reasons[] = {"converged", "cycle", "max_iterations"};
    const Stop stop = self.rule_as<SolveReport>().stop();
    return py::make_tuple(reasons[static_cast<int>(stop.reason)], stop.iterations,
                          to_array(self.rule_as<SolveReport>().unsupported()));
  });
  module.def("solved_rates", [](LearnerObject& self) {
    const BusyGuard guard(self.busy);
    self.settle();
    return to_array(self.rule_as<SolvedRates>().solved_rates());
  });
  module.def("traced_drops", &drops_of<double>);
  module.def("traced_drops", &drops_of<float>);
  module.def("lack_of_support", &lack_of_support);
  module.def("values_one_by_one", &values_one_by_one);
}

}  // namespace fastvfa::bindings
