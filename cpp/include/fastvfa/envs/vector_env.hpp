// Several environments that step together.
#pragma once

#include <span>
#include <vector>

#include "fastvfa/envs/environment.hpp"

namespace fastvfa {

// What one environment has just done.
struct Event {
  int env = 0;
  bool starts = false;  // it began an episode, so its outcome has only an observation and a mask
  const Outcome* outcome = nullptr;
};

class VectorEnv {
 public:
  virtual ~VectorEnv() = default;

  // The number of environments.
  virtual int size() const = 0;
  // The number of actions, which is the same in every environment.
  virtual int n_actions() const = 0;

  // Gives each environment its action, where `kNoAction` begins a new episode. An action
  // with several branches takes as many numbers. An episode that is
  // still open can be abandoned in that way only together with all the others.
  virtual void step(std::span<const int> actions) = 0;

  // What the last `step` did, in order. An environment that begins its next episode as soon as one
  // ends has two events. The result is valid until the next step.
  virtual std::span<Event> events() = 0;
};

// Steps the environments of a list one after another. They must outlive it.
class EnvList final : public VectorEnv {
 public:
  explicit EnvList(std::vector<Environment*> envs) : envs_(std::move(envs)) {}

  int size() const override { return static_cast<int>(envs_.size()); }
  int n_actions() const override { return envs_[0]->n_actions(); }
  std::span<Event> events() override { return events_; }

  void step(std::span<const int> actions) override {
    events_.clear();
    for (int env = 0; env < size(); ++env)
      events_.push_back(advance(*envs_[env], env, actions[env]));
  }

  // Replaces the last step's events, for environments that have just been loaded.
  void set_events(std::vector<Event> events) { events_ = std::move(events); }

  // Steps or resets one environment.
  static Event advance(Environment& env, int number, int action) {
    return {number, action == kNoAction, action == kNoAction ? &env.reset() : &env.step(action)};
  }

 private:
  std::vector<Environment*> envs_;
  std::vector<Event> events_;
};

}  // namespace fastvfa
