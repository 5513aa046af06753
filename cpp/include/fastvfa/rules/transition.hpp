// What a rule learns from.
#pragma once

#include <cstdint>

#include "fastvfa/base/transitions.hpp"
#include "fastvfa/features/feature_vector.hpp"
#include "fastvfa/policies/exploration.hpp"

namespace fastvfa {

// The value of the next state that a rule bootstraps from.
enum class Target {
  sampled,   // that of the action which is taken there, as in Sarsa
  expected,  // the mean under the policy, as in Expected Sarsa
  greatest,  // that of the best action, as in Q-learning
  none,      // the rule works from the next state's features instead
};

// Where a transition came from.
enum class Source : uint8_t {
  own,    // the learner chose the action
  given,  // the caller passed it to `update`
  log,    // it is one of a table of transitions
};

// One transition, with its observations encoded. A predictor's only action is 0.
struct Transition {
  const FeatureVector& x;
  int action = 0;
  double reward = 0;
  double discount = 0;       // zero after termination
  double rho = 1;            // the importance ratio
  double trace_ratio = rho;  // what scales the earlier trace: `rho`, or less if the trace is cut

  const FeatureVector* next_x = nullptr;  // null after termination
  Mask next_mask = nullptr;
  int next_action = kNoAction;  // the action that is taken in the next state, if it is known

  // The value to bootstrap from, unless the rule's target is `none`. If it `may_be_revised`, it is
  // the policy's mean value, standing in for that of a next action that is not yet known.
  double next_value = 0;
  int next_greedy_action = 0;
  bool may_be_revised = false;

  // For a rule whose target is `none`: the preferences by which `next_action` was chosen, or null.
  const double* next_values = nullptr;

  // The value of this state and action before the last update, and whether the action was greedy
  // then. Dutch traces need the first, and Watkins's Q(λ) the second.
  double prior_value = 0;
  bool was_greedy = true;
  bool continues = false;  // it follows another transition, which gave those two

  // For a rule with several outputs.
  const double* rewards = nullptr;  // one for each output; null gives each of them `reward`
  bool discount_given = false;      // the caller gave `discount`, in place of each output's γ

  // For a rule with several branches, each of these holds an entry for every branch. The actions
  // above are then those of the first.
  const int *action_entries = nullptr, *next_greedy_entries = nullptr;

  int64_t step = 0;  // the number of transitions that came before
  Source source = Source::given;
  int stream = 0, n_streams = 1;  // the environment, of those that are taking turns
  const Exploration* exploration = nullptr;

  // The action's entry in each branch.
  const int* entries() const { return action_entries ? action_entries : &action; }

  // The next action if it is known, and otherwise the greedy one.
  int bootstrap_action() const {
    return next_action == kNoAction ? next_greedy_action : next_action;
  }

  // The same transition between other features. This must list every field above, in order.
  Transition with_states(const FeatureVector& here, const FeatureVector* next) const {
    return {here,
            action,
            reward,
            discount,
            rho,
            trace_ratio,
            next,
            next_mask,
            next_action,
            next_value,
            next_greedy_action,
            may_be_revised,
            next_values,
            prior_value,
            was_greedy,
            continues,
            rewards,
            discount_given,
            action_entries,
            next_greedy_entries,
            step,
            source,
            stream,
            n_streams,
            exploration};
  }
};

// A transition's one-step TD error, and the weight that the rule gave to its state.
struct WeightedError {
  double error = 0, weight = 1;
};

}  // namespace fastvfa
