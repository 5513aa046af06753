// Base classes for the rules that have a step size α. A subclass adds little more than `learn`.
#pragma once

#include <utility>

#include "agent/loops.hpp"
#include "rules/divergence_guard.hpp"
#include "rules/step_sizer.hpp"
#include "stores/dense_store.hpp"
#include "stores/sparse_store.hpp"

namespace fastvfa {

class SteppedRule : public Rule, public SteppedLearning {
 public:
  SteppedRule(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
              int64_t n_outputs = 0)
      : SteppedRule(std::move(features), Branches({n_actions}), options, n_outputs) {}

  SteppedRule(FeaturesPtr features, const Branches& branches, const TdOptions& options,
              int64_t n_outputs = 0)
      : Rule(std::move(features), branches, n_outputs),
        lam_(options.lam),
        step_sizer_(*this),
        guard_(*this) {
    require_between(lam_, 0, 1, "lam");
    step_sizer_.set(options.alpha, *this);
    traits_.target = options.target;
    traits_.has_td_errors = true;
    traits_.lam = lam_;
    traits_.multi_step = traits_.has_trace = lam_ > 0;
    traits_.true_online = lam_ > 0 && options.trace == Trace::dutch;
  }

  void set_alpha(const StepSize& alpha) final {
    const bool was_per_visit = step_sizer_.per_visit();
    step_sizer_.set(alpha, *this);
    // A per-visit step size is folded into the trace, so switching to or from one must clear it.
    if (step_sizer_.per_visit() != was_per_visit) end_episode();
  }

  double step_size_at(int64_t step) const override { return step_sizer_.in_use(step); }
  double last_alpha() const { return step_sizer_.last(); }
  double largest_reward_seen() const final { return guard_.largest_reward(); }

  void end_episode() override { decay_ = 0; }

  void reset() override {
    step_sizer_.reset();
    guard_.reset();
    decay_ = 0;
  }

  void serialize(Archive& archive) override {
    step_sizer_.serialize(archive);
    guard_.serialize(archive);
    archive.scalar("td.decay", decay_);
  }

 protected:
  // The factor γλρ that decays the trace. Watkins's Q(λ) cuts the trace after a non-greedy action.
  double decay_for(const Transition& e) const {
    return traits_.target == Target::greatest && !e.was_greedy ? 0 : decay_ * e.trace_ratio;
  }

  double target_of(const Transition& e, double next_value) const {
    return level().centered(e.reward, e.discount) + e.discount * next_value;
  }
  double target_of(const Transition& e) const { return target_of(e, e.next_value); }

  double lam_;
  double decay_ = 0;  // γλ of the last transition, applied when the next one arrives
  StepSizer step_sizer_;
  DivergenceGuard guard_;
};

// A rule with linear weights, which `Store` keeps together with their eligibility trace.
template <class Store>
class LinearRule : public SteppedRule {
 public:
  LinearRule(FeaturesPtr features, int64_t n_actions, const TdOptions& options)
      : SteppedRule(std::move(features), n_actions, options), store_(*this) {
    traits_.thread_safe_values = true;
    traits_.needs_restraint =
        options.target == Target::expected || options.target == Target::greatest;
  }

  const Store& store() const { return store_; }
  void values(const FeatureVector& x, double* out) override { store_.values(x, out); }
  void prefetch(const FeatureVector& x) const override { store_.prefetch(x); }
  void get_weights(std::span<double> out) final { store_.get_weights(out); }

  void column_values(const FeatureVector& x, int width, double* out) final {
    if constexpr (requires { store_.column_values(x, width, out); }) {
      store_.column_values(x, width, out);
    } else {
      Rule::column_values(x, width, out);
    }
  }

  void add_to_weights(std::span<const double> direction, std::span<const double> amounts) final {
    store_.add_to_every_column(direction, amounts[0]);
  }

  void end_episode() override {
    store_.decay(0);
    decay_ = 0;
  }

  std::any take_episode() override {
    return Episode{store_.take_trace(), std::exchange(decay_, 0), step_sizer_.trace_state()};
  }

  void put_episode(std::any& any) override {
    const auto& episode = std::any_cast<Episode&>(any);
    store_.put_trace(episode.trace);
    decay_ = episode.decay;
    step_sizer_.set_trace_state(episode.trace_state);
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& episode = episode_in<Episode>(archive, any);
    store_.serialize_trace(archive, episode.trace);
    archive.scalar("decay", episode.decay);
    archive.records("trace_state", std::span(&episode.trace_state, 1));
  }

  void reset() override {
    // Skip clearing a large table whose weights are still all zero, as a new learner's are.
    if (guard_.has_seen_values()) store_.reset();
    store_.decay(0);
    SteppedRule::reset();
  }

  void set_weights(std::span<const double> weights) override {
    store_.set_weights(weights);
    guard_.observe_assigned(weights);
    decay_ = 0;
  }

  void serialize(Archive& archive) override {
    store_.serialize(archive);
    SteppedRule::serialize(archive);
  }

 protected:
  // The α for this transition. A step of size 1 moves the value by gain·x·x times the TD error.
  [[gnu::always_inline]] double step_size(const Transition& e, double decay,
                                          bool accumulates = true, double gain = 1) {
    return step_sizer_.size(e, decay, accumulates, [&](const FeatureVector& x, int action) {
      return gain * store_.squared_norm(x, action);
    });
  }

  Store store_;

 private:
  struct Episode {
    typename Store::Trace trace;
    double decay;
    StepSizer::TraceState trace_state;
  };
};

// Makes the rule on the store that suits the features.
template <template <class> class R, class... Options>
RulePtr on_store(FeaturesPtr features, const Options&... options) {
  if (features->traits().layout == Layout::dense) {
    return with_inlined_step<R<DenseStore>>(std::move(features), options...);
  }
  return with_inlined_step<R<SparseStore>>(std::move(features), options...);
}

}  // namespace fastvfa
