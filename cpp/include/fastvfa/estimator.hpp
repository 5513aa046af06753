// The interface of a learning rule: it holds the weights, and moves them given encoded experience.
#pragma once

#include <algorithm>
#include <any>
#include <cstdint>
#include <memory>
#include <span>

#include "fastvfa/archive.hpp"
#include "fastvfa/features/features.hpp"
#include "fastvfa/transitions.hpp"

namespace fastvfa {

// The value of the next state that a rule bootstraps from.
enum class Target {
  sampled,   // of the action taken there
  expected,  // under the ε-greedy policy
  greatest,
  none,  // the rule works from the next state's features
};

// Where a transition came from.
enum class Source : uint8_t {
  own,    // the learner chose the action
  given,  // the caller passed it to `update`
  log,    // it is one of a table of transitions
};

struct Experience {
  const FeatureVector& x;
  int action = 0;
  double reward = 0;
  double discount = 0;  // zero after termination
  double rho = 1;
  double next_value = 0;

  // How this state and action looked when they were the next ones, before the last update.
  double prior_value = 0;
  bool was_greedy = true;

  int64_t step = 0;
  bool may_be_revised = false;
  Source source = Source::given;
  int n_streams = 1;  // how many environments are taking turns

  const FeatureVector* next_x = nullptr;  // null after termination
  int next_action = kNoAction;            // the best, or for Target::none the one taken

  // Only for Target::none.
  Mask next_mask = nullptr;
  const double* rewards = nullptr;  // one for each output, if there are outputs
  bool discount_given = false;      // by the row, in place of γ
};

class Estimator {
 public:
  // A predictor with `n_outputs` takes rewards and gives values as vectors. It has no target.
  Estimator(FeaturesPtr features, int64_t n_actions, int64_t n_outputs = 0);
  virtual ~Estimator() = default;

  const FeaturesPtr& features() const { return features_; }
  int n_actions() const { return n_actions_; }
  int n_outputs() const { return n_outputs_; }
  int n_values() const { return std::max(n_actions_, n_outputs_); }

  // Weights per feature: one per action, unless the actions share them.
  int columns() const { return features_->traits().per_action ? 1 : n_actions_; }
  virtual size_t n_weights() const {
    return static_cast<size_t>(features_->n_features()) * std::max(columns(), n_outputs_);
  }

  virtual Target target() const = 0;

  // Whether credit flows across rows, so that they must follow each other.
  virtual bool multi_step() const = 0;

  // Whether the last row is of no use until the row that follows shows its next action.
  virtual bool awaits_next_row() const { return false; }

  virtual double largest_reward() const { return kLargestNumber; }

  // Writes one value per action or output. Changes no later result.
  virtual void values(const FeatureVector& x, double* out) = 0;

  // A row of them for each row in the range. By default they are the features times the weights.
  virtual void values_of_rows(const Observations& rows, RowRange range, double* out, Pacer& pacer);

  // Whether threads may call `values` and `prefetch` at once, when it is settled.
  virtual bool values_on_threads() const { return false; }

  // Whether, outside a stream, its preferences are its values.
  virtual bool prefers_by_values() const { return true; }

  // What a policy chooses by: the values, unless the rule trusts only some of the legal actions.
  // `streaming` says that a row is about to follow.
  virtual void preferences(const FeatureVector& x, Mask /*legal*/, bool /*streaming*/,
                           double* out) {
    values(x, out);
  }

  // Above zero, the policy is a softmax of the preferences rather than their greatest.
  virtual double temperature() const { return 0; }

  // A rule may put off work until its values are needed. `settle` does it where it can be stopped.
  virtual bool settled() const { return true; }
  virtual void settle(Pacer&) {}

  // A hint that the values of `x` will be asked for one row from now.
  virtual void prefetch(const FeatureVector&) const {}

  // Announces a log of this many transitions, before any `reset` for it. It may refuse them.
  virtual void expect_log(int64_t /*size*/, bool /*from_scratch*/) {}

  // Returns the TD error, or NaN if the rule has none.
  virtual double learn(const Experience& experience) = 0;

  // The last TD error of each output, if the rule has them.
  virtual std::span<const double> errors() const { return {}; }

  // Adds to the target of the last experience, which was marked `may_be_revised`.
  virtual void revise(double /*shortfall*/) {}

  virtual void end_episode() = 0;

  // An agent's rule sets its open episode aside, so that it can learn from another in between.
  virtual std::any pause() {
    end_episode();
    return {};
  }
  virtual void resume(std::any& /*paused*/) {}

  // Back to the state after construction.
  virtual void reset() = 0;

  // Feature by feature, `columns()` each.
  virtual void get_weights(std::span<double> out) = 0;
  virtual void set_weights(std::span<const double> weights) = 0;

  virtual void serialize(Archive& archive) = 0;

 private:
  FeaturesPtr features_;
  int n_actions_, n_outputs_;
};

}  // namespace fastvfa
