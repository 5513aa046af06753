// The interface of a learning rule, which holds weights and moves them in response to transitions.
// capabilities.hpp has the interfaces that only some rules add to it.
#pragma once

#include <algorithm>
#include <any>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/features/boosts.hpp"
#include "fastvfa/features/features.hpp"
#include "fastvfa/policies/branches.hpp"
#include "fastvfa/rules/level.hpp"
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
    bool has_td_errors = false;       // it learns step by step, and `level_error` gives its errors
    bool needs_level = true;    // false if it never bootstraps, and so has no horizon to cross
    bool linear = true;         // its values are linear in its weights
    bool learns_later = false;  // the error that `learn` returns is that of an earlier state
    bool evaluates_behavior = false;  // with no target, it bootstraps from the action that is taken
    bool looks_ahead = false;  // it cannot `revise`, so a log gives it each next action in advance
    bool needs_restraint = false;  // it can diverge on another policy's actions; see restraint.hpp
    double lam = 0;
    double largest_reward = kLargestNumber;
  };

  // A predictor has one action. With `n_outputs`, its rewards and values are vectors.
  Rule(FeaturesPtr features, int64_t n_actions, int64_t n_outputs = 0);
  Rule(FeaturesPtr features, const Branches& branches, int64_t n_outputs = 0);
  Rule(const Rule&) = delete;
  virtual ~Rule() = default;

  const Traits& traits() const { return traits_; }
  const FeaturesPtr& features() const { return features_; }
  const Branches& branches() const { return branches_; }
  int n_actions() const { return n_actions_; }  // over all the branches
  int n_outputs() const { return n_outputs_; }
  int n_values() const { return std::max(n_actions_, n_outputs_); }
  size_t n_weights() const { return traits_.n_weights; }

  // The number of weights for each feature: one for each action, unless the actions share them.
  int columns() const { return features_->traits().per_action ? 1 : n_actions_; }

  // A level for each output, or one that the actions share. The rule learns from centred rewards,
  // and the values and weights below leave the level out.
  std::span<Level> levels() const { return levels_; }

  // The rule that has the optional interfaces, which is this one unless it wraps another.
  virtual Rule& learning_rule() { return *this; }

  // Writes `n_values()` values, one for each action or output. Calling it changes no later result.
  virtual void values(const FeatureVector& x, double* out) = 0;

  // The values to bootstrap from and to explore by, for a rule with a target. They differ only if
  // `values` reports a steadier average.
  virtual void online_values(const FeatureVector& x, double* out) { values(x, out); }

  // The reward rate that goes with `online_values`, if the rule keeps one apart from its level.
  virtual double online_rate() const { return 0; }

  // The step size that it has just used for the transition with this number, or NaN if it has none.
  virtual double step_size_at(int64_t /*step*/) const {
    return std::numeric_limits<double>::quiet_NaN();
  }

  // The size of the largest reward that it has learned from, or infinity if it does not know.
  virtual double largest_reward_seen() const { return std::numeric_limits<double>::infinity(); }

  // For a rule with one action: takes its weights as a matrix with `width` columns, and writes the
  // product of `x` with each.
  virtual void column_values(const FeatureVector& x, int width, double* out);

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

  // The error that the level learns from, just after `learn` has returned `learned`.
  virtual WeightedError level_error(const Transition&, double learned) { return {learned}; }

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

  // Writes or reads an episode that `take_episode` gave, after the rule's own state.
  virtual void serialize_episode(Archive& /*archive*/, std::any& /*episode*/) {}

  // Returns to the state that it had after construction.
  virtual void reset() = 0;

  // Copies out the weights. A linear rule's are a row-major n_features × `columns()` matrix.
  virtual void get_weights(std::span<double> out) = 0;

  // Replaces the weights, which the learner has checked, and clears the trace.
  virtual void set_weights(std::span<const double> weights) = 0;

  // Ends the episode, calls `change` on a copy of the weights, and then takes that copy.
  template <class Change>
  void change_weights(Change change) {
    end_episode();
    std::vector<double> weights(n_weights());
    get_weights(weights);
    change(weights);
    set_weights(weights);
  }

  // Adds the level to a copy of the weights, if they can represent a constant.
  virtual void add_level_to(std::span<double> weights) const;

  // For a linear rule with TD errors: adds `direction`, which has a number for each feature, to the
  // weights of every action or output, times the amount for its level. The trace stays as it is.
  virtual void add_to_weights(std::span<const double> /*direction*/,
                              std::span<const double> /*amounts*/) {}

  // What each feature's steps are multiplied by, from the next transition on.
  const Boosts& boosts() const { return boosts_; }
  virtual void set_boosts(Boosts boosts) { boosts_ = std::move(boosts); }

  // The features have been redefined, so any statistics that the rule keeps of them are void.
  virtual void forget_features() {}

  // Writes or reads all the state that the constructor's arguments do not give.
  virtual void serialize(Archive& archive) = 0;

  // The default step size follows its schedule at this share of the usual pace.
  double schedule_pace = 1;

  // Optimism is searching a table, and relies on the values of untried actions staying as they are.
  bool searching = false;

  // Its values stem only from its rewards and one γ: no weights or discounts have been given.
  bool has_bounded_values = true;

  // The learner's step as compiled for this rule's own type, or null. See `with_inlined_step`.
  const StepFunctions* step_functions = nullptr;

 protected:
  const Level& level() const { return levels_[0]; }
  void share_levels(const Rule& other) { levels_ = other.levels_; }

  // For `serialize_episode`: the episode to write, or a new one to read into.
  template <class Episode>
  static Episode& episode_in(const Archive& archive, std::any& any) {
    return archive.loading() ? any.emplace<Episode>() : std::any_cast<Episode&>(any);
  }

  Traits traits_;

 private:
  FeaturesPtr features_;
  Branches branches_;
  int n_actions_, n_outputs_;
  std::vector<Level> own_levels_;
  std::span<Level> levels_;
  Boosts boosts_;
};

using RulePtr = std::shared_ptr<Rule>;

}  // namespace fastvfa
