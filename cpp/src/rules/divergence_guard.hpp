// Throws DivergenceError when a TD error is far larger than any reward or assigned value.
#pragma once

#include <algorithm>

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class DivergenceGuard {
 public:
  explicit DivergenceGuard(const Rule& owner) : owner_(owner) {}

  void reset() { largest_value_ = largest_assigned_ = 0; }

  // Whether any nonzero reward, weight or level has been seen. Until then, the weights are all
  // zero.
  bool has_seen_values() const {
    return largest_value_ > 0 || largest_assigned_ > 0 || owner_.levels()[0].reach > 0;
  }

  // The largest of those so far.
  double scale() const {
    return std::max({largest_value_, largest_assigned_, owner_.levels()[0].reach});
  }

  double largest_reward() const { return largest_value_; }

  void observe_reward(double reward) {
    largest_value_ = std::max(largest_value_, std::abs(reward));
  }

  void observe_assigned(std::span<const double> weights) {
    for (const double w : weights) largest_assigned_ = std::max(largest_assigned_, std::abs(w));
  }

  [[gnu::always_inline]] double checked(double error, const Transition& e) {
    observe_reward(e.reward);
    if (!(std::abs(error) <= kDivergence * largest_value_)) [[unlikely]] {
      check_against_assigned(error, e.x.copy(), e.step);
    }
    return error;
  }

  void serialize(Archive& archive) {
    archive.scalar("td.largest_value", largest_value_);
    archive.scalar("td.largest_assigned", largest_assigned_);
  }

 private:
  // Weights that the caller assigned can also explain a large error. The value that they give grows
  // with the norm of the features.
  [[gnu::noinline]] void check_against_assigned(double error, const FeatureVector& x,
                                                int64_t step) {
    observe_reward(largest_assigned_ * std::sqrt(std::max(x.squared_norm(false), 1.0)));
    observe_reward(owner_.levels()[0].reach);
    if (std::abs(error) <= kDivergence * largest_value_) return;
    throw DivergenceError(message(
        "learning diverged at step ", step, ": the TD error is ", error,
        ", while no reward or assigned value passes ", largest_value_,
        ". The likely cause is a step size too large for these features, or off-policy updates; "
        "lower alpha or lam, or learn on-policy or with a gradient method such as TDC"));
  }

  const Rule& owner_;
  double largest_value_ = 0, largest_assigned_ = 0;
};

}  // namespace fastvfa
