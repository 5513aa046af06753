// Turns a `StepSize` into the α of each step.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "fastvfa/td/td.hpp"
#include "stores/store.hpp"

namespace fastvfa {

class StepSizer {
 public:
  explicit StepSizer(const Rule& owner)
      : pace_(owner.schedule_pace),
        columns_(owner.columns()),
        least_norm_(owner.features()->traits().unit ? 1 : 1e-80) {}

  void set(const StepSize& alpha, const Rule& owner) {
    alpha.schedule.checked(kLargestNumber, "alpha");
    const bool counts = alpha.kind == StepSize::Kind::per_visit;
    const Features::Traits& traits = owner.features()->traits();
    require(!counts || (traits.layout == Layout::binary && traits.capacity == 1 && traits.distinct),
            "a step size per visit needs table-lookup features");
    sign_changes_.resize(counts ? owner.n_weights() : 0);
    alpha_ = alpha;
    // An agent gains by long steps, which its schedule soon shortens unless it counts visits. The
    // rule within a branched agent has one action, like a predictor, and is as cautious.
    traced_gain_ = counts || owner.n_actions() == 1 ? kSafeGain : kLargestGain;
  }

  bool is_relative() const { return alpha_.kind != StepSize::Kind::absolute; }
  double mean_norm() const { return state_.mean_norm; }
  bool per_visit() const { return alpha_.kind == StepSize::Kind::per_visit; }

  // The first few steps may be longer, since they have no time to build on each other's errors.
  static bool is_early(const Transition& e) { return e.step < 32; }

  // Returns α for this transition. `decay` is the factor that the trace has just been scaled by,
  // and `accumulates` says whether a state's visits add up in it. `squared_norm(x, action)` returns
  // how far a step of size 1 moves that value, per unit of TD error.
  template <class Norm>
  [[gnu::always_inline]] double size(const Transition& e, double decay, bool accumulates,
                                     Norm squared_norm) {
    if (!is_relative()) return last_ = alpha_.schedule.at(e.step);
    const double alpha = relative_size(e, decay, accumulates, squared_norm(e.x, e.action));
    if (!e.next_x || e.next_x->layout == Layout::binary || least_norm_ == 1) return last_ = alpha;

    // A cap on the steps out of a large state, but not on those into it, would weight the states as
    // another policy does, and TD can then diverge. Only features in the user's units vary that
    // much.
    const double next_norm = squared_norm(*e.next_x, e.bootstrap_action());
    return last_ = std::min(alpha, largest_gain(e, decay) / (state_.most_visits * next_norm));
  }

  // What `size` last returned. A rule that learns later may not have called it for this step.
  double last() const { return last_; }
  double in_use(int64_t step) const { return is_relative() ? last_ : alpha_.schedule.at(step); }

  // Caps a relative step size at 1 / x·x, the step that would remove the whole TD error.
  template <class Norm>
  double capped(double alpha, Norm squared_norm) const {
    if (!is_relative()) return alpha;
    return std::min(alpha, 1 / std::max(squared_norm(), least_norm_));
  }

  // Kesten's (1958) rule: a weight's schedule advances only when its TD error changes sign. Errors
  // of one sign mean that the value is still converging, so its step size should not shrink.
  void track_error_sign(double error, const Transition& e) {
    if (sign_changes_.empty()) return;
    int32_t& count = sign_changes(e);
    if (error == 0 || (error < 0) == (count & 1) || count > std::numeric_limits<int32_t>::max() - 4)
      return;
    count = (count + 2) ^ 1;
  }

  // The state that belongs to the open episode's trace, and is set aside with it.
  struct TraceState {
    double visits, recent_norm;
  };

  TraceState trace_state() const { return {state_.visits, state_.recent_norm}; }

  void set_trace_state(const TraceState& trace_state) {
    state_.visits = trace_state.visits;
    state_.recent_norm = trace_state.recent_norm;
  }

  void reset() {
    state_ = {};
    std::ranges::fill(sign_changes_, 0);
  }

  void serialize(Archive& archive) {
    archive.fixed("td.tallies", std::span(sign_changes_));
    Archive::check(std::ranges::all_of(sign_changes_, [](int32_t count) { return count >= 0; }),
                   "td.tallies");
    archive.scalar("td.visits", state_.visits);
    archive.scalar("td.most_visits", state_.most_visits);
    archive.scalar("td.norms", state_.norms);
    archive.scalar("td.usual_norm", state_.mean_norm);
    archive.scalar("td.recent_norm", state_.recent_norm);
  }

 private:
  // Repeated visits to a state accumulate in its trace, and one step then moves its value by
  // α·visits·‖x‖² times the TD error. That gain must stay below 2, or learning diverges. If states
  // last for many steps, it must stay below 1. Otherwise each state magnifies the next one's error,
  // and `Level::rate` raises the mean error that it should lower. Each limit leaves a quarter
  // spare.
  static constexpr double kLargestGain = 1.5, kSafeGain = 0.75;
  static constexpr double kNormWindow = 1000, kRatioCaution = 5;

  struct State {
    double visits = 0, most_visits = 1;
    double norms = 0, mean_norm = 0, recent_norm = 0;
  };

  double largest_gain(const Transition& e, double decay) const {
    return decay > 0 && !is_early(e) ? traced_gain_ : kLargestGain;
  }

  [[gnu::always_inline]] double relative_size(const Transition& e, double decay, bool accumulates,
                                              double given_norm) {
    const double scheduled = alpha_.schedule.after(
        pace_ * static_cast<double>(per_visit() ? sign_changes(e) / 2 : e.step));

    const double norm = std::max(given_norm, least_norm_);
    State& s = state_;
    // With tile coding x·x never changes, and so neither do its statistics.
    if (norm != s.mean_norm || norm != s.recent_norm) {
      if (given_norm == 0 && s.norms == 0) return 0;  // there is no scale or trace yet
      track_norm(norm, decay);
    }
    ++s.norms;
    // A large ratio magnifies the noise in the next value too, so it counts for more than its size.
    const double visit = e.rho * std::clamp(e.rho, 1.0, kRatioCaution);
    s.visits = accumulates ? decay * s.visits + visit : std::max(decay * s.visits, visit);
    s.most_visits = std::max({kPeakMemory * s.most_visits, s.visits, 1.0});
    return std::min(scheduled / s.mean_norm,
                    largest_gain(e, decay) / (s.most_visits * s.recent_norm));
  }

  // Dividing by a slow running mean of x·x keeps an outlier from stalling or biasing learning. The
  // cap that prevents overshoot uses the largest x·x that is still in the trace.
  [[gnu::always_inline]] void track_norm(double norm, double decay) {
    State& s = state_;
    // One state can at most double that mean, or it would take many windows to fall again.
    const double counted = s.norms > 0 ? std::min(norm, kNormWindow * s.mean_norm) : norm;
    s.mean_norm += (counted - s.mean_norm) * (1 / std::min(s.norms + 1, kNormWindow));
    s.recent_norm = std::max(norm, std::min(decay, 1.0) * s.recent_norm);
  }

  // Twice the number of sign changes in this weight's TD error, plus 1 if the last was negative.
  int32_t& sign_changes(const Transition& e) {
    return sign_changes_[e.x.indices[0] * columns_ + e.action];
  }

  const double& pace_;
  StepSize alpha_;
  State state_;
  int columns_;
  double traced_gain_ = kLargestGain;
  double least_norm_, last_ = std::numeric_limits<double>::quiet_NaN();
  std::vector<int32_t> sign_changes_;  // only for a step size per visit
};

}  // namespace fastvfa
