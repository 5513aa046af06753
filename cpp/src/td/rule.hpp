// What the rules that take steps of size α share, so that each is little more than its `learn`.
#pragma once

#include <utility>

#include "td/dense_store.hpp"
#include "td/guard.hpp"
#include "td/sparse_store.hpp"
#include "td/stepper.hpp"

namespace fastvfa {

class SteppedRule : public TdEstimator {
 public:
  SteppedRule(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
              int64_t n_outputs = 0)
      : TdEstimator(std::move(features), n_actions, n_outputs),
        lam_(options.lam),
        target_(options.target),
        stepper_(*this) {
    require_between(lam_, 0, 1, "lam");
    stepper_.set(options.alpha, *this);
  }

  void set_alpha(const StepSize& alpha) final {
    const bool was_per_visit = stepper_.per_visit();
    stepper_.set(alpha, *this);
    // The trace holds a step size per visit, so it does not outlive one.
    if (stepper_.per_visit() != was_per_visit) end_episode();
  }

  Target target() const final { return target_; }
  bool multi_step() const override { return lam_ > 0; }

  void end_episode() override { decay_ = 0; }

  void reset() override {
    stepper_.reset();
    guard_ = {};
    decay_ = 0;
  }

  void serialize(Archive& archive) override {
    stepper_.serialize(archive);
    guard_.serialize(archive);
    archive.scalar("td.decay", decay_);
  }

 protected:
  // What this row scales the trace by. After a choice that was not greedy, Watkins cuts it.
  double decay_for(const Experience& e) const {
    return target_ == Target::greatest && !e.was_greedy ? 0 : decay_ * e.rho;
  }

  static double target_of(const Experience& e) { return e.reward + e.discount * e.next_value; }

  double lam_;
  Target target_;
  double decay_ = 0;  // γλ of the last row, applied when the next one arrives
  Stepper stepper_;
  Guard guard_;
};

// With linear weights and their trace in a store.
template <class Store>
class LinearRule : public SteppedRule {
 public:
  LinearRule(FeaturesPtr features, int64_t n_actions, const TdOptions& options)
      : SteppedRule(std::move(features), n_actions, options), store_(*this) {}

  void values(const FeatureVector& x, double* out) override { store_.values(x, out); }
  bool values_on_threads() const override { return true; }
  void prefetch(const FeatureVector& x) const override { store_.prefetch(x); }
  void get_weights(std::span<double> out) final { store_.get_weights(out); }

  void end_episode() override {
    store_.decay(0);
    decay_ = 0;
  }

  std::any pause() override {
    return Paused{store_.take_trace(), std::exchange(decay_, 0), stepper_.pile()};
  }

  void resume(std::any& any) override {
    const auto& paused = std::any_cast<Paused&>(any);
    store_.put_trace(paused.trace);
    decay_ = paused.decay;
    stepper_.set_pile(paused.pile);
  }

  void reset() override {
    // A new learner is usually fitted at once, and its weights are already zero.
    if (guard_.has_seen_values()) store_.reset();
    store_.decay(0);
    SteppedRule::reset();
  }

  void set_weights(std::span<const double> weights) override {
    store_.set_weights(weights);
    guard_.see_assigned(weights);
    decay_ = 0;
  }

  void serialize(Archive& archive) override {
    store_.serialize(archive);
    SteppedRule::serialize(archive);
  }

 protected:
  // `gain` is how much more than x·x a step moves the value.
  [[gnu::always_inline]] double step_size(const Experience& e, double decay, bool piles = true,
                                          double gain = 1) {
    return stepper_.size(e, decay, piles,
                         [&] { return gain * store_.squared_norm(e.x, e.action); });
  }

  Store store_;

 private:
  struct Paused {
    typename Store::Trace trace;
    double decay;
    Stepper::Pile pile;
  };
};

// The rule, on the store that suits the features.
template <template <class> class Rule, class... Options>
std::shared_ptr<TdEstimator> on_store(FeaturesPtr features, const Options&... options) {
  if (features->traits().layout == Layout::dense) {
    return std::make_shared<Rule<DenseStore>>(std::move(features), options...);
  }
  return std::make_shared<Rule<SparseStore>>(std::move(features), options...);
}

}  // namespace fastvfa
