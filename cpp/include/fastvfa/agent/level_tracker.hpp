// Learns a rule's `Level` from its TD errors, and with it the reward rate and an agent's optimism.
//
// Raising every value by Δ lowers a TD error by (1 − γ)Δ. So the shift that zeroes the mean error
// is Σδ / Σ(1 − γ), which is LSTD on a single constant feature. The tracker sums both over a window
// of transitions, and then takes a step of recursive least squares. This is reward centring (Naik,
// Wan, Tomar and Sutton 2024), with a step size that suits the horizon that the data show.
#pragma once

#include <optional>
#include <vector>

#include "fastvfa/features/constant_fit.hpp"
#include "fastvfa/rules/capabilities.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

struct LevelOptions {
  double initial_value = 0;
  bool average_reward = false;
  bool adapts = false;  // the step size is the default, so the update need not be the textbook's
  double optimism = 0;  // a multiple of the default amount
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

  // The factor, besides γλ, by which the trace carries into a transition with this importance
  // ratio.
  [[gnu::always_inline]] double trace_ratio(double rho, double discount) {
    return rho == 1 && heaviest_ <= 1 ? 1 : limited_ratio(rho, discount);
  }

  // Takes in a transition that the rule has just learned. Returns whether `adjust` is due.
  [[gnu::always_inline]] bool observe(const Transition& t, const WeightedError& found) {
    if (plain_) [[likely]] {
      sums_[0].add(t, t.reward, t.discount, found, decay_for(t));
    } else {
      observe_generally(t, found);
    }
    return --until_adjustment_ <= 0;
  }

  // Moves the level. Returns how far the values that the rule itself gives have risen.
  double adjust(const Transition& last);

  // Each output's estimate, without the margin that optimism adds to the rate in use.
  std::vector<double> reward_rates() const;

  void end_episode();
  void reset();

  // Restores the level that assigned weights leave out, which is zero if they can hold it.
  void note_assigned_weights();

  void serialize(Archive& archive);

 private:
  // One output's sums over the window. `trace` is the constant feature's eligibility trace e.
  struct Sums {
    double trace = 0, discount = 0;
    double weight = 0, error = 0, slope = 0;  // Σe, Σeδ and Σe(1 − γ)
    double reward = 0, squared_reward = 0, ends = 0;

    // `here` and `next` are the constant feature in the two states, which a fitted one is only
    // close to.
    [[gnu::always_inline]] void add(const Transition& t, double paid, double gamma,
                                    const WeightedError& found, double lam, double here = 1,
                                    double next = 1) {
      trace = lam * discount * trace + t.rho * found.weight * here;
      discount = gamma;
      weight += trace;
      error += trace * found.error;
      slope += trace * (here - gamma * next);
      reward += paid;
      squared_reward += paid * paid;
      ends += !t.next_x;
    }
  };

  // One output's memory of earlier windows, which fades as they age.
  struct Memory {
    double slope = 0, weight = 0, rate = 0;
    double steps = 0, reward = 0, squared_reward = 0, ends = 0;
  };

  double decay_for(const Transition& t) const {
    return cuts_trace_ && !t.was_greedy ? 0 : lam_ * t.trace_ratio;
  }

  double limited_ratio(double rho, double discount);
  void observe_generally(const Transition& t, const WeightedError& found);
  FeatureVector features_of(const FeatureVector& x, int action) const;
  void remember(size_t output, double kept);
  double optimism_margin(const Transition& last) const;
  double shift_for(size_t output, double margin, int64_t step) const;
  void start_window();

  Rule& rule_;
  const OutputErrors* outputs_;
  LevelOptions options_;
  bool active_ = false, plain_ = false, cuts_trace_;
  double lam_ = 0;

  std::vector<Sums> sums_;
  std::vector<Memory> memories_;
  int64_t age_ = 0, window_ = 0, until_adjustment_ = 0;
  double heaviest_ = 0;      // the largest product of ratios that is left in the trace
  bool restarting_ = false;  // the last transition was a termination
  double most_active_ = 1;   // the most features that one state has had

  FeatureScales scales_;
  std::optional<ConstantFit> constant_;  // if the rule's weights have to hold the level
  std::vector<double> scratch_;
};

}  // namespace fastvfa
