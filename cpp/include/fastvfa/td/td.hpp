// Backward-view TD(λ), for prediction (one action) and control.
#pragma once

#include <memory>

#include "fastvfa/base/schedule.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

enum class Trace { accumulating, replacing, dutch };

struct StepSize {
  enum class Kind {
    absolute,   // α is the schedule's value
    relative,   // α is that value divided by the mean of x·x
    per_visit,  // like `relative`, with a schedule for each weight (Kesten's rule)
  };

  Schedule schedule;
  Kind kind = Kind::absolute;
};

struct TdOptions {
  StepSize alpha{Schedule::constant(0.1), StepSize::Kind::relative};
  double lam = 0;
  Trace trace = Trace::accumulating;
  Target target = Target::sampled;  // `greatest` cuts traces as in Watkins's Q(λ)
};

// A rule that has a step size.
class SteppedLearning {
 public:
  // Replaces the step size, from the next transition on.
  virtual void set_alpha(const StepSize& alpha) = 0;

 protected:
  ~SteppedLearning() = default;
};

// TD(λ) with one action. With several, it is Sarsa, Expected Sarsa or Q-learning, by the target.
RulePtr td_estimator(FeaturesPtr features, int64_t n_actions, const TdOptions& options);

}  // namespace fastvfa
