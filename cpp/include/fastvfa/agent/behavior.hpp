// How an agent acts: it asks the rule for the actions' values and applies the policy to them.
#pragma once

#include <vector>

#include "fastvfa/rules/capabilities.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

enum class Mode {
  greedy,
  usual,      // the policy that `act` uses by default
  exploring,  // the policy that is used while learning
};

// A batch of observations. Each one's mask starts `mask_stride` bytes after the one before.
struct DecisionBatch {
  const Observations& observations;
  Mask masks = nullptr;
  size_t mask_stride = 0;
};

// No call changes the weights. Each throws std::invalid_argument if a mask allows no action.
class Behavior {
 public:
  // `steps` is the learner's count of transitions, which drives the exploration schedules. It and
  // `rule` must outlive this object.
  Behavior(Rule& rule, const Exploration& exploration, const int64_t& steps);

  // The policy that is in force now.
  Policy policy(Mode mode) const;

  // Chooses an action in each state, and writes its entry in each branch. A network values them all
  // in one batch. The two that return an action give only its first entry.
  void choose(std::span<const DecisionState> states, Mode mode, Random& random, int* actions);
  int choose(const DecisionState& state, Mode mode, Random& random);
  int choose(const Observation& obs, Mask mask, Mode mode, Random& random,
             HeldActions* held = nullptr);

  // The same for a batch. If an observation is invalid, it throws and leaves `random` unchanged.
  void choose(const DecisionBatch& batch, Mode mode, Random& random, int64_t* actions,
              InterruptCheck& interrupts);

  // Writes the probability of each action, for each observation.
  void probabilities(const DecisionBatch& batch, Mode mode, double* out,
                     InterruptCheck& interrupts);

  // Every entry of the action that the last call to return one chose.
  const std::vector<int>& chosen() const { return chosen_; }

  // What the last choice went by: a number for each state and action.
  std::span<const double> last_preferences() const { return values_; }

  // Whether a choice while exploring goes by any. With one action, it usually needs none.
  bool has_preferences() const { return rule_.n_actions() > 1 || own_preferences_; }

  Exploration exploration;
  bool logs_only = false;  // all that the agent has learned came from logs

 private:
  std::span<const double> preferences(std::span<const DecisionState> states, Mode mode);
  template <class Visit>
  void for_each_decision(const DecisionBatch& batch, InterruptCheck& interrupts, Visit visit);

  Rule& rule_;
  Preferences* own_preferences_;
  const SoftmaxRule* softmax_rule_;
  const RewardCounter* reward_counter_;
  const int64_t& steps_;
  FeatureBuffer encoded_;
  std::vector<double> values_;
  std::vector<int> chosen_;
};

}  // namespace fastvfa
