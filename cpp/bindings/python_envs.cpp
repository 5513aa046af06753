#include "python_envs.hpp"

namespace fastvfa::bindings {
namespace {

class OnePythonEnv final : public PythonEnvs {
 public:
  OnePythonEnv(py::handle adapter, const InputSpec& input, const LayoutPtr& layout)
      : PythonEnvs(adapter),
        adapter_(adapter),
        reset_(adapter.attr("reset")),
        step_(adapter.attr("env").attr("step")),
        action_masks_(adapter.attr("action_masks")),
        reader_(input) {
    const LayoutPtr own = read_layout(py::object(adapter.attr("layout")));
    reader_.set_layout(own ? own : layout);
  }

  int size() const override { return 1; }
  py::object observation(const Event&) const override { return item(0); }

  void step(std::span<const int> actions) override {
    const bool starts = actions[0] == kNoAction;
    if (starts) {
      keep(reset_(), 2, "(obs, info) from reset()");
      outcome_ = {};
    } else {
      PyObject* result = PyObject_CallOneArg(step_.ptr(), actions_.write(actions.data()).ptr());
      if (!result) throw py::error_already_set();
      keep(py::reinterpret_steal<py::object>(result), 5,
           "(obs, reward, terminated, truncated, info) from step()");
      outcome_ = {.reward = read_number(item(1), "the environment's reward"),
                  .terminated = read_flag(item(2), "the environment's terminated"),
                  .truncated = read_flag(item(3), "the environment's truncated")};
      require_usable(outcome_.reward, "the environment's reward");
    }
    const py::object obs = item(0);
    if (!outcome_.terminated || !obs.is_none()) outcome_.obs = read_observation(obs);
    read_legal_actions(obs, item(starts ? 1 : 4));
    events_.assign({{0, starts, &outcome_}});
  }

 private:
  py::object item(int at) const {
    return py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(result_.ptr(), at));
  }

  void keep(py::object result, py::ssize_t size, const char* expected) {
    if (!PyTuple_Check(result.ptr()) || PyTuple_GET_SIZE(result.ptr()) != size) {
      refuse_type(result, "the environment's result", expected);
    }
    result_ = std::move(result);
  }

  Observation read_observation(py::handle obs) {
    const auto explained = [&](const std::exception& error) {
      return adapter_.attr("explain")(obs, error.what()).cast<std::string>();
    };
    try {
      return reader_.read(obs, "the environment's observation");
    } catch (const std::invalid_argument& error) {
      refuse(explained(error));
    } catch (const py::type_error& error) {
      throw py::type_error(explained(error));
    }
  }

  void read_legal_actions(py::handle obs, py::handle info) {
    const char* name = "info['action_mask']";
    mask_ = action_mask_in(info);
    if (!is_given(mask_)) {
      name = "obs['action_mask']";
      mask_ = action_mask_in(obs);
    }
    if (!is_given(mask_) && !action_masks_.is_none() && !outcome_.terminated) {
      name = "action_masks()";
      mask_ = action_masks_();
    }
    mask_ = actions_.entry_mask(mask_, name);
    outcome_.mask = read_mask(mask_, actions_.count, name, mask_owner_);
  }

  py::handle adapter_;
  py::object reset_, step_, action_masks_;
  ObservationReader reader_;
  py::object result_, mask_, mask_owner_;
  Outcome outcome_;
};

class PythonVector final : public PythonEnvs {
 public:
  PythonVector(py::handle adapter, const InputSpec& input)
      : PythonEnvs(adapter),
        adapter_(adapter),
        input_(input),
        size_(adapter.attr("size").cast<int>()),
        idle_(adapter.attr("idle_entries").cast<std::vector<int>>()),
        outcomes_(2 * size_) {
    // An earlier call of the loop may have stopped partway through this step's events.
    if (!adapter.attr("last_step").is_none()) read(adapter.attr("last_step"));
  }

  int size() const override { return size_; }

  py::object observation(const Event& event) const override {
    return adapter_.attr("observation")(event.env, event.outcome >= &outcomes_[size_]);
  }

  void step(std::span<const int> actions) override {
    std::string resetting(size_, 0);
    for (int env = 0; env < size_; ++env)
      resetting[env] = actions[env * actions_.width] == kNoAction;
    // An environment that is resetting ignores its action, so any valid one will do.
    py::array_t<int64_t> given(actions.size());
    for (size_t at = 0; at < actions.size(); ++at) {
      given.mutable_data()[at] =
          resetting[at / actions_.width] ? idle_[at % actions_.width] : actions[at];
    }
    adapter_.attr("last_step") = py::none();
    const bool resets_all = std::ranges::count(resetting, 1) == size_;
    const py::object result = resets_all
                                  ? adapter_.attr("reset")()
                                  : adapter_.attr("step")(actions_.write_all(std::move(given)));
    const py::tuple last =
        py::make_tuple(py::bytes(resetting), result[py::int_(0)], result[py::int_(1)]);
    read(last);
    adapter_.attr("last_step") = last;
  }

 private:
  // One observation and mask for each environment.
  struct States {
    Batch batch;
    ObservationBuffer buffer;
    py::object mask_owner;
  };

  void read_states(py::handle obs, const py::object& given_masks, States& kept, Outcome* outcomes) {
    kept.batch = read_batch(obs, input_, "the environments' observations", true);
    require(std::cmp_equal(kept.batch.rows.rows, size_), "the environments gave ",
            kept.batch.rows.rows, " observations; expected ", size_);
    const Rows rows = kept.batch.rows.block(0, size_, kept.buffer);
    const py::object masks = actions_.entry_mask(given_masks, "the action masks");
    const Mask legal = masks.is_none() ? nullptr
                                       : read_row_flags(masks, {size_, actions_.count},
                                                        "the action masks", kept.mask_owner);
    for (int env = 0; env < size_; ++env) {
      outcomes[env] = {.obs = rows.row(env),
                       .mask = legal ? legal + env * actions_.count : nullptr};
    }
  }

  // `stepped` is what a step gave, and `first` the states of the episodes that began after it.
  void read(const py::tuple& last) {
    const auto resetting = last[0].cast<std::string>();
    const py::object stepped = last[1], first = last[2];
    events_.clear();
    if (!stepped.is_none()) {
      const auto part = stepped.cast<std::array<py::object, 5>>();
      read_states(part[0], part[4], stepped_, outcomes_.data());
      const Array<double> reward(read_real_array(part[1], "the environments' reward"));
      require_shape(reward, {size_}, "the environments' reward");
      py::object owners[2];
      const Mask terminated = read_row_flags(part[2], {size_}, "terminated", owners[0]);
      const Mask truncated = read_row_flags(part[3], {size_}, "truncated", owners[1]);
      for (int env = 0; env < size_; ++env) {
        Outcome& outcome = outcomes_[env];
        events_.push_back({env, resetting.at(env) != 0, &outcome});
        if (resetting[env]) continue;
        require_usable(outcome.reward = reward.data()[env], "each environment's reward");
        outcome.terminated = terminated[env];
        outcome.truncated = truncated[env];
      }
    }
    if (first.is_none()) return;
    const auto part = first.cast<std::array<py::object, 2>>();
    read_states(part[0], part[1], first_, &outcomes_[size_]);
    for (int env = 0; env < size_; ++env) {
      if (stepped.is_none() || outcomes_[env].ends_episode()) {
        events_.push_back({env, true, &outcomes_[size_ + env]});
      }
    }
  }

  py::handle adapter_;
  InputSpec input_;
  int size_;
  std::vector<int> idle_;
  States stepped_, first_;
  std::vector<Outcome> outcomes_;  // those of the steps, then those of the first states
};

}  // namespace

PythonEnvs::PythonEnvs(py::handle adapter)
    : actions_{adapter.attr("first_action").cast<int64_t>(), adapter.attr("n_actions").cast<int>(),
               static_cast<int>(py::len(adapter.attr("idle_entries")))} {
  if (const py::object grid = adapter.attr("grid"); !grid.is_none()) actions_.grid = grid;
}

std::unique_ptr<PythonEnvs> python_envs(py::handle adapter, const InputSpec& input,
                                        const LayoutPtr& layout) {
  if (py::hasattr(adapter, "last_step")) return std::make_unique<PythonVector>(adapter, input);
  return std::make_unique<OnePythonEnv>(adapter, input, layout);
}

}  // namespace fastvfa::bindings
