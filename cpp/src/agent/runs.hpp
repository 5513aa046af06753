// Lets a rule take a log's transitions many at a time, where one at a time would cost more in
// bookkeeping than in arithmetic.
#pragma once

#include <algorithm>
#include <vector>

#include "fastvfa/agent/learner.hpp"

namespace fastvfa {

// Consecutive transitions of a predictor, which differ only in their features and rewards.
struct Run {
  const FeatureRows& block;
  size_t first, count;  // the rows of `block` that they start from
  const double* rewards;
  double discount;
  // If set, each continues the episode of the one before, and leads to the next row of `block`.
  // Otherwise each is a whole episode, and the discount is zero.
  bool continues;
};

class RunLearning {
 public:
  virtual bool takes_runs() const = 0;

  // Has the same effect, bit for bit, as learning the transitions one by one. The rule has just
  // learned the one before them, from the same log.
  virtual void learn_run(const Run& run) = 0;

 protected:
  ~RunLearning() = default;
};

// Finds the runs in a checked log, and passes them to a rule that takes them.
class RunFinder {
 public:
  // `continues` is as `Learner::start_log` gives it.
  RunFinder(Rule& rule, const Transitions& data, const std::vector<uint8_t>& continues,
            double gamma)
      : rule_(dynamic_cast<RunLearning*>(&rule)),
        data_(data),
        continues_(continues),
        gamma_(gamma) {
    if (data.rho || data.discount || data.next_mask || (rule_ && !rule_->takes_runs())) {
      rule_ = nullptr;
    }
  }

  // Learns the run that starts at transition `at`, which is row `row` of the block, and returns its
  // length. A run leaves the learner's episode as open or closed as it was. It never holds the
  // block's first or last transition, so the learner can be interrupted as usual.
  size_t learn(const FeatureRows& block, size_t row, size_t at) const {
    if (!rule_ || row == 0 || row + 2 >= block.count) return 0;
    const bool continues = continues_[at];
    if (!continues && !data_.terminated[at - 1]) return 0;
    const uint8_t* flags = continues ? &continues_[at + 1] : data_.terminated + at;
    const size_t count = std::find(flags, flags + (block.count - row - 2), 0) - flags;
    if (count == 0) return 0;
    rule_->learn_run({block, row, count, data_.reward + at, continues ? gamma_ : 0, continues});
    return count;
  }

 private:
  RunLearning* rule_;
  const Transitions& data_;
  const std::vector<uint8_t>& continues_;
  double gamma_;
};

}  // namespace fastvfa
