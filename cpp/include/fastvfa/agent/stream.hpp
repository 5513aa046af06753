// One episode in progress.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <vector>

#include "fastvfa/features/features.hpp"
#include "fastvfa/policies/branches.hpp"
#include "fastvfa/policies/held_actions.hpp"

namespace fastvfa {

using FeatureBufferPtr = std::unique_ptr<FeatureBuffer>;

struct Stream {
  enum class Phase {
    closed,
    acting,     // the learner is choosing the actions
    following,  // the caller is supplying whole transitions
  };

  // The values of a state's best action and of the one that is taken there, without the level.
  struct Worth {
    double greatest = 0, taken = 0;
  };

  explicit Stream(const Branches& branches) : values(branches.n_values()) {
    for (int branch = 0; branches.count() > 1 && branch < branches.count(); ++branch) {
      entries.push_back(branches.start(branch));
    }
  }

  bool is_open() const { return phase != Phase::closed; }

  // Whether the episode has reached the state with these features.
  bool is_at(const FeatureVector& x) const {
    return digest != 0 ? x.digest() == digest : x == *features;
  }

  // With `hide_state`, an episode of the caller's transitions is saved with a hash in place of its
  // latest features, so that the file does not reveal them.
  void serialize(Archive& archive, const Features& map, const Branches& branches, bool hide_state);

  // Notes an action, given its entry in each branch.
  void take(const int* chosen) {
    action = chosen[0];
    std::copy_n(chosen, entries.size(), entries.begin());
  }

  // The latest state, and the action that was chosen there.
  Phase phase = Phase::closed;
  FeatureBufferPtr features = std::make_unique<FeatureBuffer>();
  int64_t digest = 0;  // if not zero, the hash of features that a file left out
  int action = 0;
  std::vector<int> entries;  // one for each branch, if there are several
  HeldActions held;

  // That state's action values from before the last update, their maximum, and the value that the
  // update bootstrapped from.
  bool has_values = false;
  std::vector<double> values;
  double greatest = 0, bootstrap = 0;
  double unsettled_discount = 0;  // not zero while Sarsa's last target awaits the next action

  std::optional<Worth> worth;  // of the latest state, if a monitor has needed it

  // While another stream is learned from, these hold the rule's trace or n-step window, and the
  // learner's generation. If that has changed on resuming, the trace is stale and is dropped.
  std::any rule_episode;
  int64_t generation = 0;
};

}  // namespace fastvfa
