// The actors that do not learn.
#pragma once

#include <vector>

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

// Acts on a learner's values without learning. It has its own generator, so that evaluating a
// learner does not change what that learner does later.
class FrozenActor final : public Actor {
 public:
  FrozenActor(Learner& learner, bool greedy, const Random& random)
      : learner_(learner), mode_(greedy ? Mode::greedy : Mode::usual), random_(random) {}

  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

 private:
  Learner& learner_;
  Mode mode_;
  Random random_;
  std::vector<FeatureBuffer> encoded_;
  std::vector<DecisionState> states_;
  std::vector<int> chosen_;
};

// Chooses uniformly among the legal actions.
class RandomActor final : public Actor {
 public:
  RandomActor(int n_actions, const Random& random) : values_(n_actions), random_(random) {}

  int respond(const Event& event) override;

 private:
  std::vector<double> values_;
  Random random_;
};

// Wraps another actor, and records its transitions in the order that they happen.
class Recorder final : public Actor {
 public:
  struct Columns {
    std::vector<double> obs, next_obs, reward;
    std::vector<int64_t> env, action;
    std::vector<uint8_t> terminated, truncated;
    std::vector<uint8_t> next_mask;  // empty if no environment gave a mask
  };

  Recorder(Actor& actor, int n_envs, int n_actions)
      : actor_(actor), n_actions_(n_actions), latest_(n_envs) {}

  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

  // Moves the recorded transitions out.
  Columns take() { return std::move(columns_); }

 private:
  struct Choice {
    std::vector<double> obs;
    int action = kNoAction;
  };

  void record(const Event& event, int response);

  Actor& actor_;
  size_t n_actions_;
  std::vector<Choice> latest_;  // of each environment
  Columns columns_;
};

}  // namespace fastvfa
