// Optimism that finds the rewards' scale for itself.
//
// It takes a margin from each reward. The values that are visited then sink, the level rises to
// make up for it, and so all the other values rise. That draws the agent to what it has neglected.
#pragma once

#include <algorithm>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/base/errors.hpp"

namespace fastvfa {

class Optimism {
 public:
  struct Options {
    // In units of the rewards' spread: the first margin, and how far the untried actions may be
    // raised above the ones in use.
    double pace = 0, lead = 0;

    // The largest λ while the search lasts. A longer return would pass over the optimistic values
    // along its way, and they would never reach the states that lead there.
    double lam = 1;
  };

  // Whether it still adds a margin after this many steps.
  static bool is_raising(const Options& options, int64_t step);

  // Whether the values that it has raised still have to be passed back with care, as `lam` says.
  static bool is_searching(const Options& options, int64_t step);

  void observe(double reward, bool terminated) {
    ++seen_.steps;
    seen_.reward += reward;
    seen_.squared_reward += reward * reward;
    seen_.ends += terminated;
    seen_.window_peak = std::max(seen_.window_peak, reward);
  }

  // Returns the margin for the next window of steps. `gap` is how far the value of the latest
  // action is below that of an untried one.
  double next_margin(const Options& options, int64_t step, double gap);

  // The most that a state could be worth, by the rewards up to the last margin. `horizon` is the
  // mean of 1 / (1 − γ), and is infinite if there is no discount.
  double ceiling(double horizon) const {
    return greatest_reward_ > 0 ? greatest_reward_ * horizon : 0;
  }

  void serialize(Archive& archive);

 private:
  struct Seen {
    double steps = 0, reward = 0, squared_reward = 0, ends = 0;  // sums over all time
    double window_peak = -kLargestNumber;  // the greatest reward since the last margin
  };

  Seen seen_;
  double gap_ = 0;              // a running mean
  double prize_ = 0;            // the most by which a rare, large reward has passed the mean
  double greatest_reward_ = 0;  // of all before the last margin, or zero if none was positive
  bool short_of_lead_ = true;
};

}  // namespace fastvfa
