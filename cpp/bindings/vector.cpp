// One learner in several environments at once.
#include <pybind11/stl.h>

#include "objects.hpp"

namespace fastvfa::bindings {
namespace {

using Masks = std::optional<Array<bool>>;

// A row for each environment.
struct Rows {
  Rows(const LearnerObject& learner, py::handle obs, const Masks& given)
      : batch(read_batch(obs, learner.learner.input(), "the environments' observations", true)),
        width(given ? learner.actions.count : 0),
        masks(given ? as_bytes(*given) : nullptr) {
    if (given) require_shape(*given, {size(), learner.actions.count}, "info['action_mask']");
  }

  py::ssize_t size() const { return static_cast<py::ssize_t>(batch.rows.rows); }
  Observation obs(size_t env) { return batch.rows.row(env, buffer); }
  Mask mask(size_t env) const { return masks + env * width; }

  Batch batch;
  size_t width;
  Mask masks;
  ObservationBuffer buffer;
};

// The open episode of each environment, paused between its steps.
class Episodes {
 public:
  explicit Episodes(size_t count) : paused_(count) {}
  Episodes(const Episodes&) = delete;

  py::array_t<int64_t> begin(LearnerObject& learner, const Array<int64_t>& envs, py::handle obs,
                             const Masks& masks) {
    Rows rows(learner, obs, masks);
    return for_each(learner, envs, rows, [&](size_t env) {
      return learner.learner.begin(rows.obs(env), rows.mask(env));
    });
  }

  py::array_t<int64_t> step(LearnerObject& learner, const Array<int64_t>& envs, py::handle next_obs,
                            const Array<double>& reward, const Array<bool>& terminated,
                            const Array<bool>& truncated, const Masks& masks) {
    Rows rows(learner, next_obs, masks);
    require_shape(reward, {rows.size()}, "the environments' reward");
    require_shape(terminated, {rows.size()}, "the environments' terminated");
    require_shape(truncated, {rows.size()}, "the environments' truncated");
    return for_each(learner, envs, rows, [&](size_t env) {
      learner.learner.resume(paused_[env], static_cast<int>(paused_.size()));
      return learner.learner.step({rows.obs(env), reward.data()[env], terminated.data()[env],
                                   truncated.data()[env], rows.mask(env)});
    });
  }

  // For a subclass's overrides, which are called between these two. They may open no episode.
  void resume(LearnerObject& learner, size_t env) {
    const Claim claim(learner.busy);
    if (paused_.at(env).episode == Learner::Episode::closed) return;
    learner.learner.resume(paused_[env], static_cast<int>(paused_.size()));
  }

  void pause(LearnerObject& learner, size_t env) {
    const Claim claim(learner.busy);
    if (learner.learner.in_episode()) learner.learner.pause(paused_.at(env));
  }

  // As if each had been truncated.
  void close(LearnerObject& learner) {
    const Claim claim(learner.busy);
    for (Learner::Paused& paused : paused_) {
      if (paused.episode == Learner::Episode::closed) continue;
      learner.learner.resume(paused, 1);
      learner.learner.end_episode();
    }
  }

 private:
  // Returns the actions. One that ended its episode gets the first, which is then ignored.
  template <class Act>
  py::array_t<int64_t> for_each(LearnerObject& learner, const Array<int64_t>& envs,
                                const Rows& rows, Act act) {
    const Claim claim(learner.busy);
    require(rows.size() == std::ssize(paused_), "the environments gave ", rows.size(),
            " observations; expected ", paused_.size());
    std::vector<int64_t> actions;
    for (const int64_t env : std::span(envs.data(), envs.size())) {
      require(env >= 0 && env < rows.size(), "there is no environment ", env);
      const int action =
          with_context([&] { return message("environment ", env); }, [&] { return act(env); });
      if (action != kNoAction) learner.learner.pause(paused_[env]);
      actions.push_back(learner.actions.first + std::max(action, 0));
    }
    return to_array(std::move(actions));
  }

  std::vector<Learner::Paused> paused_;
};

// Indices of actions, drawn with a generator that is not the learner's own.
py::array_t<int64_t> play_rows(LearnerObject& learner, py::handle obs, const Masks& masks,
                               bool greedy, uint64_t seed) {
  const Claim claim(learner.busy);
  const Rows rows(learner, obs, masks);
  std::vector<int64_t> actions(rows.size());
  Random random(seed);
  learner.settle();
  run_released([&](Pacer& pacer) {
    learner.learner.act(rows.batch.rows, rows.masks, rows.width, greedy, random, actions.data(),
                        pacer);
  });
  return to_array(std::move(actions));
}

}  // namespace

void bind_vector(py::module_& module) {
  py::classh<Episodes>(module, "Episodes")
      .def(py::init<size_t>())
      .def("begin", &Episodes::begin)
      .def("step", &Episodes::step)
      .def("resume", &Episodes::resume)
      .def("pause", &Episodes::pause)
      .def("close", &Episodes::close);
  module.def("play_rows", &play_rows);
}

}  // namespace fastvfa::bindings
