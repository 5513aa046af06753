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

  int action_width() const override { return learner_.action_width(); }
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
  RandomActor(const Branches& branches, const Random& random)
      : branches_(branches),
        values_(branches.n_values()),
        chosen_(branches.count()),
        random_(random) {}

  int action_width() const override { return branches_.count(); }
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

 private:
  Branches branches_;
  std::vector<double> values_;
  std::vector<int> chosen_;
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

  int action_width() const override { return actor_.action_width(); }
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

  // Moves the recorded transitions out.
  Columns take() { return std::move(columns_); }

 private:
  struct Choice {
    std::vector<double> obs;
    std::vector<int> action;
  };

  void record(const Event& event, const int* response);

  Actor& actor_;
  size_t n_actions_;
  std::vector<Choice> latest_;  // of each environment
  Columns columns_;
};

}  // namespace fastvfa
