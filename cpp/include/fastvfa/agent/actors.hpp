// The actors that do not learn by themselves.
#pragma once

#include <vector>

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

// An actor that draws from a generator of its own.
class SeededActor : public Actor {
 public:
  // A later actor that is given this carries on the same sequence.
  Random& random() { return random_; }

 protected:
  explicit SeededActor(const Random& random) : random_(random) {}

  Random random_;
};

// Acts on a learner's values without learning. It has its own generator, so that evaluating a
// learner does not change what that learner does later.
class FrozenActor final : public SeededActor {
 public:
  FrozenActor(Learner& learner, bool greedy, const Random& random)
      : SeededActor(random), learner_(learner), mode_(greedy ? Mode::greedy : Mode::usual) {}

  int action_width() const override { return learner_.action_width(); }
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

 private:
  Learner& learner_;
  Mode mode_;
  std::vector<FeatureBuffer> encoded_;
  std::vector<DecisionState> states_;
  std::vector<int> chosen_;
};

// Chooses uniformly among the legal actions.
class RandomActor final : public SeededActor {
 public:
  RandomActor(const Branches& branches, const Random& random)
      : SeededActor(random),
        branches_(branches),
        values_(branches.n_values()),
        chosen_(branches.count()) {}

  int action_width() const override { return branches_.count(); }
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;

 private:
  Branches branches_;
  std::vector<double> values_;
  std::vector<int> chosen_;
};

// Acts by a policy, and shows each transition to a predictor, which so learns the policy's values.
class Observed final : public Actor {
 public:
  // `predictor` is a learner with one action, or its `Streams`.
  Observed(Actor& policy, Actor& predictor) : policy_(policy), predictor_(predictor) {}

  int action_width() const override { return policy_.action_width(); }
  int respond(const Event& event) override;
  void respond_to_all(std::span<const Event> events, int* actions) override;
  int64_t episode_token() const override { return predictor_.episode_token(); }

 private:
  Actor &policy_, &predictor_;
  std::vector<Outcome> outcomes_;
  std::vector<Event> events_;
  std::vector<int> ignored_;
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
