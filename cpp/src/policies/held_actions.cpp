#include "fastvfa/policies/held_actions.hpp"

namespace fastvfa {
namespace {

// Holds then take up about half of the random steps. The rest suit tasks that need a precise
// sequence of different actions.
constexpr double kHeldShare = 0.25, kLongestHold = 100;

// A hold lasts k steps or more with a probability that falls as 1/k, so that every time scale gets
// a like share of the steps.
int draw_hold(Random& random) {
  return static_cast<int>(std::clamp(2 * kHeldShare / (1 - random.uniform()), 1.0, kLongestHold));
}

}  // namespace

void HeldActions::choose(const Branches& branches, const Policy& policy, const FeatureVector& x,
                         const double* values, Mask mask, Random& random, int* action) {
  entries_.resize(branches.count());
  steps_left_.resize(branches.count());
  const auto is_holding = [&] { return std::ranges::max(steps_left_) > 0; };
  const int64_t digest = is_holding() ? x.digest() : 0;
  for (int branch = 0; branch < branches.count(); ++branch) {
    int &entry = entries_[branch], &left = steps_left_[branch];
    if (left == 0 || digest == digest_ || (mask && !mask[entry])) {
      const bool explores = random.uniform() < policy.epsilon;
      const Policy drawn{explores ? 1.0 : 0.0, policy.temperature};
      entry = branches.start(branch) + drawn.choose(branches.of(branch, values, mask), random);
      left = explores ? draw_hold(random) : 1;
    }
    --left;
    action[branch] = entry;
  }
  digest_ = digest == 0 && is_holding() ? x.digest() : digest;
}

void HeldActions::serialize(Archive& archive, const Branches& branches) {
  archive.growing("held.steps_left", steps_left_);
  if (steps_left_.empty()) return;
  archive.growing("held.entries", entries_);
  archive.scalar("held.digest", digest_);
  Archive::check(std::ssize(steps_left_) == branches.count() &&
                     std::ranges::min(steps_left_) >= 0 && entries_.size() == steps_left_.size() &&
                     branches.holds(entries_.data()),
                 "held.entries");
}

}  // namespace fastvfa
