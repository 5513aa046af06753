// Linear PGQ (O'Donoghue and others 2017): an actor-critic, mixed with Q-learning from replay.
//
// The weights give q̃ itself. With π = softmax(q̃/τ), v = Σπq̃ and the entropy H, that is the
// paper's q̃ = v + τ(log π + H). A TD error moves the preferences along τ∇log π for the actor, and
// moves every action's value equally for the critic.
#include "fastvfa/base/running_magnitude.hpp"
#include "fastvfa/policies/policy.hpp"
#include "fastvfa/rules/rules.hpp"
#include "replay/feature_replay.hpp"
#include "rules/linear_rule.hpp"
#include "rules/restraint.hpp"

namespace fastvfa {
namespace {

template <class Store>
class Pgq final : public LinearRule<Store>, public SoftmaxRule {
 public:
  Pgq(FeaturesPtr features, int64_t n_actions, const TdOptions& options, const PgqOptions& mix,
      const Random& random)
      : LinearRule<Store>(std::move(features), n_actions,
                          {options.alpha, options.lam, {}, Target::none}),
        mix_(mix),
        replay_(*this, mix.buffer_size, random),
        values_(n_actions),
        shares_(n_actions) {
    this->traits_.largest_reward = kLargestReplayReward;
    require_between(mix.eta, 0, 1, "eta");
    require_between(mix.batch_size, 1, 1e4, "batch_size");
  }

  double temperature() const override { return 0.1 * reward_magnitude_.get(); }

  [[gnu::noinline]] double learn(const Transition& e) override {
    Store& store = this->store_;
    if (mix_.eta > 0) replay_.add(e);
    reward_magnitude_.observe(e.reward);
    // ε-random actions on top of a softmax count as off-policy, so ε is left out of π.
    policy_ = e.exploration->at(e.step);
    if (e.exploration->rule_sets_temperature) policy_.temperature = temperature();
    if (policy_.temperature > 0) policy_.epsilon = 0;
    // It finds its own targets, so it also restrains them itself.
    restrains_ = may_need_restraint(e) && this->step_sizer_.is_relative();
    const double decay = restrains_ && leaves_policy(e) ? 0 : this->decay_for(e);
    store.decay(decay);
    const double alpha = this->step_size(e, decay, true, 2);
    const double error = error_of(e, e.next_x ? soft_value(*e.next_x, e.next_mask) : 0);
    for (int a = 0; a < this->n_actions(); ++a) store.add_trace(e.x, a, shares_[a]);
    store.step(alpha * (1 - mix_.eta) * error);
    this->decay_ = e.discount * this->lam_;

    for (int64_t i = 0; mix_.eta > 0 && i < mix_.batch_size; ++i) {
      Transition replayed = replay_.draw();
      replayed.step = e.step;
      if (replayed.next_x) store.values(*replayed.next_x, values_.data());
      const double best =
          replayed.discount == 0 ? 0 : ActionValues<>(values_, replayed.next_mask).greatest;
      const auto norm = [&] { return 2 * store.squared_norm(replayed.x, replayed.action); };
      const double amount = this->step_sizer_.capped(alpha, norm) * mix_.eta / mix_.batch_size *
                            error_of(replayed, best);
      for (int a = 0; a < this->n_actions(); ++a)
        store.add_weights(replayed.x, a, amount * shares_[a]);
    }
    return error;
  }

  void reset() override {
    LinearRule<Store>::reset();
    replay_.clear();
    reward_magnitude_ = RunningMagnitude();
  }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    replay_.serialize(archive);
    reward_magnitude_.serialize(archive, "pgq.reward");
    Archive::check(temperature() > 0, "pgq.reward");
  }

 private:
  // Whether the action is not among the best. With masks the best ones may not have been legal, and
  // a termination does not show whether there are masks.
  bool leaves_policy(const Transition& e) {
    if (e.next_mask || !e.next_x) return false;
    this->store_.values(e.x, values_.data());
    return values_[e.action] < std::ranges::max(values_);
  }

  // Returns v = Σπq̃. It leaves q̃ in `values_`, and π in `shares_`.
  double soft_value(const FeatureVector& x, Mask mask) {
    this->store_.values(x, values_.data());
    policy_.probabilities({values_, mask}, shares_.data());
    return std::inner_product(values_.begin(), values_.end(), shares_.begin(), 0.0);
  }

  // Returns the TD error, and leaves each action's share of the update in `shares_`.
  double error_of(const Transition& e, double next_value) {
    if (restrains_) next_value = feasible(next_value, e, *this);
    soft_value(e.x, nullptr);
    // When the actions share their weights, their values cannot all be moved equally. The critic
    // then follows the gradient of v, and the shares sum to a step on the taken action alone. A
    // search needs that step too.
    const bool shared = this->columns() < this->n_actions();
    for (double& share : shares_) share = shared || this->searching ? 0 : 1 - share;
    shares_[e.action] += 1;
    return this->guard_.checked(this->target_of(e, next_value) - values_[e.action], e);
  }

  PgqOptions mix_;
  Policy policy_;
  bool restrains_ = false;
  FeatureReplay replay_;
  RunningMagnitude reward_magnitude_;
  std::vector<double> values_, shares_;
};

}  // namespace

RulePtr pgq(FeaturesPtr features, int64_t n_actions, const TdOptions& options,
            const PgqOptions& mix, const Random& random) {
  return on_store<Pgq>(std::move(features), n_actions, options, mix, random);
}

}  // namespace fastvfa
