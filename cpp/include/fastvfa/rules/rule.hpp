// The interface of a learning rule, which holds weights and moves them in response to transitions.
// capabilities.hpp has the interfaces that only some rules add to it.
#pragma once

#include <algorithm>
#include <any>
#include <memory>
#include <span>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/features/features.hpp"
#include "fastvfa/rules/transition.hpp"

namespace fastvfa {

struct StepFunctions;

class Rule {
 public:
  // What a rule's constructor declares about it.
  struct Traits {
    size_t n_weights = 0;
    Target target = Target::none;
    bool multi_step = false;   // credit flows across transitions, so they must be in time order
    bool has_trace = false;    // setting an episode aside takes time in proportion to its length
    bool true_online = false;  // it reads `prior_value`, to find what its own last update changed
    bool thread_safe_values = false;  // threads may call `values` and `prefetch` at once
    double largest_reward = kLargestNumber;
  };

  // A predictor has one action. With `n_outputs`, its rewards and values are vectors.
  Rule(FeaturesPtr features, int64_t n_actions, int64_t n_outputs = 0);
  virtual ~Rule() = default;

  const Traits& traits() const { return traits_; }
  const FeaturesPtr& features() const { return features_; }
  int n_actions() const { return n_actions_; }
  int n_outputs() const { return n_outputs_; }
  int n_values() const { return std::max(n_actions_, n_outputs_); }
  size_t n_weights() const { return traits_.n_weights; }

  // The number of weights for each feature: one for each action, unless the actions share them.
  int columns() const { return features_->traits().per_action ? 1 : n_actions_; }

  // Writes `n_values()` values, one for each action or output. Calling it changes no later result.
  virtual void values(const FeatureVector& x, double* out) = 0;

  // Writes those values for each observation in the range, and throws if one is invalid. The
  // default assumes that the values are linear in the features.
  virtual void values_of_rows(const Observations& rows, RowRange range, double* out,
                              InterruptCheck& interrupts);

  // A hint that the values of `x` will be needed one transition from now.
  virtual void prefetch(const FeatureVector& /*x*/) const {}

  // Learns from the next transition of the open episode, or from the first of a new one. Returns
  // the TD error, or NaN if the rule has none. The learner has already checked the transition.
  // Throws DivergenceError if learning diverges.
  virtual double learn(const Transition& transition) = 0;

  // Corrects the last update as if `correction` had been added to its target. It is called only
  // after a transition that was marked `may_be_revised`.
  virtual void revise(double /*correction*/) {}

  // Finishes the open episode, if there is one, and clears its trace.
  virtual void end_episode() = 0;

  // Removes and returns what the rule remembers of the open episode, such as its trace, so that it
  // can learn from another stream in between. By default, it ends the episode.
  virtual std::any take_episode() {
    end_episode();
    return {};
  }

  // Reopens an episode that `take_episode` gave. No other may be open.
  virtual void put_episode(std::any& /*episode*/) {}

  // Returns to the state that it had after construction.
  virtual void reset() = 0;

  // Copies out the weights. A linear rule's are a row-major n_features × `columns()` matrix.
  virtual void get_weights(std::span<double> out) = 0;

  // Replaces the weights, which the learner has checked, and clears the trace.
  virtual void set_weights(std::span<const double> weights) = 0;

  // Writes or reads all the state that the constructor's arguments do not give.
  virtual void serialize(Archive& archive) = 0;

  // The learner's step as compiled for this rule's own type, or null. See `with_inlined_step`.
  const StepFunctions* step_functions = nullptr;

 protected:
  Traits traits_;

 private:
  FeaturesPtr features_;
  int n_actions_, n_outputs_;
};

using RulePtr = std::shared_ptr<Rule>;

}  // namespace fastvfa
