// Keeps a rule's `Boosts` in step with the features that it has seen, and guards its weights from
// features that would upset them.
#pragma once

#include "fastvfa/features/scales.hpp"
#include "fastvfa/features/trends.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class BoostTracker {
 public:
  // `rule` must outlive this object.
  explicit BoostTracker(Rule& rule);

  // Takes in a transition's features. A sample of them, in time order, is enough.
  void observe(const Transition& t);

  // It must see every transition's rewards.
  void observe_rewards(const Transition& t);

  // Stops the rule from using the features that only count, from the next `apply` on.
  // Returns whether it had been using any of them.
  bool drop_counters();

  // The caller has chosen each weight, so from now on none is dropped.
  void note_assigned_weights();

  // Whether it has anything to remember about features that may only count.
  bool has_trends() const { return !trends_.empty(); }

  // Gives the rule the boosts for all that has been observed.
  void apply() { rule_.set_boosts(scales_.boosts(dropped_)); }

  // While features are centred, it must see each state before the rule reads its value.
  void prepare_for(const FeatureVector& state);

  // A quick test, by which most transitions need not be passed to `is_faulty`.
  [[gnu::always_inline]] bool may_be_faulty(const Transition& t) const {
    const bool has_values = t.continues && rule_.traits().target != Target::none;
    return !has_values || is_leap(t.prior_value, t.discount * t.next_value);
  }

  // Whether one of its states has a faulty reading: a feature that is far larger than usual, with
  // which the value leaps by far more than any reward. If such readings keep coming, it
  // adapts the weights and the boosts to them.
  bool is_faulty(const Transition& t);

  void reset();
  void serialize(Archive& archive);

 private:
  static constexpr double kLeap = 100;

  bool is_leap(double from, double to) const {
    return std::abs(to - from) > kLeap * largest_reward_;
  }

  // An ActionInput has a vector of features for each action.
  int n_vectors() const { return rule_.features()->traits().per_action ? rule_.n_actions() : 1; }

  bool looks_for_counters() const;
  double largest_outlier(const FeatureVector& state) const;
  bool is_known_code(double reading);
  void adopt_scale_of(const FeatureVector& state);
  void clear();

  Rule& rule_;
  FeatureScales scales_;
  FeatureTrends trends_;
  std::vector<int32_t> dropped_;
  double largest_reward_ = 0, recent_faults_ = 0, last_fault_ = 0;
  std::vector<double> codes_;  // the large faulty readings that came last, oldest first
};

}  // namespace fastvfa
