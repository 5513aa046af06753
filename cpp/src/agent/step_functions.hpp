// The entry points of a learner's steps, as they were compiled for one type of rule.
#pragma once

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

struct StepFunctions {
  int (*step)(Learner&, const Outcome&);
  void (*play)(Learner&, Stretch&);
  double (*learn)(Learner&, const RawTransition&);
  void (*learn_log)(Learner&, const Transitions&, const std::vector<uint8_t>&, InterruptCheck&);
  double (*advance)(Learner&, const FeatureVector&, const FeatureVector&, const RawTransition&,
                    const Outcome&, bool);
};

// The functions that reach a rule by virtual calls.
extern const StepFunctions kStepsOfAnyRule;

}  // namespace fastvfa
