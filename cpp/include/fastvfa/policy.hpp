// Policies over a row of action values, with masks and random ties.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "fastvfa/errors.hpp"
#include "fastvfa/random.hpp"
#include "fastvfa/transitions.hpp"

namespace fastvfa {

inline void check_mask(Mask mask, int n_actions) {
  require(!mask || std::any_of(mask, mask + n_actions, [](uint8_t legal) { return legal != 0; }),
          "the mask allows no action; expected at least one");
}

class EpsilonGreedy {
 public:
  // The mask must allow an action.
  [[gnu::always_inline]] EpsilonGreedy(std::span<const double> values, Mask mask, double epsilon)
      : values_(values), mask_(mask), epsilon_(epsilon) {
    if (values.size() >= kManyActions && !mask) {
      const auto [best, tied] = first_greatest(values);
      best_ = best;
      greatest_ = values[best];
      if (tied) runner_up_ = greatest_;
      return;
    }
    for (int action = 0; action < std::ssize(values); ++action) {
      if (!legal(action)) continue;
      // With no branch: which action wins is too noisy to predict.
      best_ += (action - best_) & -int{values[action] > greatest_};
      runner_up_ = std::max(runner_up_, std::min(values[action], greatest_));
      greatest_ = std::max(values[action], greatest_);
    }
  }

  double greatest() const { return greatest_; }
  int best() const { return best_; }

  double expected() const {
    double sum = 0;
    int count = 0;
    for (int action = 0; action < std::ssize(values_); ++action) {
      if (!legal(action)) continue;
      sum += values_[action];
      ++count;
    }
    return greatest_ + epsilon_ * (sum / count - greatest_);
  }

  [[gnu::always_inline]] int choose(Random& random) const {
    if (epsilon_ > 0 && random.uniform() < epsilon_) return draw(values_, mask_, kLowest, random);
    return runner_up_ < greatest_ ? best_ : draw(values_, mask_, greatest_, random);
  }

 private:
  static constexpr double kLowest = -std::numeric_limits<double>::infinity();

  // From here on, packets beat the plain loop.
  static constexpr size_t kManyActions = 24;

  // Its place, and whether another ties with it.
  static std::pair<int, bool> first_greatest(std::span<const double> values);

  bool legal(int action) const { return !mask_ || mask_[action]; }

  // One of the legal actions that are worth `least` or more. It is static, so that on the usual
  // path the policy never leaves the registers.
  [[gnu::noinline]] static int draw(std::span<const double> values, Mask mask, double least,
                                    Random& random) {
    const auto eligible = [&](int at) { return values[at] >= least && (!mask || mask[at]); };
    int count = 0;
    for (int action = 0; action < std::ssize(values); ++action) count += eligible(action);
    int64_t skip = random.below(count);
    for (int action = 0; action < std::ssize(values); ++action) {
      if (eligible(action) && skip-- == 0) return action;
    }
    return 0;
  }

  std::span<const double> values_;
  Mask mask_;
  double epsilon_;
  double greatest_ = kLowest, runner_up_ = kLowest;
  int best_ = 0;
};

// Writes the chance of each action. `chances` may be the values' own memory.
inline void softmax(std::span<const double> values, Mask mask, double temperature,
                    double* chances) {
  const double greatest = EpsilonGreedy(values, mask, 0).greatest();
  double sum = 0;
  for (size_t a = 0; a < values.size(); ++a) {
    const double gap = (values[a] - greatest) / temperature;
    sum += chances[a] = (mask && !mask[a]) || gap < -200 ? 0 : gap == 0 ? 1 : std::exp(gap);
  }
  for (size_t a = 0; a < values.size(); ++a) chances[a] /= sum;
}

// Overwrites the values.
inline int draw_from_softmax(std::span<double> values, Mask mask, double temperature,
                             Random& random) {
  softmax(values, mask, temperature, values.data());
  double left = random.uniform();
  int chosen = 0;
  for (int a = 0; a < std::ssize(values) && left >= 0; left -= values[a++]) {
    if (values[a] > 0) chosen = a;
  }
  return chosen;
}

}  // namespace fastvfa
