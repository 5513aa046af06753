// Finds the dense features that only count, as a row number or a date does.
#pragma once

#include <vector>

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

class FeatureTrends {
 public:
  explicit FeatureTrends(size_t n_features) : n_features_(n_features) {}

  // Takes a transition, whose `next` is null after a termination. They must come in time order.
  void observe(const double* x, double reward, const double* next);

  // The features that have only risen or only fallen, within episodes too, and that do not clearly
  // predict the reward. They are in ascending order.
  std::vector<int32_t> counters() const;

  // From now on, no feature is held to be a counter.
  void give_up();

  bool empty() const { return trends_.empty(); }
  double latest(size_t feature) const { return trends_[feature].latest; }

  void serialize(Archive& archive);

 private:
  // A running mean, and the sum of the squared deviations from it (Welford 1962).
  struct Moments {
    double mean = 0, squares = 0;

    // Returns the value's deviation from the earlier mean.
    double add(double value, double share) {
      const double deviation = value - mean;
      mean += share * deviation;
      squares += deviation * (value - mean);
      return deviation;
    }
  };

  struct Trend {
    double latest = 0, rises = 0, falls = 0;
    double moves = 0;  // the changes from a state to the next one of its episode
    Moments moments{};
    double with_reward = 0;  // the sum of the products of its deviations and the reward's
  };

  void drop_turned();

  size_t n_features_;
  std::vector<Trend> trends_;
  std::vector<int32_t> unturned_;  // the features that have not both risen and fallen, in order
  double count_ = 0;
  Moments reward_;
};

}  // namespace fastvfa
