// Keeps a rule's `Boosts` in step with the features that it has seen.
#pragma once

#include "fastvfa/features/scales.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class BoostTracker {
 public:
  // `rule` must outlive this object.
  explicit BoostTracker(Rule& rule) : rule_(rule), scales_(rule.features()->n_features()) {}

  // Takes in the features of one state and action.
  void observe(const FeatureVector& x) { scales_.observe(x); }

  // Gives the rule the boosts for all that has been observed.
  void apply() { rule_.set_boosts(scales_.boosts()); }

  // While features are centred, it must see each state before the rule reads its value.
  void prepare_for(const FeatureVector& state);

  void reset();
  void serialize(Archive& archive);

 private:
  Rule& rule_;
  FeatureScales scales_;
};

}  // namespace fastvfa
