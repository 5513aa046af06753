// Stream Q(λ) (Elsayed, Vasan and Mahmood 2024): Watkins's Q(λ) on the native network.
#pragma once

#include "fastvfa/networks/network.hpp"
#include "fastvfa/rules/rule.hpp"
#include "fastvfa/td/td.hpp"

namespace fastvfa {

// The schedule of `options.alpha` is the most that one step may move any weight. The values
// that it reports come from an average of the weights over about `averaging` steps.
RulePtr stream_q(const NetworkInput& input, const Branches& branches, const NetworkOptions& network,
                 const TdOptions& options, double averaging);

}  // namespace fastvfa
