// The C++ side of each Python object: a core object, and the readers for its arguments.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "actions.hpp"
#include "column.hpp"
#include "fastvfa/agent/learner.hpp"
#include "fastvfa/envs/native.hpp"
#include "fastvfa/replay/buffer.hpp"
#include "observations.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

struct FeaturesObject {
  explicit FeaturesObject(FeaturesPtr features)
      : map(std::move(features)), reader(map->traits().input) {}

  FeaturesPtr map;
  ObservationReader reader;
  FeatureBuffer encoded;
  bool reading = false;
};

struct LearnerObject {
  LearnerObject(RulePtr rule, double gamma, const Random::Words& generator)
      : learner(std::move(rule), gamma, {}, Random(generator)),
        reader(learner.input()),
        next_reader(learner.input()),
        rewards_reader({InputSpec::Kind::array, {learner.rule().n_outputs()}}),
        actions{0, learner.n_actions(), learner.action_width()},
        output_errors(dynamic_cast<OutputErrors*>(&learner.rule())) {}

  void serialize(Archive& archive) { learner.serialize(archive); }

  // Puts an observation with named columns, such as a data frame, in the training order.
  py::object in_order(py::handle obs) const {
    if (reorder.is_none() || py::isinstance<py::array>(obs)) {
      return py::reinterpret_borrow<py::object>(obs);
    }
    return reorder(obs);
  }

  void set_layout(const LayoutPtr& layout) {
    reader.set_layout(layout);
    next_reader.set_layout(layout);
  }

  // Runs `use`, and adds the key or the place to an error about a part of a nested observation.
  template <class Use>
  decltype(auto) naming_parts(Use use) {
    try {
      return use();
    } catch (const ObservationError& error) {
      if (!reader.layout()) throw;
      throw ObservationError(
          message(error.what(), " (in the part ", reader.layout()->path_to(error.dimension), ")"),
          error.dimension, error.value);
    }
  }

  Mode mode(bool greedy) const {
    return greedy ? Mode::greedy : source == Source::own ? Mode::exploring : Mode::usual;
  }

  // The rule as one of its optional interfaces. The Python class must know that it has it.
  template <class Interface>
  Interface& rule_as() {
    return dynamic_cast<Interface&>(learner.rule().learning_rule());
  }

  // Runs any deferred learning without the GIL, so that Ctrl-C can stop it.
  void settle() {
    DeferredLearning* rule = learner.deferred();
    if (!rule || rule->settled()) return;
    run_released([&](InterruptCheck& interrupts) { rule->settle(interrupts); });
  }

  // The same, but only after a log. Online, a batch rule acts on an earlier solution.
  void settle_log() {
    if (learner.last_source() == Source::log) settle();
  }

  Learner learner;
  ObservationReader reader, next_reader, rewards_reader;
  ActionRange actions;
  std::vector<int> given_entries;     // of the actions that `update` is reading
  const OutputErrors* output_errors;  // null unless the rule has them
  py::object reorder = py::none();    // puts labelled observations in the order of its columns

  // The methods that are passed back to Python, because they must call a subclass's overrides.
  std::vector<std::string> detours;

  // The source of `update`'s transitions. While it is `own`, `act` explores as `step` would.
  Source source = Source::given;
  int64_t waiting = 0;  // the transitions that its paused loop has taken and not yet learned
  bool busy = false;
};

struct ReplayObject {
  void serialize(Archive& archive) {
    if (!archive.leaves_out(false)) return buffer.serialize(archive);
    buffer.copied(buffer.options().capacity, [](int64_t) { return false; }).serialize(archive);
  }

  ReplayBuffer buffer;
  Column obs, next_obs, action;
  double gamma;
  std::optional<int64_t> n_envs;
  py::object batch_class;
  py::tuple batch_slots;
  bool busy = false;
};

// One native environment, or several that step together.
struct NativeObject {
  NativeObject(std::vector<NativePtr> given, int64_t first)
      : envs(std::move(given)), list(pointers(envs)), first_action(first) {}

  // A loop may have stopped partway through a step of several, so those save their events too.
  void serialize(Archive& archive) {
    if (envs.size() == 1) return envs[0]->serialize(archive);
    std::vector<Event> events(list.events().begin(), list.events().end());
    events.resize(envs.size());
    for (int env = 0; env < std::ssize(envs); ++env) {
      archive.within(message(env, "."), [&] {
        envs[env]->serialize(archive);
        archive.flag("starts", events[env].starts);
        events[env] = {env, events[env].starts, &envs[env]->serialize_outcome(archive)};
      });
    }
    if (archive.loading()) list.set_events(std::move(events));
  }

  static std::vector<Environment*> pointers(const std::vector<NativePtr>& envs) {
    std::vector<Environment*> all;
    for (const NativePtr& env : envs) all.push_back(env.get());
    return all;
  }

  std::vector<NativePtr> envs;
  EnvList list;
  int64_t first_action;
  bool busy = false;
};

// Raises TypeError for an object whose __init__ has not run. pybind11's own caster would hand over
// its uninitialised memory.
template <class T>
struct InitializedCaster : py::detail::type_caster_base<T> {
  bool load(py::handle source, bool convert) {
    if (source.is_none() || !py::detail::type_caster_base<T>::load(source, convert)) return false;
    auto* instance = reinterpret_cast<py::detail::instance*>(source.ptr());
    if (instance->simple_layout
            ? instance->simple_holder_constructed
            : instance->get_value_and_holder(this->typeinfo).holder_constructed()) {
      return true;
    }
    throw py::type_error("this object is not ready: its __init__ has not run");
  }
};

}  // namespace fastvfa::bindings

namespace pybind11::detail {

template <>
struct type_caster<fastvfa::bindings::FeaturesObject>
    : fastvfa::bindings::InitializedCaster<fastvfa::bindings::FeaturesObject> {};

template <>
struct type_caster<fastvfa::bindings::LearnerObject>
    : fastvfa::bindings::InitializedCaster<fastvfa::bindings::LearnerObject> {};

template <>
struct type_caster<fastvfa::bindings::ReplayObject>
    : fastvfa::bindings::InitializedCaster<fastvfa::bindings::ReplayObject> {};

}  // namespace pybind11::detail
