// Prediction by semi-gradient TD(λ) on the native network.
#pragma once

#include "fastvfa/networks/network.hpp"
#include "fastvfa/td/td.hpp"

namespace fastvfa {

// A rule that can fit given values, each as an episode of one step.
class TargetFitting {
 public:
  // Prepares for these values, which exceed its own by `mean_error` on average. `are_first` says
  // that it has learned nothing yet.
  virtual void expect_targets(std::span<const double> values, double mean_error,
                              bool are_first) = 0;

 protected:
  ~TargetFitting() = default;
};

RulePtr neural_td(const NetworkInput& input, const NetworkOptions& network,
                  const TdOptions& options);

}  // namespace fastvfa
