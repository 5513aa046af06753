// Running the loop: to learn, or only to play.
#include "fastvfa/loop.hpp"

#include <pybind11/stl.h>

#include "fastvfa/agent/streams.hpp"
#include "python_envs.hpp"
#include "state.hpp"

namespace fastvfa::bindings {
namespace {

// Marks the learner busy only while it acts, so that a Python environment may consult it, as an
// opponent in self-play does.
class GuardedActor final : public Actor {
 public:
  GuardedActor(Actor& actor, bool& busy) : actor_(actor), busy_(busy) {}

  int respond(const Event& event) override {
    const BusyGuard guard(busy_);
    return actor_.respond(event);
  }

  void respond_to_all(std::span<const Event> events, int* actions) override {
    const BusyGuard guard(busy_);
    actor_.respond_to_all(events, actions);
  }

  int action_width() const override { return actor_.action_width(); }
  int64_t episode_token() const override { return actor_.episode_token(); }

 private:
  Actor& actor_;
  bool& busy_;
};

// Calls `function(env, obs, mask, outcome)`. The outcome is None at the start of an episode, and
// otherwise (reward, terminated, truncated). With `streams`, each call is inside its own stream.
// The result is the next action, unless `learner` is a predictor.
class PythonActor final : public Actor {
 public:
  PythonActor(py::handle function, const PythonEnvs& envs, const Actor* learner = nullptr,
              Streams* streams = nullptr, bool acts = true)
      : function_(function), envs_(envs), learner_(learner), streams_(streams), acts_(acts) {}

  int action_width() const override { return envs_.actions().width; }

  int respond(const Event& event) override {
    std::vector<int> action(action_width());
    respond_to_all({&event, 1}, action.data());
    return action[0];
  }

  void respond_to_all(std::span<const Event> events, int* actions) override {
    for (const Event& event : events)
      answer(event, std::exchange(actions, actions + action_width()));
  }

  int64_t episode_token() const override { return learner_ ? learner_->episode_token() : 0; }

 private:
  void answer(const Event& event, int* entries) {
    const Outcome& given = *event.outcome;
    py::object mask =
        given.mask ? py::object(py::array(py::dtype::of<bool>(), envs_.n_actions(), given.mask))
                   : py::none();
    if (given.mask && envs_.actions().grid) mask = envs_.actions().grid.attr("level_mask")(mask);
    const py::object outcome =
        event.starts ? py::none()
                     : py::object(py::make_tuple(given.reward, given.terminated, given.truncated));
    py::object action;
    const auto call = [&] {
      action = function_(event.env, envs_.observation(event), mask, outcome);
    };
    streams_ ? streams_->within(event.env, call) : call();
    if (acts_ && !given.ends_episode())
      envs_.actions().read_entries(action, "the policy's action", entries);
  }

  py::handle function_;
  const PythonEnvs& envs_;
  const Actor* learner_;
  Streams* streams_;
  bool acts_;
};

void check_size(const InputSpec& input, size_t size) {
  require(input.kind != InputSpec::Kind::array || input.size() == size, "the features take ",
          input.size(), " numbers, but the environment's observation has ", size);
}

// Native or Python environments, ready to give observations of one form.
class Runner {
 public:
  Runner(py::handle envs, const InputSpec& input, const LayoutPtr& layout) {
    if (!py::isinstance<NativeObject>(envs)) {
      python_ = python_envs(envs, input, layout);
      return;
    }
    native_ = &envs.cast<NativeObject&>();
    require(input.kind != InputSpec::Kind::sparse,
            "the features take sparse indices, but the environment gives plain observations");
    check_size(input, native_->envs[0]->obs_size());
  }

  bool is_native() const { return native_ != nullptr; }
  VectorEnv& envs() { return native_ ? static_cast<VectorEnv&>(native_->list) : *python_; }

  const PythonEnvs& python() const {
    require(python_ != nullptr, "a Python function needs the environment's Python interface");
    return *python_;
  }

  // Runs until an interrupt check is due. `learner` is the one that the actor calls in C++, if
  // there is one.
  void run(Loop& loop, Actor& actor, LearnerObject* learner, const Budget& budget,
           Progress& progress) {
    bool unshared = false;
    bool& busy = learner ? learner->busy : unshared;
    if (learner) {
      require(learner->actions.count == envs().n_actions(),
              "the agent and the environment differ in their number of actions");
      const BusyGuard guard(busy);
      learner->settle_log();
    }
    require(actor.action_width() == (native_ ? 1 : python_->actions().width),
            "the agent and the environment differ in the dimensions of their actions");
    if (!native_) {
      GuardedActor guarded(actor, busy);
      InterruptCheck interrupts;
      return loop.run(*python_, guarded, budget, interrupts, progress);
    }
    const BusyGuard actor_guard(busy), env_guard(native_->busy);
    run_released([&](InterruptCheck& interrupts) {
      native_->envs.size() == 1 ? loop.run(*native_->envs[0], actor, budget, interrupts, progress)
                                : loop.run(native_->list, actor, budget, interrupts, progress);
    });
  }

 private:
  NativeObject* native_ = nullptr;
  std::unique_ptr<PythonEnvs> python_;
};

using bindings::to_dict;

py::dict to_dict(Progress progress) {
  const auto column = [&](int64_t Progress::Episode::* field) {
    py::array_t<int64_t> out(std::ssize(progress.episodes));
    std::ranges::transform(progress.episodes, out.mutable_data(), field);
    return out;
  };
  return py::dict("steps"_a = progress.steps, "cut_short"_a = progress.cut_short,
                  "returns"_a = to_array(std::move(progress.returns)),
                  "lengths"_a = column(&Progress::Episode::length),
                  "ends"_a = column(&Progress::Episode::end),
                  "envs"_a = column(&Progress::Episode::env));
}

// A fixed policy: `function` if there is one, or else the agent, or else random actions.
struct Player {
  Player(Runner& runner, py::handle agent, py::handle function, const Random::Words& generator,
         bool greedy, const std::vector<int64_t>& branches) {
    if (!function.is_none()) {
      in_python.emplace(function, runner.python());
    } else if (!agent.is_none()) {
      learner = &agent.cast<LearnerObject&>();
      native = std::make_unique<FrozenActor>(learner->learner, greedy, Random(generator));
    } else {
      const Branches sizes(branches);
      require(sizes.n_values() == runner.envs().n_actions(),
              "branches does not fit the environment");
      native = std::make_unique<RandomActor>(sizes, Random(generator));
    }
  }

  Actor& actor() { return native ? static_cast<Actor&>(*native) : *in_python; }

  LearnerObject* learner = nullptr;  // the one that the actor calls in C++
  std::unique_ptr<SeededActor> native;
  std::optional<PythonActor> in_python;
};

// A learner's place in its environments, between calls. The learner owns it, and so outlives it.
struct LoopObject {
  void serialize(Archive& archive) { loop.serialize(archive); }

  // `function`, unless it is None, stands for a subclass's `begin` and `step`.
  py::dict learn(py::handle envs, LearnerObject& agent, py::handle function, const Budget& budget,
                 Monitor& monitor) {
    const BusyGuard guard(busy);
    Runner runner(envs, agent.learner.input(), agent.reader.layout());
    // A few Python environments take so long to step that a window would save little.
    const bool may_wait = runner.envs().size() > 8 || runner.is_native();
    Actor& own = actor_for(agent, runner, may_wait ? Wait::briefly : Wait::never);
    return watching(agent, monitor, [&](Progress& progress) {
      if (function.is_none()) return runner.run(loop, own, &agent, budget, progress);
      PythonActor actor(function, runner.python(), &own, streams.get());
      runner.run(loop, actor, nullptr, budget, progress);
    });
  }

  // The same for a predictor, while a `Player` acts. The result has that one's "generator".
  py::dict observe(py::handle envs, LearnerObject& predictor, py::handle function,
                   const Budget& budget, Monitor& monitor, py::handle agent, py::handle policy,
                   Random::Words generator, const std::vector<int64_t>& branches) {
    const BusyGuard guard(busy);
    Runner runner(envs, predictor.learner.input(), predictor.reader.layout());
    Player player(runner, agent, policy, generator, false, branches);
    require(
        !player.learner || player.learner->learner.input().kind == predictor.learner.input().kind,
        "the agent and the predictor take different forms of observation; pass policy=agent.act");
    Actor& own = actor_for(predictor, runner, Wait::for_episode);
    py::dict done = watching(predictor, monitor, [&](Progress& progress) {
      const auto run_with = [&](Actor&& observer) {
        Observed actor(player.actor(), observer);
        runner.run(loop, actor, player.learner, budget, progress);
      };
      if (!function.is_none()) {
        run_with(PythonActor(function, runner.python(), &own, streams.get(), false));
      } else if (!runner.is_native()) {
        run_with(GuardedActor(own, predictor.busy));
      } else {
        const BusyGuard predictor_guard(predictor.busy);
        run_with(std::move(own));
      }
    });
    done["generator"] = player.native ? player.native->random().words() : generator;
    return done;
  }

  void catch_up(LearnerObject& agent, Monitor& monitor, bool close) {
    if (!streams) return;
    const BusyGuard guard(busy), agent_guard(agent.busy);
    const Monitor::Watch watch(monitor, agent.learner);
    agent.waiting = 0;
    close ? streams->close() : streams->catch_up();
  }

  // The open episodes in several native environments, which have these actions.
  void serialize_several(Archive& archive, LearnerObject& agent, int size, int n_actions) {
    const BusyGuard guard(busy), agent_guard(agent.busy);
    archive.bounded("wait", wait, 0, 2);
    if (archive.loading()) streams = std::make_unique<Streams>(agent.learner, size, wait);
    require(streams != nullptr, "the loop has not run in several environments");
    loop.serialize_several(archive, size, n_actions);
    streams->serialize(archive);
    agent.waiting = streams->waiting();
  }

  using Wait = Streams::Wait;

  Actor& actor_for(LearnerObject& agent, Runner& runner, Wait wanted) {
    if (const int size = runner.envs().size(); size > 1 && !streams) {
      streams = std::make_unique<Streams>(agent.learner, size, wait = wanted);
    }
    return streams ? static_cast<Actor&>(*streams) : agent.learner;
  }

  // Calls `run(progress)` while the learner reports to the monitor.
  template <class Run>
  py::dict watching(LearnerObject& agent, Monitor& monitor, Run run) {
    std::optional<Monitor::Watch> watch;
    {
      const BusyGuard guard(agent.busy);
      watch.emplace(monitor, agent.learner, !streams);
    }
    Progress progress;
    progress.monitor = &monitor;
    progress.reward = monitor.reward;
    agent.waiting = 0;
    agent.naming_parts([&] { run(progress); });
    agent.waiting = streams ? streams->waiting() : 0;
    monitor.steps += progress.steps;
    monitor.reward = progress.reward;
    return to_dict(std::move(progress));
  }

  Wait wait = Wait::never;
  Loop loop;
  std::unique_ptr<Streams> streams;  // for several environments
  bool busy = false;
};

// Runs a `Player`.
py::dict play(py::handle envs, py::handle agent, py::handle function,
              const Random::Words& generator, const Budget& budget, bool greedy, bool record,
              const std::vector<int64_t>& shape, const std::vector<int64_t>& branches) {
  auto* learner = agent.is_none() ? nullptr : &agent.cast<LearnerObject&>();
  const InputSpec input =
      learner ? learner->learner.input() : InputSpec{InputSpec::Kind::array, shape};
  require(!record || input.kind != InputSpec::Kind::sparse,
          "an agent on sparse input can only be recorded as a callable: pass policy=agent.act");
  Runner runner(envs, input, learner ? learner->reader.layout() : nullptr);
  Player player(runner, agent, function, generator, greedy, branches);

  Recorder recorder(player.actor(), runner.envs().size(), runner.envs().n_actions());
  Loop loop;
  Progress progress;
  while (!progress.spent(budget)) {
    runner.run(loop, record ? recorder : player.actor(), player.learner, budget, progress);
    check_signals();
  }
  if (!record) return to_dict(std::move(progress));
  Recorder::Columns columns = recorder.take();
  return py::dict("obs"_a = to_array(std::move(columns.obs)),
                  "next_obs"_a = to_array(std::move(columns.next_obs)),
                  "env"_a = to_array(std::move(columns.env)),
                  "action"_a = to_array(std::move(columns.action)),
                  "reward"_a = to_array(std::move(columns.reward)),
                  "terminated"_a = to_array(std::move(columns.terminated)),
                  "truncated"_a = to_array(std::move(columns.truncated)),
                  "next_mask"_a = to_array(std::move(columns.next_mask)));
}

}  // namespace

void bind_loop(py::module_& module) {
  py::class_<Budget>(module, "Budget")
      .def(py::init<int64_t, int64_t, int64_t, bool, int64_t, int64_t, int64_t>(),
           "steps"_a = kUnlimited, "episodes"_a = kUnlimited, "episode_length"_a = kUnlimited,
           "in_rounds"_a = false, "endless_episodes"_a = kUnlimited, "pause_steps"_a = kUnlimited,
           "pause_episodes"_a = kUnlimited);
  py::class_<Monitor>(module, "Monitor")
      .def(py::init<>())
      .def_readonly("reward", &Monitor::reward)
      .def("table", [](const Monitor& self) {
        const std::vector<Monitor::Row> rows = self.table();
        const py::ssize_t width = std::tuple_size_v<Monitor::Row>;
        return py::array_t<double>({py::ssize_t(rows.size()), width},
                                   reinterpret_cast<const double*>(rows.data()));
      });

  py::classh<LoopObject> loop(module, "Loop");
  loop.def(py::init<>())
      .def("learn", &LoopObject::learn)
      .def("observe", &LoopObject::observe)
      .def("catch_up", &LoopObject::catch_up, "agent"_a, "monitor"_a, "close"_a = false)
      .def("get_streams",
           [](LoopObject& self, LearnerObject& agent, int size, int n_actions) {
             Archive archive;
             self.serialize_several(archive, agent, size, n_actions);
             return to_dict(archive);
           })
      .def("set_streams",
           [](LoopObject& self, LearnerObject& agent, int size, int n_actions,
              const py::dict& state) {
             std::vector<py::object> owners;
             Archive archive = to_archive(state, owners);
             self.serialize_several(archive, agent, size, n_actions);
           })
      .def_property_readonly("has_streams", [](const LoopObject& self) { return !!self.streams; });
  def_state(loop);

  module.def("check_observation_size", [](const LearnerObject& learner, size_t size) {
    check_size(learner.learner.input(), size);
  });
  module.def("play", &play);
}

}  // namespace fastvfa::bindings
