// Running the loop: to learn, or only to play.
#include "fastvfa/loop.hpp"

#include <pybind11/stl.h>

#include "python_env.hpp"
#include "state.hpp"

namespace fastvfa::bindings {
namespace {

struct LoopObject {
  void serialize(Archive& archive) { loop.serialize(archive); }

  Loop loop;
  bool busy = false;
};

// Claims the learner only while it acts, so that a Python environment may consult it, as an
// opponent in self-play does.
class ClaimingActor final : public Actor {
 public:
  ClaimingActor(Actor& actor, bool& busy) : actor_(actor), busy_(busy) {}

  int begin(const Observation& obs, Mask mask) override {
    const Claim claim(busy_);
    return actor_.begin(obs, mask);
  }

  int step(const Outcome& outcome) override {
    const Claim claim(busy_);
    return actor_.step(outcome);
  }

  int64_t episode_token() const override { return actor_.episode_token(); }

 private:
  Actor& actor_;
  bool& busy_;
};

// A mask as Python code takes it: a new array, or None.
py::object to_python(Mask mask, int n_actions) {
  return mask ? py::object(py::array(py::dtype::of<bool>(), n_actions, mask)) : py::none();
}

// Calls `policy(obs, mask)`.
class CallableActor final : public Actor {
 public:
  CallableActor(py::handle policy, const PythonEnv& env) : policy_(policy), env_(env) {}

  int begin(const Observation&, Mask mask) override {
    return env_.actions().read(policy_(env_.observation(), to_python(mask, env_.n_actions())),
                               "the policy's action");
  }

 private:
  py::handle policy_;
  const PythonEnv& env_;
};

// Learns through the `begin` and `step` of a Python object, which stands for an agent's overrides.
class OverridingActor final : public Actor {
 public:
  OverridingActor(py::handle methods, const Learner& learner, const PythonEnv& env)
      : begin_(methods.attr("begin")), step_(methods.attr("step")), learner_(learner), env_(env) {}

  int begin(const Observation&, Mask mask) override {
    return env_.actions().read(begin_(env_.observation(), to_python(mask, env_.n_actions())),
                               "the action from begin()");
  }

  int step(const Outcome& outcome) override {
    const py::object action = step_(env_.observation(), outcome.reward, outcome.terminated,
                                    outcome.truncated, to_python(outcome.mask, env_.n_actions()));
    return outcome.ends_episode() ? kNoAction
                                  : env_.actions().read(action, "the action from step()");
  }

  int64_t episode_token() const override { return learner_.episode_token(); }

 private:
  py::object begin_, step_;
  const Learner& learner_;
  const PythonEnv& env_;
};

void check_size(const InputSpec& input, size_t size) {
  require(input.kind != InputSpec::Kind::array || input.size() == size, "the features take ",
          input.size(), " numbers, but the environment's observation has ", size);
}

// An environment, native or Python, ready for observations of the given form.
class Stage {
 public:
  Stage(py::handle env, const InputSpec& input, py::object seed) {
    if (!py::isinstance<NativeObject>(env)) {
      python_.emplace(env, input, std::move(seed));
      return;
    }
    native_ = &env.cast<NativeObject&>();
    require(input.kind != InputSpec::Kind::sparse,
            "the features take sparse indices, but the environment gives plain observations");
    check_size(input, native_->env->obs_size());
  }

  Environment& env() { return native_ ? static_cast<Environment&>(*native_->env) : *python_; }
  const PythonEnv& python() const { return python_.value(); }

  // Runs until the pacer is due. `learner` is the one behind the actor, if there is one.
  void run(Loop& loop, Actor& actor, LearnerObject* learner, const Budget& budget,
           Progress& progress) {
    require(!learner || learner->actions.count == env().n_actions(),
            "the agent and the environment differ in their number of actions");
    if (learner) {
      const Claim claim(learner->busy);
      learner->settle_log();
    }
    bool unshared = false;
    bool& busy = learner ? learner->busy : unshared;
    if (native_) {
      const Claim actor_claim(busy), env_claim(native_->busy);
      run_released([&](Pacer& pacer) { loop.run(env(), actor, budget, pacer, progress); });
    } else {
      ClaimingActor claiming(actor, busy);
      Pacer pacer;
      loop.run(env(), claiming, budget, pacer, progress);
    }
  }

 private:
  NativeObject* native_ = nullptr;
  std::optional<PythonEnv> python_;
};

// (steps, returns, lengths, ends)
py::tuple learn(LoopObject& self, py::handle env, LearnerObject& learner, py::object seed,
                int64_t steps, bool one_episode, py::handle overrides) {
  const Claim claim(self.busy);
  Progress progress;
  Stage stage(env, learner.learner.input(), std::move(seed));
  const Budget budget{.steps = steps, .episodes = one_episode ? 1 : kUnlimited};
  if (overrides.is_none()) {
    stage.run(self.loop, learner.learner, &learner, budget, progress);
  } else {
    OverridingActor actor(overrides, learner.learner, stage.python());
    stage.run(self.loop, actor, nullptr, budget, progress);
  }
  return py::make_tuple(progress.steps, to_array(std::move(progress.returns)),
                        to_array(std::move(progress.lengths)), to_array(std::move(progress.ends)));
}

py::dict to_dict(Recorder::Columns columns) {
  return py::dict("obs"_a = to_array(std::move(columns.obs)),
                  "next_obs"_a = to_array(std::move(columns.next_obs)),
                  "action"_a = to_array(std::move(columns.action)),
                  "reward"_a = to_array(std::move(columns.reward)),
                  "terminated"_a = to_array(std::move(columns.terminated)),
                  "truncated"_a = to_array(std::move(columns.truncated)),
                  "next_mask"_a = to_array(std::move(columns.next_mask)));
}

// Plays `function(obs, mask)` if there is one, or else the agent, or else random actions.
py::dict play(py::handle env, py::handle agent, py::handle function, py::object seed,
              const Random::Words& generator, const Budget& budget, bool greedy,
              std::optional<std::vector<int64_t>> record_shape) {
  auto* learner = agent.is_none() ? nullptr : &agent.cast<LearnerObject&>();
  const InputSpec input =
      learner ? learner->learner.input() : InputSpec{InputSpec::Kind::array, record_shape.value()};
  require(!record_shape || input.kind != InputSpec::Kind::sparse,
          "an agent on sparse input can only be recorded as a callable: pass policy=agent.act");
  Stage stage(env, input, std::move(seed));
  std::unique_ptr<Actor> actor;
  if (!function.is_none()) {
    actor = std::make_unique<CallableActor>(function, stage.python());
    learner = nullptr;
  } else if (learner) {
    actor = std::make_unique<FrozenActor>(learner->learner, greedy, Random(generator));
  } else {
    actor = std::make_unique<RandomActor>(stage.env().n_actions(), Random(generator));
  }

  Recorder recorder(*actor, stage.env().n_actions());
  Loop loop;
  Progress progress;
  while (!progress.spent(budget)) {
    stage.run(loop, record_shape ? recorder : *actor, learner, budget, progress);
    check_signals();
  }
  py::dict result = to_dict(recorder.take());
  result["returns"] = to_array(std::move(progress.returns));
  result["lengths"] = to_array(std::move(progress.lengths));
  result["cut_short"] = progress.cut_short;
  return result;
}

}  // namespace

void bind_loop(py::module_& module) {
  py::class_<Budget>(module, "Budget")
      .def(py::init<int64_t, int64_t, int64_t>(), "steps"_a = kUnlimited, "episodes"_a = kUnlimited,
           "episode_length"_a = kUnlimited);

  py::classh<LoopObject> loop(module, "Loop");
  loop.def(py::init<>()).def("learn", &learn);
  def_state(loop);

  module.def("check_observation_size", [](const LearnerObject& learner, size_t size) {
    check_size(learner.learner.input(), size);
  });
  module.def("play", &play, "env"_a, "agent"_a, "function"_a, "seed"_a, "generator"_a, "budget"_a,
             "greedy"_a = false, "record_shape"_a = py::none());
}

}  // namespace fastvfa::bindings
