// The methods of predictors and agents.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "fast_method.hpp"
#include "fastvfa/policy.hpp"
#include "objects.hpp"
#include "state.hpp"
#include "transitions.hpp"

namespace fastvfa::bindings {
namespace {

Outcome read_outcome(LearnerObject& self, py::handle next_obs, py::handle reward,
                     py::handle terminated, py::handle truncated) {
  const bool many = self.learner.estimator().n_outputs() > 0 && !is_real_scalar(reward);
  Outcome outcome{.reward = many ? 0 : read_number(reward, "reward"),
                  .terminated = read_flag(terminated, "terminated"),
                  .truncated = read_flag(truncated, "truncated")};
  if (many) outcome.rewards = self.rewards_reader.read(reward, "reward").values.data();
  if (!outcome.terminated || !next_obs.is_none()) {
    outcome.obs = self.next_reader.read(self.in_order(next_obs), "next_obs");
  }
  return outcome;
}

py::object to_row(std::span<const double> values) {
  py::array out = empty_array(py::dtype::of<double>(), std::array{std::ssize(values)});
  std::ranges::copy(values, static_cast<double*>(out.mutable_data()));
  return out;
}

// A number, or a row of them if the predictor has outputs.
py::object prediction(LearnerObject& self, std::span<const double> values) {
  return self.learner.estimator().n_outputs() > 0 ? to_row(values) : py::float_(values[0]);
}

py::object error_or_none(double error) {
  return std::isnan(error) ? py::object(py::none()) : py::float_(error);
}

template <bool kPerAction>
py::object values(LearnerObject& self, const Arguments& arguments) {
  Learner& learner = self.learner;
  self.settle();
  const auto one = [&](const Observation& obs) -> py::object {
    const std::span<const double> row = learner.values(obs);
    return kPerAction ? to_row(row) : prediction(self, row);
  };
  const py::object value = self.in_order(arguments[0]);
  if (const auto obs = self.reader.read_quickly(value)) return one(*obs);
  const Batch batch = read_batch(value, learner.input(), "obs");
  if (ObservationBuffer buffer; batch.single) return one(batch.rows.row(0, buffer));

  const size_t rows = batch.rows.rows, width = learner.estimator().n_values();
  require_memory(8.0 * rows * width, "the result", "pass fewer rows at a time");
  py::array_t<double> out(kPerAction || learner.estimator().n_outputs() > 0
                              ? std::vector{rows, width}
                              : std::vector{rows});
  run_released([&, data = out.mutable_data()](Pacer& pacer) {
    learner.estimator().values_of_rows(batch.rows, {0, rows}, data, pacer);
  });
  return out;
}

py::object predictor_begin(LearnerObject& self, const Arguments& arguments) {
  self.learner.begin(self.reader.read(self.in_order(arguments[0]), "obs"), nullptr);
  return prediction(self, self.learner.current_values());
}

py::object predictor_step(LearnerObject& self, const Arguments& arguments) {
  const auto& [next_obs, reward, terminated, truncated] = first<4>(arguments);
  const Outcome outcome = read_outcome(self, next_obs, reward, terminated, truncated);
  Learner& learner = self.learner;
  const bool predicts_end = outcome.terminated && !next_obs.is_none();
  if (predicts_end) learner.estimator().features()->check(outcome.obs);
  learner.step(outcome);
  if (!outcome.terminated) return prediction(self, learner.current_values());
  if (predicts_end) return prediction(self, learner.values(outcome.obs));
  return prediction(self, std::vector<double>(learner.estimator().n_values()));
}

py::object predictor_update(LearnerObject& self, const Arguments& arguments) {
  const auto& [obs, reward, next_obs, terminated, truncated, rho, discount] = first<7>(arguments);
  Row row{.obs = self.reader.read(self.in_order(obs), "obs"),
          .outcome = read_outcome(self, next_obs, reward, terminated, truncated)};
  if (rho) row.rho = read_number(rho, "rho");
  if (is_given(discount)) row.discount = read_number(discount, "discount");
  const double error = self.learner.update(row, self.source);
  const std::span errors = self.learner.estimator().errors();
  return errors.empty() ? error_or_none(error) : to_row(errors);
}

py::object agent_begin(LearnerObject& self, const Arguments& arguments) {
  py::object owner;
  const Observation obs = self.reader.read(self.in_order(arguments[0]), "obs");
  const Mask mask = read_mask(arguments[1], self.actions.count, "mask", owner);
  self.settle_log();
  return self.actions.write(self.learner.begin(obs, mask));
}

py::object agent_step(LearnerObject& self, const Arguments& arguments) {
  const auto& [next_obs, reward, terminated, truncated, mask] = first<5>(arguments);
  py::object owner;
  Outcome outcome = read_outcome(self, next_obs, reward, terminated, truncated);
  outcome.mask = read_mask(mask, self.actions.count, "mask", owner);
  return self.actions.write(self.learner.step(outcome));
}

py::object agent_update(LearnerObject& self, const Arguments& arguments) {
  const auto& [obs, action, reward, next_obs, terminated, truncated, next_action, next_mask,
               discount] = first<9>(arguments);
  py::object owner;
  Row row{.obs = self.reader.read(self.in_order(obs), "obs"),
          .action = self.actions.read(action, "action"),
          .outcome = read_outcome(self, next_obs, reward, terminated, truncated)};
  if (is_given(next_action)) row.next_action = self.actions.read(next_action, "next_action");
  if (is_given(discount)) row.discount = read_number(discount, "discount");
  row.outcome.mask = read_mask(next_mask, self.actions.count, "next_mask", owner);
  return error_or_none(self.learner.update(row, self.source));
}

py::object agent_act(LearnerObject& self, const Arguments& arguments) {
  const auto& [given, greedy, mask] = first<3>(arguments);
  const py::object value = self.in_order(given);
  Learner& learner = self.learner;
  const int width = self.actions.count;
  const bool is_greedy = read_flag(greedy, "greedy");
  const bool explores = self.source == Source::own && !is_greedy;
  explores ? self.settle_log() : self.settle();
  const auto one = [&](const Observation& obs) {
    py::object owner;
    const Mask legal = read_mask(arguments[2], width, "mask", owner);
    return self.actions.write(explores ? learner.explore(obs, legal)
                                       : learner.act(obs, legal, is_greedy, learner.random()));
  };
  if (const auto obs = self.reader.read_quickly(value)) return one(*obs);
  const Batch batch = read_batch(value, learner.input(), "obs");
  if (ObservationBuffer buffer; batch.single) return one(batch.rows.row(0, buffer));

  const auto rows = static_cast<py::ssize_t>(batch.rows.rows);
  const Array<bool> flags = is_given(mask) ? read_flags(mask, "mask") : Array<bool>();
  const bool per_row = flags.ndim() > 1;
  if (is_given(mask)) {
    require_shape(flags,
                  per_row ? std::vector<py::ssize_t>{rows, width} : std::vector<py::ssize_t>{width},
                  "mask");
  }
  const Mask masks = is_given(mask) ? as_bytes(flags) : nullptr;
  py::array_t<int64_t> out(rows);
  const std::span actions(out.mutable_data(), rows);
  run_released([&](Pacer& pacer) {
    learner.act(batch.rows, masks, per_row ? width : 0, is_greedy, learner.random(), actions.data(),
                pacer);
  });
  for (int64_t& action : actions) action += self.actions.first;
  return out;
}

// The policy's choice in each row of values that a subclass's `q_values` gave.
py::array_t<int64_t> choose(LearnerObject& self, const Array<double>& values,
                            const Array<bool>& masks, bool greedy) {
  const Claim claim(self.busy);
  Learner& learner = self.learner;
  const py::ssize_t width = self.actions.count, rows = values.size() / width;
  require_shape(values, {rows, width}, "the result of q_values");
  require_shape(masks, {rows, width}, "mask");
  greedy |= self.source != Source::own && learner.acts_greedily();
  std::vector<int64_t> actions;
  for (py::ssize_t first = 0; first < values.size(); first += width) {
    std::vector row(values.data() + first, values.data() + first + width);
    const Mask mask = as_bytes(masks) + first;
    check_mask(mask, self.actions.count);
    actions.push_back(self.actions.first + learner.choose_by(row, mask, greedy, learner.random()));
  }
  return to_array(std::move(actions));
}

// Calls `use(transitions, pacer)` without the GIL.
template <class Use>
void with_transitions(LearnerObject& self, py::handle data, bool with_actions, Use use) {
  const Claim claim(self.busy);
  const TransitionsReader rows(data, self.learner.input(), with_actions ? &self.actions : nullptr,
                               self.learner.estimator().n_outputs());
  run_released([&](Pacer& pacer) { use(rows.view(), pacer); });
}

void fit(LearnerObject& self, py::handle data, bool with_actions, bool from_scratch,
         Source source) {
  with_transitions(self, data, with_actions, [&](const Transitions& rows, Pacer& pacer) {
    from_scratch ? self.learner.fit(rows, pacer) : self.learner.partial_fit(rows, pacer, source);
  });
}

void start_log(LearnerObject& self, py::handle data, bool with_actions, bool from_scratch) {
  with_transitions(self, data, with_actions, [&](const Transitions& rows, Pacer& pacer) {
    self.learner.start_log(rows, from_scratch, pacer);
    if (from_scratch) self.learner.end_episode();
  });
}

py::array_t<double> get_weights(LearnerObject& self) {
  const Claim claim(self.busy);
  py::array_t<double> out(self.learner.estimator().n_weights());
  const std::span weights(out.mutable_data(), out.size());
  self.settle();
  self.learner.estimator().get_weights(weights);
  return out;
}

void set_weights(LearnerObject& self, py::handle value, const std::vector<py::ssize_t>& shape) {
  const Claim claim(self.busy);
  const Array<double> weights(read_real_array(value, "weights"));
  require_shape(weights, shape, "weights");
  self.learner.set_weights({weights.data(), static_cast<size_t>(weights.size())});
}

}  // namespace

void bind_learner(py::module_& module) {
  auto& divergence =
      py::register_exception<DivergenceError>(module, "DivergenceError", PyExc_ArithmeticError);
  divergence.attr("__module__") = "fastvfa";
  divergence.doc() = "Learning blew up. The weights are still finite.";

  py::class_<Schedule>(module, "Schedule")
      .def(py::init([](double start, double end, double steps, bool harmonic) {
        return Schedule{start, end, steps,
                        harmonic ? Schedule::Shape::harmonic : Schedule::Shape::linear};
      }))
      .def("at", &Schedule::at);

  py::native_enum<Source>(module, "Source", "enum.Enum")
      .value("own", Source::own)
      .value("given", Source::given)
      .value("log", Source::log)
      .finalize();
  py::native_enum<Greedy>(module, "Greedy", "enum.Enum")
      .value("never", Greedy::never)
      .value("after_logs_only", Greedy::after_logs_only)
      .value("always", Greedy::always)
      .finalize();
  py::classh<Estimator>(module, "Estimator");

  py::classh<LearnerObject> learner(module, "Learner");
  learner.def(py::init<std::shared_ptr<Estimator>, double, const Random::Words&>())
      .def_property_readonly(
          "steps", [](const LearnerObject& self) { return self.learner.steps(); },
          "How many transitions it has learned from.")
      .def_readwrite("_columns", &LearnerObject::columns)
      .def_readwrite("_detours", &LearnerObject::detours)
      .def_readwrite("_source", &LearnerObject::source)
      .def("_fit", &fit)
      .def("_start_log", &start_log)
      .def("_choose", &choose)
      .def("_end_episode",
           [](LearnerObject& self) {
             const Claim claim(self.busy);
             self.learner.end_episode();
           })
      .def("_exchange_generator",
           [](LearnerObject& self, const Random::Words& generator) {
             const Claim claim(self.busy);
             return std::exchange(self.learner.random().words(), generator);
           })
      .def("_settle",
           [](LearnerObject& self) {
             const Claim claim(self.busy);
             self.settle();
           })
      .def_property_readonly(
          "_n_weights", [](LearnerObject& self) { return self.learner.estimator().n_weights(); })
      .def("_get_weights", &get_weights)
      .def("_set_weights", &set_weights)
      .def("_set_epsilon",
           [](LearnerObject& self, const Schedule& epsilon, Greedy greedy) {
             const Claim claim(self.busy);
             self.learner.set_epsilon(epsilon, greedy);
           })
      .def("_set_action_start",
           [](LearnerObject& self, int64_t start) {
             const Claim claim(self.busy);
             require_between(start, -1e15, 1e15, "action_start");
             self.actions.first = start;
           })
      .def("_draw_seed", [](LearnerObject& self) {
        const Claim claim(self.busy);
        return self.learner.random().bits() >> 33;
      });
  def_state(learner);

  def_fast<values<false>>(learner, "_predict",
                          "predict($self, obs)\n--\n\n"
                          "The value of one observation, or of each in a batch. Does not learn.");
  def_fast<predictor_begin>(learner, "_predictor_begin",
                            "begin($self, obs)\n--\n\n"
                            "Start an episode, and return the prediction for `obs`.");
  def_fast<predictor_step>(
      learner, "_predictor_step",
      "step($self, next_obs, reward, terminated=False, truncated=False)\n--\n\n"
      "Learn from the next transition of the episode, then return the prediction for `next_obs`.");
  def_fast<predictor_update>(
      learner, "_predictor_update",
      "update($self, obs, reward, next_obs, terminated=False, truncated=False, *, rho=1, "
      "discount=None)\n--\n\n"
      "Learn from one transition, and return its TD error if the method has one.\n\n"
      "`rho` is an importance ratio; `discount` replaces `gamma` for this row.");

  def_fast<values<true>>(learner, "_q_values",
                         "q_values($self, obs)\n--\n\n"
                         "The value of each action, or a row of them for each of a batch.");
  def_fast<agent_act>(learner, "_act",
                      "act($self, obs, *, greedy=False, mask=None)\n--\n\n"
                      "Choose an action, or one for each of a batch. Does not learn.");
  def_fast<agent_begin>(learner, "_agent_begin",
                        "begin($self, obs, mask=None)\n--\n\n"
                        "Start an episode, and return the action to take.");
  def_fast<agent_step>(
      learner, "_agent_step",
      "step($self, next_obs, reward, terminated=False, truncated=False, mask=None)\n--\n\n"
      "Learn from the last action's outcome, and return the next action, or None at the end.");
  def_fast<agent_update>(
      learner, "_agent_update",
      "update($self, obs, action, reward, next_obs, terminated=False, truncated=False, *, "
      "next_action=None, next_mask=None, discount=None)\n--\n\n"
      "Learn from a transition that something else chose, and return its TD error if the method "
      "has one.");
}

}  // namespace fastvfa::bindings
