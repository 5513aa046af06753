// Prediction by semi-gradient TD(λ) on the native network.
#pragma once

#include "fastvfa/neural/network.hpp"
#include "fastvfa/td/td.hpp"

namespace fastvfa {

std::shared_ptr<TdEstimator> neural_td(const NetworkInput& input, const MlpOptions& network,
                                       const TdOptions& options);

}  // namespace fastvfa
