// The interface of a learning rule: it holds the weights, and moves them given encoded experience.
#pragma once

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

struct Experience {
  const FeatureVector& x;
  int action;
  double reward;
  double discount;  // zero after termination
  double rho;
  double next_value;

  // How this state and action looked when they were the next ones, before the last update.
  double prior_value;
  bool was_greedy;

  int64_t step;
  bool may_be_revised = false;
  bool own_choice = false;  // the learner is choosing the actions

  // Only for Target::none.
  const FeatureVector* next_x = nullptr;  // null after termination
  int next_action = kNoAction;
  Mask next_mask = nullptr;
};

class Estimator {
 public:
  Estimator(FeaturesPtr features, int64_t n_actions);
  virtual ~Estimator() = default;

  const FeaturesPtr& features() const { return features_; }
  int n_actions() const { return n_actions_; }

  // Weights per feature: one per action, unless the actions share them.
  int columns() const { return features_->traits().per_action ? 1 : n_actions_; }
  virtual size_t n_weights() const {
    return static_cast<size_t>(features_->n_features()) * columns();
  }

  virtual Target target() const = 0;

  // Whether credit flows across rows, so that they must follow each other.
  virtual bool multi_step() const = 0;

  virtual double largest_reward() const { return kLargestNumber; }

  // Writes one value per action. Changes no later result.
  virtual void values(const FeatureVector& x, double* out) = 0;
  virtual void values_of_rows(const Observations& rows, double* out, Pacer& pacer);

  // Whether rows are far quicker together, and outside a stream it prefers by the values alone.
  virtual bool prefers_batches() const { return false; }

  // What a policy chooses by: the values, unless the rule trusts only some of the legal actions.
  // `streaming` says that a row is about to follow.
  virtual void preferences(const FeatureVector& x, Mask /*legal*/, bool /*streaming*/,
                           double* out) {
    values(x, out);
  }

  // A rule may put off work until its values are needed. `settle` does it where it can be stopped.
  virtual bool settled() const { return true; }
  virtual void settle(Pacer&) {}

  // A hint that the values of `x` will be asked for one row from now.
  virtual void prefetch(const FeatureVector&) const {}

  // Returns the TD error, or NaN if the rule has none.
  virtual double learn(const Experience& experience) = 0;

  // Adds to the target of the last experience, which was marked `may_be_revised`.
  virtual void revise(double /*shortfall*/) {}

  virtual void end_episode() = 0;

  // Back to the state after construction.
  virtual void reset() = 0;

  // Feature by feature, `columns()` each.
  virtual void get_weights(std::span<double> out) = 0;
  virtual void set_weights(std::span<const double> weights) = 0;

  virtual void serialize(Archive& archive) = 0;

 private:
  FeaturesPtr features_;
  int n_actions_;
};

}  // namespace fastvfa
