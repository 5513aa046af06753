// The ε-greedy policy over a row of action values, with masks and random ties.
#pragma once

#include <algorithm>
#include <limits>
#include <span>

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
  EpsilonGreedy(std::span<const double> values, Mask mask, double epsilon)
      : values_(values), mask_(mask), epsilon_(epsilon) {
    for (int action = 0; action < std::ssize(values); ++action) {
      if (!legal(action)) continue;
      if (values[action] > greatest_) {
        greatest_ = values[action];
        best_ = action;
        tied_ = false;
      } else if (values[action] == greatest_) {
        tied_ = true;
      }
    }
  }

  double greatest() const { return greatest_; }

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

  int choose(Random& random) const {
    if (epsilon_ > 0 && random.uniform() < epsilon_) return draw(random, false);
    return tied_ ? draw(random, true) : best_;
  }

 private:
  bool legal(int action) const { return !mask_ || mask_[action]; }

  int draw(Random& random, bool among_best) const {
    const auto eligible = [&](int action) {
      return legal(action) && (!among_best || values_[action] == greatest_);
    };
    int count = 0;
    for (int action = 0; action < std::ssize(values_); ++action) count += eligible(action);
    int64_t skip = random.below(count);
    for (int action = 0; action < std::ssize(values_); ++action) {
      if (eligible(action) && skip-- == 0) return action;
    }
    return best_;
  }

  std::span<const double> values_;
  Mask mask_;
  double epsilon_;
  double greatest_ = -std::numeric_limits<double>::infinity();
  int best_ = 0;
  bool tied_ = false;
};

}  // namespace fastvfa
