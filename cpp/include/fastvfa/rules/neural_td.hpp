// Prediction by semi-gradient TD(λ) on the native network.
#pragma once

#include "fastvfa/networks/network.hpp"
#include "fastvfa/td/td.hpp"

namespace fastvfa {

RulePtr neural_td(const NetworkInput& input, const NetworkOptions& network,
                  const TdOptions& options);

}  // namespace fastvfa
