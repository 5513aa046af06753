// Keeps importance ratios from swamping a trace.
//
// Products of ratios can have infinite variance, which would hold the default step size near zero.
// So λ is lowered for a step whenever the product grows too large. The cut depends only on earlier
// actions, so on a table it adds no bias.
#pragma once

#include <algorithm>

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

class RatioLimit {
 public:
  // Whether this ratio can leave the trace as it is, so that `take` need not be called.
  bool is_idle(double rho) const { return rho == 1 && heaviest_ <= 1; }

  // Notes a transition's ratio, and returns the factor by which the earlier trace may carry into
  // it. `decay` is the γλ with which the trace will carry into the next.
  [[gnu::noinline]] double take(double rho, double decay) {
    // An unheard-of ratio would also magnify a trace that was laid down under larger step sizes.
    const double usual = clipped(rho);
    peak_ = std::max(peak_, std::min(rho, 2 * peak_));
    const double ratio = heaviest_ > kHeaviest ? usual * kHeaviest / heaviest_ : usual;
    heaviest_ = std::max(ratio * heaviest_, rho) * decay;
    return ratio;
  }

  // The ratio, or less if it is far larger than any before it.
  double clipped(double rho) const {
    return rho <= 1 ? rho : std::min(rho, std::max(2 * peak_, kHeaviest));
  }

  bool has_seen_off_policy() const { return peak_ > 1; }
  void end_episode() { heaviest_ = 0; }

  void serialize(Archive& archive) {
    archive.scalar("heaviest", heaviest_);
    archive.scalar("peak_ratio", peak_);
  }

 private:
  // The largest product of ratios that the trace carries on with.
  static constexpr double kHeaviest = 10;

  double heaviest_ = 0;  // the largest product of ratios that is left in the trace
  double peak_ = 1;      // the largest ratio so far, outliers aside
};

}  // namespace fastvfa
