// Centring dense features for a rule that cannot take a centred step on the user's own.
#pragma once

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

// Takes a linear rule with one output, which reads only the factors of its boosts. Returns one that
// learns as well from columns with large offsets, or the same one if its features are not dense.
RulePtr on_centered_features(RulePtr inner);

}  // namespace fastvfa
