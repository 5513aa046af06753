// The methods of predictors and agents that are called once for each step. Their docstrings are in
// the Python classes.
#include "fast_method.hpp"
#include "objects.hpp"

namespace fastvfa::bindings {
namespace {

Outcome read_outcome(LearnerObject& self, py::handle next_obs, py::handle reward,
                     py::handle terminated, py::handle truncated) {
  const bool many = self.learner.rule().n_outputs() > 0 && !is_real_scalar(reward);
  Outcome outcome{.reward = many ? 0 : read_number(reward, "reward"),
                  .terminated = read_flag(terminated, "terminated"),
                  .truncated = read_flag(truncated, "truncated")};
  if (many) outcome.rewards = self.rewards_reader.read(reward, "reward").values.data();
  if (!outcome.terminated || !next_obs.is_none()) {
    outcome.obs = self.next_reader.read(self.in_order(next_obs), "next_obs");
  }
  return outcome;
}

// The mask that the caller gave, or else the one in a Dict observation. It lasts as long as this.
struct MaskArgument {
  MaskArgument(const LearnerObject& self, py::handle given, py::handle obs, const char* name)
      : source(self.actions.entry_mask(
            is_given(given) ? py::reinterpret_borrow<py::object>(given) : action_mask_in(obs),
            name)),
        mask(read_mask(source, self.actions.count, name, owner)) {}

  py::object source, owner;
  Mask mask;
};

py::object to_row(std::span<const double> values) {
  py::array out = empty_array(py::dtype::of<double>(), std::array{std::ssize(values)});
  std::ranges::copy(values, static_cast<double*>(out.mutable_data()));
  return out;
}

// A number, or an array of them if the predictor has outputs.
py::object prediction(LearnerObject& self, std::span<const double> values) {
  return self.learner.rule().n_outputs() > 0 ? to_row(values) : py::float_(values[0]);
}

py::object error_or_none(double error) {
  return std::isnan(error) ? py::object(py::none()) : py::float_(error);
}

py::array_t<double> new_values(size_t rows, size_t width, bool has_width) {
  require_memory(8.0 * rows * width, "the result", "pass fewer rows at a time");
  return py::array_t<double>(has_width ? std::vector{rows, width} : std::vector{rows});
}

template <bool kPerAction>
py::object values(LearnerObject& self, const Arguments& arguments) {
  Rule& rule = self.learner.rule();
  self.settle();
  const auto one = [&](const Observation& obs) -> py::object {
    const std::span<const double> row = self.learner.values(obs);
    return kPerAction ? to_row(row) : prediction(self, row);
  };
  const py::object value = self.in_order(arguments[0]);
  if (const auto obs = self.reader.read_quickly(value)) return one(*obs);
  const auto rollout = as_rollout(value, self.reader.input(), "obs");
  const Batch batch = self.reader.read_slowly(rollout ? rollout->rows : value, "obs");
  if (ObservationBuffer buffer; batch.single) return one(batch.rows.row(0, buffer));

  auto out = new_values(batch.rows.rows, rule.n_values(), kPerAction || rule.n_outputs() > 0);
  run_released([&, data = out.mutable_data()](InterruptCheck& interrupts) {
    self.learner.values_of_rows(batch.rows, data, interrupts);
  });
  if (!rollout) return out;
  std::vector shape{rollout->steps, rollout->envs};
  if (out.ndim() > 1) shape.push_back(out.shape(1));
  return out.reshape(shape);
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
  if (predicts_end) learner.rule().features()->check(outcome.obs);
  learner.step(outcome);
  if (!outcome.terminated) return prediction(self, learner.current_values());
  if (predicts_end) return prediction(self, learner.values(outcome.obs));
  return prediction(self, std::vector<double>(learner.rule().n_values()));
}

py::object predictor_update(LearnerObject& self, const Arguments& arguments) {
  const auto& [obs, reward, next_obs, terminated, truncated, rho, discount] = first<7>(arguments);
  RawTransition given{.obs = self.reader.read(self.in_order(obs), "obs"),
                      .outcome = read_outcome(self, next_obs, reward, terminated, truncated)};
  if (rho) given.rho = read_number(rho, "rho");
  if (is_given(discount)) given.discount = read_number(discount, "discount");
  const double error = self.learner.update(given, self.source);
  return self.output_errors ? to_row(self.learner.output_errors()) : error_or_none(error);
}

py::object agent_begin(LearnerObject& self, const Arguments& arguments) {
  const Observation obs = self.reader.read(self.in_order(arguments[0]), "obs");
  const MaskArgument legal(self, arguments[1], arguments[0], "mask");
  self.settle_log();
  self.learner.begin(obs, legal.mask);
  return self.actions.write(self.learner.action());
}

py::object agent_step(LearnerObject& self, const Arguments& arguments) {
  const auto& [next_obs, reward, terminated, truncated, mask] = first<5>(arguments);
  Outcome outcome = read_outcome(self, next_obs, reward, terminated, truncated);
  const MaskArgument legal(self, mask, next_obs, "mask");
  outcome.mask = legal.mask;
  if (self.learner.step(outcome) == kNoAction) return py::none();
  return self.actions.write(self.learner.action());
}

py::object agent_update(LearnerObject& self, const Arguments& arguments) {
  const auto& [obs, action, reward, next_obs, terminated, truncated, next_action, next_mask,
               discount] = first<9>(arguments);
  constexpr const char* kRemedy = ", as the agent's action_start and n_actions say";
  RawTransition given{.obs = self.reader.read(self.in_order(obs), "obs")};
  self.given_entries.resize(2 * self.actions.width);
  int *entries = self.given_entries.data(), *next_entries = entries + self.actions.width;
  self.actions.read_entries(action, "action", entries, kRemedy);
  given.action = *(given.entries = entries);
  given.outcome = read_outcome(self, next_obs, reward, terminated, truncated);
  if (is_given(next_action)) {
    self.actions.read_entries(next_action, "next_action", next_entries, kRemedy);
    given.next_action = *(given.next_entries = next_entries);
  }
  if (is_given(discount)) given.discount = read_number(discount, "discount");
  const MaskArgument legal(self, next_mask, next_obs, "next_mask");
  given.outcome.mask = legal.mask;
  return error_or_none(self.learner.update(given, self.source));
}

// One mask for the whole batch, or one for each observation. It lasts as long as `owner`.
DecisionBatch with_masks(const LearnerObject& self, const Batch& batch, py::handle obs,
                         py::handle given, py::object& owner) {
  const py::object mask = self.actions.entry_mask(
      is_given(given) ? py::reinterpret_borrow<py::object>(given) : action_masks_in(obs), "mask");
  if (!is_given(mask)) return {batch.rows};
  const Array<bool> flags = read_flags(mask, "mask");
  const py::ssize_t rows = batch.rows.rows, width = self.actions.count;
  const bool each = flags.ndim() > 1 && !batch.single;
  require_shape(flags, each ? std::vector{rows, width} : std::vector{width}, "mask");
  owner = flags;
  return {batch.rows, as_bytes(flags), static_cast<size_t>(each ? width : 0)};
}

py::object agent_act(LearnerObject& self, const Arguments& arguments) {
  const py::object value = self.in_order(arguments[0]);
  Learner& learner = self.learner;
  const Mode mode = self.mode(read_flag(arguments[1], "greedy"));
  mode == Mode::exploring ? self.settle_log() : self.settle();
  const auto one = [&](const Observation& obs) {
    const MaskArgument legal(self, arguments[2], arguments[0], "mask");
    return self.actions.write(learner.act(obs, legal.mask, mode));
  };
  if (const auto obs = self.reader.read_quickly(value)) return one(*obs);
  const Batch batch = self.reader.read_slowly(value, "obs");
  if (ObservationBuffer buffer; batch.single) return one(batch.rows.row(0, buffer));

  py::object owner;
  const DecisionBatch decisions = with_masks(self, batch, arguments[0], arguments[2], owner);
  require_memory(8.0 * batch.rows.rows * self.actions.width, "the result",
                 "pass fewer rows at a time");
  py::array_t<int64_t> out(batch.rows.rows * self.actions.width);
  run_released([&, actions = out.mutable_data()](InterruptCheck& interrupts) {
    learner.behavior().choose(decisions, mode, learner.random(), actions, interrupts);
  });
  return self.actions.write_all(std::move(out));
}

py::array_t<double> probabilities_in(LearnerObject& self, py::handle obs, py::handle mask,
                                     Mode mode, bool always_rows) {
  const Batch batch = self.reader.read_any(self.in_order(obs), "obs", always_rows);
  self.settle();
  py::object owner;
  const DecisionBatch decisions = with_masks(self, batch, obs, mask, owner);
  const size_t width = self.actions.count;
  auto out = batch.single ? new_values(width, 1, false) : new_values(batch.rows.rows, width, true);
  run_released([&, data = out.mutable_data()](InterruptCheck& interrupts) {
    self.learner.behavior().probabilities(decisions, mode, data, interrupts);
  });
  return out;
}

py::object agent_probabilities(LearnerObject& self, const Arguments& arguments) {
  const Mode mode = self.mode(read_flag(arguments[2], "greedy"));
  return probabilities_in(self, arguments[0], arguments[1], mode, false);
}

// Applies the policy to each row of values that a subclass's `q_values` gave. Returns the actions
// that it draws, or else their probabilities.
py::object apply_policy(LearnerObject& self, const Array<double>& values, const Array<bool>& masks,
                        bool greedy, bool draw) {
  const BusyGuard guard(self.busy);
  const py::ssize_t width = self.actions.count, rows = values.size() / width;
  require_shape(values, {rows, width}, "the result of q_values");
  require_shape(masks, {rows, width}, "mask");
  const Policy policy = self.learner.behavior().policy(self.mode(greedy));
  const Branches& branches = self.learner.rule().branches();
  std::vector<int> actions(rows * branches.count());
  py::array_t<double> probabilities({rows, width});
  for (py::ssize_t row = 0; row < rows; ++row) {
    const Mask legal = as_bytes(masks) + row * width;
    branches.check_mask(legal);
    branches.probabilities(policy, values.data(row), legal, probabilities.mutable_data(row));
    if (!draw) continue;
    branches.choose(policy, values.data(row), legal, self.learner.random(),
                    &actions[row * branches.count()]);
  }
  if (!draw) return probabilities;
  return self.actions.write_all(to_array(std::vector<int64_t>(actions.begin(), actions.end())));
}

// A method that only reads the learner's values.
template <auto Method>
py::object reading(LearnerObject& self, const Arguments& arguments) {
  return self.naming_parts([&] { return Method(self, arguments); });
}

// A method that learns from the observation in its first argument. The first dict that a learner
// accepts in this way sets the keys that all later ones must have.
template <auto Method>
py::object learning(LearnerObject& self, const Arguments& arguments) {
  const bool adopts = !self.reader.layout() && has_keys(arguments[0]) && self.reorder.is_none();
  if (adopts) self.set_layout(layout_of(arguments[0], "obs"));
  try {
    return reading<Method>(self, arguments);
  } catch (...) {
    if (adopts) self.set_layout(nullptr);
    throw;
  }
}

}  // namespace

void bind_stepping(py::classh<LearnerObject>& learner) {
  def_fast<reading<values<false>>>(learner, "_predict", "predict($self, obs)");
  def_fast<learning<predictor_begin>>(learner, "_predictor_begin", "begin($self, obs)");
  def_fast<learning<predictor_step>>(
      learner, "_predictor_step",
      "step($self, next_obs, reward, terminated=False, truncated=False)");
  def_fast<learning<predictor_update>>(learner, "_predictor_update",
                                       "update($self, obs, reward, next_obs, terminated=False, "
                                       "truncated=False, *, rho=1, discount=None)");
  def_fast<reading<values<true>>>(learner, "_q_values", "q_values($self, obs)");
  def_fast<reading<agent_act>>(learner, "_act", "act($self, obs, *, greedy=False, mask=None)");
  def_fast<reading<agent_probabilities>>(learner, "_probabilities",
                                         "probabilities($self, obs, mask=None, *, greedy=False)");
  def_fast<learning<agent_begin>>(learner, "_agent_begin", "begin($self, obs, mask=None)");
  def_fast<learning<agent_step>>(
      learner, "_agent_step",
      "step($self, next_obs, reward, terminated=False, truncated=False, mask=None)");
  def_fast<learning<agent_update>>(
      learner, "_agent_update",
      "update($self, obs, action, reward, next_obs, terminated=False, "
      "truncated=False, *, next_action=None, next_mask=None, discount=None)");
  learner.def("_apply_policy", &apply_policy)
      .def("_greedy_probabilities", [](LearnerObject& self, py::handle batch, py::handle masks) {
        const BusyGuard guard(self.busy);
        return probabilities_in(self, batch, masks, Mode::greedy, true);
      });
}

}  // namespace fastvfa::bindings
