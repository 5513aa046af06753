// Backward-view TD(λ), for every target.
#pragma once

#include "td/rule.hpp"
#include "td/td_step.hpp"

namespace fastvfa {

template <class Store>
class Td final : public LinearRule<Store> {
 public:
  Td(FeaturesPtr features, int64_t n_actions, const TdOptions& options)
      : LinearRule<Store>(std::move(features), n_actions, options), trace_(options.trace) {}

  double learn(const Experience& e) override {
    const double decay = this->decay_for(e);
    this->store_.decay(decay);
    const TdStep step{.trace = trace_,
                      .traced = this->lam_ > 0 || e.may_be_revised,
                      .fresh = decay == 0,
                      .alpha = this->step_size(e, decay, trace_ == Trace::accumulating),
                      .alpha_in_trace = this->stepper_.per_visit()};
    const double error = step.take(this->store_, e, this->target_of(e), e.prior_value,
                                   [&](double found) { this->guard_.checked(found, e); });
    this->stepper_.count_error(error, e);
    this->decay_ = e.discount * this->lam_;
    last_step_ = step.along_trace();
    return error;
  }

  const Store& store() const { return this->store_; }

  // A step is linear in its target, so a late correction gives what the right target would have.
  void revise(double shortfall) override { this->store_.step(last_step_ * shortfall); }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    archive.scalar("td.last_step", last_step_);
  }

 private:
  Trace trace_;
  double last_step_ = 0;
};

}  // namespace fastvfa
