// Backward-view TD(λ), for every target.
#include "rules/linear_rule.hpp"
#include "rules/td_step.hpp"

namespace fastvfa {
namespace {

template <class Store>
class Td final : public LinearRule<Store> {
 public:
  static constexpr bool kHasShortStep = true, kLearnsAtOnce = true;

  Td(FeaturesPtr features, int64_t n_actions, const TdOptions& options)
      : LinearRule<Store>(std::move(features), n_actions, options), trace_(options.trace) {}

  double learn(const Transition& e) override {
    const bool per_visit = this->step_sizer_.per_visit();
    return learn_by({.trace = trace_, .alpha = step_size_for(e), .alpha_in_trace = per_visit}, e);
  }

  // Call it once for each transition. On binary features, it needs nothing of the next state.
  [[gnu::always_inline]] double step_size_for(const Transition& e) {
    return this->step_size(e, this->decay_for(e), trace_ == Trace::accumulating);
  }

  // The usual settings, which `learn_plainly` has as constants.
  bool allows_plain_steps() const {
    return trace_ != Trace::dutch && !this->step_sizer_.per_visit();
  }

  double learn_plainly(const Transition& e, double alpha) {
    const Trace trace = trace_ == Trace::replacing ? trace_ : Trace::accumulating;
    return learn_by({.trace = trace, .alpha = alpha}, e);
  }

  // The update is linear in its target, so a late correction gives the weights that the right
  // target would have given.
  void revise(double correction) override { this->store_.step(last_step_ * correction); }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    archive.scalar("td.last_step", last_step_);
  }

 private:
  [[gnu::always_inline]] double learn_by(TdStep step, const Transition& e) {
    const double decay = this->decay_for(e);
    this->store_.decay(decay);
    step.traced = this->lam_ > 0 || e.may_be_revised;
    step.fresh = decay == 0;
    const double error = step.take(this->store_, e, this->target_of(e), e.prior_value,
                                   [&](double found) { this->guard_.checked(found, e); });
    if (step.alpha_in_trace) this->step_sizer_.track_error_sign(error, e);
    this->decay_ = e.discount * this->lam_;
    last_step_ = step.along_trace();
    return error;
  }

  Trace trace_;
  double last_step_ = 0;
};

}  // namespace

RulePtr td_estimator(FeaturesPtr features, int64_t n_actions, const TdOptions& options) {
  return on_store<Td>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
