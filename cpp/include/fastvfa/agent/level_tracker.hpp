// Learns a rule's `Level` from its TD errors, and with it the reward rate.
//
// Raising every value by Δ lowers a TD error by (1 − γ)Δ. So the shift that zeroes the mean error
// is Σδ / Σ(1 − γ), which is LSTD on a single constant feature. The tracker sums both over a window
// of transitions, and then takes a step of recursive least squares. This is reward centring (Naik,
// Wan, Tomar and Sutton 2024), with a step size that suits the horizon that the data show.
#pragma once

#include <optional>
#include <vector>

#include "fastvfa/agent/boost_tracker.hpp"
#include "fastvfa/agent/level_gate.hpp"
#include "fastvfa/agent/ratio_limit.hpp"
#include "fastvfa/agent/stall_detector.hpp"
#include "fastvfa/features/constant_fit.hpp"
#include "fastvfa/policies/optimism.hpp"
#include "fastvfa/rules/capabilities.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

struct LevelOptions {
  double initial_value = 0;
  bool average_reward = false;
  bool adapts = false;  // the step size is the default, so the update need not be the textbook's
  Optimism::Options optimism{};
};

class LevelTracker {
 public:
  // `rule` must outlive this object.
  explicit LevelTracker(Rule& rule);

  // Changing `initial_value` resets the level.
  void configure(const LevelOptions& options);
  const LevelOptions& options() const { return options_; }

  // Whether it needs to see the transitions.
  bool active() const { return active_; }

  // Whether a plain step will do: it is inactive, or only has one output's sums to add to.
  bool allows_plain_steps() const { return plain_ || !active_; }

  // The factor, besides γλ, by which the trace carries into a transition with this importance
  // ratio.
  [[gnu::always_inline]] double trace_ratio(double rho, double discount) {
    if (ratios_.is_idle(rho)) [[likely]] {
      return lambda_share_;
    }
    const double limited = ratios_.take(rho, discount * rule_.traits().lam);
    return options_.adapts ? limited : rho;
  }

  // The boosts are renewed at the end of the same windows as the level.
  BoostTracker& boosts() { return boosts_; }

  // Whether the boosts are being found, and so may hold a transition to be faulty.
  bool knows_scales() const { return knows_scales_; }

  // Takes in a transition that the rule has just learned. Returns whether `adjust` is due.
  // `is_known_plain` says that the caller has already checked `allows_plain_steps`.
  [[gnu::always_inline]] bool observe(const Transition& t, const WeightedError& found,
                                      bool is_known_plain = false) {
    if (is_known_plain || plain_) [[likely]] {
      sums_[0].add(sample_of(t, found.error), decay_for(t), weight_of(t, found));
    } else {
      // A copy lets the caller keep its own transition in registers.
      observe_generally(Transition(t), WeightedError(found));
    }
    if (raising_) optimism_.observe(t.reward, t.discount == 0);
    return --until_adjustment_ <= 0;
  }

  // Adds to the last transition's error, as `Rule::revise` does.
  void revise(double correction) {
    sums_[0].error += sums_[0].trace * correction;
    sums_[0].telescoped += sums_[0].trace * correction;
  }

  // Moves the level. Returns how far the values that the rule itself gives have risen.
  double adjust(const WindowEnd& last);

  // Each output's estimate, without the margin that optimism adds to the rate in use.
  std::vector<double> reward_rates() const;

  // The part of a TD error that is kept from the rule, because the level has yet to take it up.
  double withheld(size_t output) const {
    return rule_.levels()[output].rate - memories_[output].reward_rate;
  }

  // What optimism is taking from each reward.
  double margin() const { return raising_ ? margin_ : 0; }

  // The last TD errors of a rule with several outputs, with those parts put back.
  std::span<const double> output_errors() const { return active_ ? errors_ : outputs_->errors(); }

  // Takes the place of `observe` for a transition that is passed over.
  void pass_over() { errors_.assign(sums_.size(), 0); }

  void end_episode() { ratios_.end_episode(); }
  void reset();

  // Restores the level that assigned weights leave out, which is zero if they can hold it.
  void note_assigned_weights();

  void serialize(Archive& archive);

 private:
  // One transition, as one output saw it.
  struct Sample {
    double discount;
    double error;               // the rule's own
    double telescoped;          // the same with the state's value from before the last update
    double here = 1, next = 1;  // the constant feature, which a fitted one is only close to
  };

  // One output's sums over the window. `trace` is the constant feature's eligibility trace e.
  //
  // An update moves the value of the state that comes next, which biases the mean TD error by an
  // amount of the order of α, and the horizon would magnify that. In the telescoped errors each
  // value is added once and taken away once, so their sum is free of it.
  struct Sums {
    double trace = 0, discount = 0;
    double weight = 0, error = 0, telescoped = 0, slope = 0;  // Σe, Σeδ twice, and Σe(1 − γ)
    double ends = 0, discounting = 0;

    [[gnu::always_inline]] void add(const Sample& s, double lam, double increment) {
      trace = lam * discount * trace + increment * s.here;
      weight += trace;
      error += trace * s.error;
      telescoped += trace * s.telescoped;
      slope += trace * (s.here - s.discount * s.next);
      discount = s.discount;
      if (s.discount == 0) ++ends;
      discounting += 1 - s.discount;
    }
  };

  // One output's memory of earlier windows.
  struct Memory {
    // Over the recent past. The means are corrected for the shifts that have been made since.
    double weight = 0, slope = 0, mean_error = 0, mean_telescoped = 0, squared_telescoped = 0;
    // The sum of the slopes that the estimate rests on, which reaches farther back.
    double evidence = 0;
    double reward_rate = 0;
    double ends = 0, discounting = 0;  // sums over all time

    // How many horizons have passed by discounting alone, without the terminations.
    double horizons() const { return std::max(discounting - ends, 0.0); }
  };

  // What optimism takes from each reward, and the rule's own value of the last state and action.
  // Both are zero once it has stopped raising values.
  struct Search {
    double margin = 0, value = 0;
  };

  [[gnu::always_inline]] double decay_for(const Transition& t) const {
    return !t.continues || (cuts_trace_ && !t.was_greedy) ? 0 : lam_ * t.trace_ratio;
  }

  [[gnu::always_inline]] Sample sample_of(const Transition& t, double error) const {
    const double telescoped = rule_.levels()[0].centered(t.reward, t.discount) +
                              t.discount * t.next_value - t.prior_value;
    const bool has_prior = t.continues && rule_.traits().target != Target::none;
    return {t.discount, error, has_prior ? telescoped : error};
  }

  [[gnu::always_inline]] double weight_of(const Transition& t, const WeightedError& found) const {
    return found.weight * ratios_.clipped(t.rho);
  }

  void observe_generally(const Transition& t, const WeightedError& found);
  bool remember(size_t output);
  bool has_changed(size_t output) const;
  double kept_share(const Memory& memory, double forgetting) const;
  void start_search(const Optimism::Options& options, int64_t step);
  Search search(const WindowEnd& last);
  double value_taken(const FeatureVector& x, const int* entries, size_t output);
  double follow(size_t output, const Search& search, const WindowEnd& last);
  void start_window();

  Rule& rule_;
  const OutputErrors* outputs_;
  LevelOptions options_;
  bool active_ = false, plain_ = false, knows_scales_ = false, cuts_trace_;
  double lam_ = 0;

  std::vector<Sums> sums_;
  std::vector<Memory> memories_;
  int64_t age_ = 0, window_ = 0, until_adjustment_ = 0;
  bool restarting_ = false;  // the last transition was a termination
  double most_active_ = 1;   // the most features that one state has had

  double next_constant_ = 0;  // the constant feature in the state that comes next, or else zero

  LevelGate gate_;
  RatioLimit ratios_;
  Optimism optimism_;
  bool raising_ = false;
  double lambda_share_ = 1, margin_ = 0;
  StallDetector stalls_;
  BoostTracker boosts_;
  std::optional<ConstantFit> constant_;  // if the rule's weights have to hold the level
  std::vector<double> errors_, values_, shifts_;
};

}  // namespace fastvfa
