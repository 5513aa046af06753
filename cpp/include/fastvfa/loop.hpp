// The one resumable loop over an actor and an environment, and the actors that do not learn.
#pragma once

#include <limits>
#include <vector>

#include "fastvfa/envs/environment.hpp"
#include "fastvfa/learner.hpp"

namespace fastvfa {

inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

struct Budget {
  int64_t steps = kUnlimited, episodes = kUnlimited;
  int64_t episode_length = kUnlimited;  // longer episodes are truncated
};

// The steps taken towards a budget, and the episodes that ended in them.
struct Progress {
  int64_t steps = 0;
  int64_t cut_short = 0;  // episodes that reached the budget's length
  std::vector<double> returns;
  std::vector<int64_t> lengths, ends;  // `ends` counts `steps`

  bool spent(const Budget& budget) const {
    return steps >= budget.steps || std::ssize(returns) >= budget.episodes;
  }
};

class Loop {
 public:
  // Carries on the open episode until the budget is spent or the pacer is due.
  // An exception abandons the episode, and so does an actor that has been in another since.
  void run(Environment& env, Actor& actor, const Budget& budget, Pacer& pacer, Progress& progress);

  void serialize(Archive& archive);

 private:
  int action_ = kNoAction;
  double return_ = 0;
  int64_t length_ = 0, episode_token_ = 0;
};

// Plays a learner's values with a generator of its own, so the learner is left untouched.
class FrozenActor final : public Actor {
 public:
  FrozenActor(Learner& learner, bool greedy, const Random& random)
      : learner_(learner), greedy_(greedy), random_(random) {}

  int begin(const Observation& obs, Mask mask) override {
    return learner_.act(obs, mask, greedy_, random_);
  }

 private:
  Learner& learner_;
  bool greedy_;
  Random random_;
};

class RandomActor final : public Actor {
 public:
  RandomActor(int n_actions, const Random& random) : values_(n_actions), random_(random) {}
  int begin(const Observation& obs, Mask mask) override;

 private:
  std::vector<double> values_;
  Random random_;
};

// Writes down the transitions of another actor.
class Recorder final : public Actor {
 public:
  struct Columns {
    std::vector<double> obs, next_obs, reward;
    std::vector<int64_t> action;
    std::vector<uint8_t> terminated, truncated, next_mask;  // no masks if none was seen
  };

  Recorder(Actor& actor, int n_actions) : actor_(actor), n_actions_(n_actions) {}

  int begin(const Observation& obs, Mask mask) override;
  int step(const Outcome& outcome) override;

  Columns take() { return std::move(columns_); }

 private:
  Actor& actor_;
  size_t n_actions_;
  std::vector<double> obs_;
  int action_ = kNoAction;
  Columns columns_;
};

}  // namespace fastvfa
