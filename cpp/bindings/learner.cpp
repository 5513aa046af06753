// The learner: its settings, weights and logs. The methods for each step are in stepping.cpp.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "objects.hpp"
#include "state.hpp"
#include "transitions.hpp"

namespace fastvfa::bindings {
namespace {

// Calls `use(transitions, interrupts)` without the GIL.
template <class Use>
void with_transitions(LearnerObject& self, py::handle data, bool with_actions, Use use) {
  const BusyGuard guard(self.busy);
  const TransitionsReader rows(data, self.learner.input(), with_actions ? &self.actions : nullptr,
                               self.learner.rule().n_outputs());
  self.naming_parts(
      [&] { run_released([&](InterruptCheck& interrupts) { use(rows.view(), interrupts); }); });
}

void fit(LearnerObject& self, py::handle data, bool with_actions, bool from_scratch,
         Source source) {
  with_transitions(self, data, with_actions,
                   [&](const Transitions& rows, InterruptCheck& interrupts) {
                     from_scratch ? self.learner.fit(rows, interrupts)
                                  : self.learner.partial_fit(rows, interrupts, source);
                   });
}

void start_log(LearnerObject& self, py::handle data, bool with_actions, bool from_scratch) {
  with_transitions(self, data, with_actions,
                   [&](const Transitions& rows, InterruptCheck& interrupts) {
                     self.learner.start_log(rows, from_scratch, interrupts);
                     if (from_scratch) self.learner.end_episode();
                   });
}

py::array_t<double> get_weights(LearnerObject& self) {
  const BusyGuard guard(self.busy);
  py::array_t<double> out(self.learner.rule().n_weights());
  const std::span weights(out.mutable_data(), out.size());
  self.settle();
  self.learner.get_weights(weights);
  return out;
}

void set_weights(LearnerObject& self, py::handle value, const std::vector<py::ssize_t>& shape) {
  const BusyGuard guard(self.busy);
  const Array<double> weights(read_real_array(value, "weights"));
  require_shape(weights, shape, "weights");
  self.learner.set_weights({weights.data(), static_cast<size_t>(weights.size())});
}

}  // namespace

void bind_stepping(py::classh<LearnerObject>& learner);

void bind_learner(py::module_& module) {
  auto& divergence =
      py::register_exception<DivergenceError>(module, "DivergenceError", PyExc_ArithmeticError);
  divergence.attr("__module__") = "fastvfa";
  divergence.doc() =
      "Learning has diverged. The weights are still finite, and the episode is closed.";

  // The ValueError carries the entry at fault, so that Python can compare it with a space.
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const ObservationError& error) {
      const py::object raised = py::handle(PyExc_ValueError)(error.what());
      raised.attr("_entry") = py::make_tuple(error.dimension, error.value);
      py::set_error(PyExc_ValueError, raised);
    }
  });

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
  using Greedy = Exploration::Greedy;
  py::native_enum<Greedy>(module, "Greedy", "enum.Enum")
      .value("never", Greedy::never)
      .value("after_logs_only", Greedy::after_logs_only)
      .value("always", Greedy::always)
      .finalize();
  py::class_<Exploration>(module, "Exploration")
      .def(py::init<Schedule, std::optional<Schedule>, Greedy, bool>())
      .def_readwrite("holds_actions", &Exploration::holds_actions)
      .def_readwrite("waits_for_rewards", &Exploration::waits_for_rewards);
  py::classh<Rule>(module, "Rule");

  py::classh<LearnerObject> learner(module, "Learner");
  learner.def(py::init<RulePtr, double, const Random::Words&>())
      .def_property_readonly(
          "steps", [](const LearnerObject& self) { return self.learner.steps() + self.waiting; },
          "How many transitions it has learned from.")
      .def_readwrite("_reorder", &LearnerObject::reorder)
      .def_property(
          "_obs_layout",
          [](const LearnerObject& self) { return write_layout(self.reader.layout()); },
          [](LearnerObject& self, py::handle layout) {
            const BusyGuard guard(self.busy);
            self.set_layout(read_layout(layout));
          })
      .def_readwrite("_detours", &LearnerObject::detours)
      .def_readwrite("_source", &LearnerObject::source)
      .def("_fit", &fit)
      .def("_start_log", &start_log)
      .def("_check_columns",
           [](LearnerObject& self, py::handle data) {
             with_transitions(self, data, true, [](const Transitions&, InterruptCheck&) {});
           })
      .def("_end_episode",
           [](LearnerObject& self) {
             const BusyGuard guard(self.busy);
             self.learner.end_episode();
           })
      .def("_exchange_generator",
           [](LearnerObject& self, const Random::Words& generator) {
             const BusyGuard guard(self.busy);
             return std::exchange(self.learner.random().words(), generator);
           })
      .def("_settle",
           [](LearnerObject& self) {
             const BusyGuard guard(self.busy);
             self.settle();
           })
      .def_property_readonly("_n_weights",
                             [](LearnerObject& self) { return self.learner.rule().n_weights(); })
      .def("_get_weights", &get_weights)
      .def("_set_weights", &set_weights)
      .def("_set_exploration",
           [](LearnerObject& self, const Exploration& exploration) {
             const BusyGuard guard(self.busy);
             self.learner.behavior().exploration = exploration;
           })
      .def("_set_action_start",
           [](LearnerObject& self, int64_t start) {
             const BusyGuard guard(self.busy);
             require_between(start, -1e15, 1e15, "action_start");
             self.actions.first = start;
           })
      .def("_set_action_grid",
           [](LearnerObject& self, py::object grid) {
             const BusyGuard guard(self.busy);
             self.actions.grid = std::move(grid);
           })
      .def("_configure_level",
           [](LearnerObject& self, double initial_value, bool average_reward, bool adapts,
              double pace, double lead, double lam) {
             const BusyGuard guard(self.busy);
             self.learner.configure_level(
                 {initial_value, average_reward, adapts, {pace, lead, lam}});
           })
      .def("_reward_rates",
           [](LearnerObject& self) {
             const BusyGuard guard(self.busy);
             self.settle();
             return to_array(self.learner.reward_rates());
           })
      .def("_draw_seed", [](LearnerObject& self) {
        const BusyGuard guard(self.busy);
        return self.learner.random().bits() >> 33;
      });
  def_state(learner);

  bind_stepping(learner);
}

}  // namespace fastvfa::bindings
