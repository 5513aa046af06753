#include "fastvfa/policies/held_actions.hpp"

namespace fastvfa {
namespace {

constexpr double kLongestHold = 100;

// A hold lasts k steps or more with probability 1/k, so every time scale gets a like share of
// steps.
int draw_hold(Random& random) {
  return static_cast<int>(std::min(1 / (1 - random.uniform()), kLongestHold));
}

}  // namespace

void HeldActions::choose(const Branches& branches, const Policy& policy, const double* values,
                         Mask mask, Random& random, int* action) {
  entries_.resize(branches.count());
  steps_left_.resize(branches.count());
  for (int branch = 0; branch < branches.count(); ++branch) {
    int &entry = entries_[branch], &left = steps_left_[branch];
    if (left == 0 || (mask && !mask[entry])) {
      const bool explores = random.uniform() < policy.epsilon;
      const Policy drawn{explores ? 1.0 : 0.0, policy.temperature};
      entry = branches.start(branch) + drawn.choose(branches.of(branch, values, mask), random);
      left = explores ? draw_hold(random) : 1;
    }
    --left;
    action[branch] = entry;
  }
}

void HeldActions::serialize(Archive& archive, const Branches& branches) {
  archive.growing("held.steps_left", steps_left_);
  if (steps_left_.empty()) return;
  archive.growing("held.entries", entries_);
  Archive::check(std::ssize(steps_left_) == branches.count() &&
                     std::ranges::min(steps_left_) >= 0 && entries_.size() == steps_left_.size() &&
                     branches.holds(entries_.data()),
                 "held.entries");
}

}  // namespace fastvfa
