// Actions with several dimensions, each of which is chosen apart from the others.
//
// A branch is one dimension's run of action values. An action takes one entry from every branch,
// and its value is the mean of theirs. So finding the best action costs the sum of the branches'
// sizes, and not their product (Seyde and others 2023). An ordinary agent has a single branch.
#pragma once

#include <vector>

#include "fastvfa/policies/policy.hpp"

namespace fastvfa {

class Branches {
 public:
  // Throws if there are no sizes, one is below 1, or they sum to more than a million.
  explicit Branches(const std::vector<int64_t>& sizes) {
    require(!sizes.empty(), "an action needs at least one dimension");
    for (const int64_t size : sizes) {
      require_between(size, 1, 1e6, "n_actions");
      require_between(starts_.back() + size, 1, 1e6, "the number of levels over all dimensions");
      starts_.push_back(static_cast<int>(starts_.back() + size));
    }
  }

  int count() const { return static_cast<int>(starts_.size()) - 1; }
  int n_values() const { return starts_.back(); }

  // A branch's entries are numbered from `start` up to, but not including, `end`.
  int start(int branch) const { return starts_[branch]; }
  int end(int branch) const { return starts_[branch + 1]; }

  // Whether each of an action's `count()` entries lies in its own branch.
  bool holds(const int* action) const {
    for (int branch = 0; branch < count(); ++branch) {
      if (action[branch] < start(branch) || action[branch] >= end(branch)) return false;
    }
    return true;
  }

  [[gnu::noinline]] void check_mask(Mask mask) const {
    for (int branch = 0; mask && branch < count(); ++branch) {
      fastvfa::check_mask(mask + start(branch), end(branch) - start(branch));
    }
  }

  // One branch's part of a state's values and mask. Its actions are numbered from zero.
  template <class Number>
  ActionValues<Number> of(int branch, const Number* values, Mask mask) const {
    const int first = start(branch);
    return {{values + first, values + end(branch)}, mask ? mask + first : nullptr};
  }

  // The value of an action.
  template <class Number>
  double mean(const Number* values, const int* action) const {
    double sum = 0;
    for (int branch = 0; branch < count(); ++branch) sum += values[action[branch]];
    return sum / count();
  }

  // The value of the best legal action.
  double greatest(const double* values, Mask mask) const {
    double sum = 0;
    for (int branch = 0; branch < count(); ++branch) sum += of(branch, values, mask).greatest;
    return sum / count();
  }

  // Writes the action that the policy draws.
  void choose(const Policy& policy, const double* values, Mask mask, Random& random,
              int* action) const {
    for (int branch = 0; branch < count(); ++branch) {
      action[branch] = start(branch) + policy.choose(of(branch, values, mask), random);
    }
  }

  // Writes the probability of each entry within its branch.
  void probabilities(const Policy& policy, const double* values, Mask mask, double* out) const {
    for (int branch = 0; branch < count(); ++branch) {
      policy.probabilities(of(branch, values, mask), out + start(branch));
    }
  }

 private:
  std::vector<int> starts_{0};
};

}  // namespace fastvfa
