#include "fastvfa/agent/level_gate.hpp"

namespace fastvfa {
namespace {

// Within this horizon a predictor's own steps find the level as quickly.
constexpr double kShortHorizon = 6;

// Another policy's transitions move the level once this few of their states neglect an action.
constexpr double kLittleNeglect = 0.05, kNeglectMemory = 0.95;

}  // namespace

bool LevelGate::is_open(Rule& rule, const Record& record, const WindowEnd& last,
                        double initial_value) {
  if (rule.n_actions() == 1) {
    // Off-policy, a whole return bootstraps after all.
    const bool bootstraps = rule.traits().needs_level || record.has_seen_off_policy;
    return bootstraps && record.discounting * kShortHorizon < record.steps;
  }
  if (last.source == Source::own || rule.traits().target == Target::sampled) return true;
  // In another policy's transitions, the errors also measure how much better the untaken actions
  // look. Nothing would correct that, and the level would magnify it by the horizon. So it moves
  // only if no action is neglected, and no frequent terminations hold the values in place.
  if (2 * record.ends >= record.discounting) return false;
  // Where steps have a cost, the best policy may terminate far sooner than the logged one did. A
  // rise would then be magnified by too long a horizon, and lift the states near the end for good.
  const bool may_overshoot = record.ends > 0 && last.reward < 0 && record.recent_error > 0;
  return !may_overshoot && !may_lift_neglected(rule, last, initial_value);
}

// Whether a level could lift an action that has not been learned above those that have. Where
// values have risen far enough to need a level, such an action shows as one that has risen far
// less.
bool LevelGate::may_lift_neglected(Rule& rule, const WindowEnd& last, double initial_value) {
  if (last.next_x) {
    values_.resize(rule.n_values());
    rule.values(*last.next_x, values_.data());
    double least = kLargestNumber, greatest = -kLargestNumber;
    for (int action = 0; action < rule.n_actions(); ++action) {
      if (last.next_mask && !last.next_mask[action]) continue;
      const double rise = values_[action] + rule.levels()[0].value - initial_value;
      least = std::min(least, rise);
      greatest = std::max(greatest, rise);
    }
    if (least != 0 || greatest != 0) {
      neglected_ = kNeglectMemory * neglected_ + (greatest > 0 && 2 * least <= greatest);
      inspected_ = kNeglectMemory * inspected_ + 1;
    }
  }
  return neglected_ >= kLittleNeglect * inspected_;
}

void LevelGate::serialize(Archive& archive) {
  archive.scalar("neglected", neglected_);
  archive.scalar("inspected", inspected_);
}

}  // namespace fastvfa
