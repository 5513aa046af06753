// The best supported action, and its value, in each state that stored transitions bootstrap from.
#pragma once

#include <span>
#include <vector>

#include "least_squares/solved_on_demand.hpp"

namespace fastvfa {

class GreedyPolicy {
 public:
  // It starts as the logged policy, and fills in the support of `solution`. A termination leads to
  // the states of the rows in `starts`, or ends the task if there are none.
  GreedyPolicy(const EncodedRows& rows, std::span<const int64_t> starts, Solution& solution,
               InterruptCheck& interrupts);

  // Makes the policy greedy for these weights, and returns whether any action changed.
  bool improve(const Vector& weights, InterruptCheck& interrupts);

  int64_t n_starts() const { return std::ssize(starts_); }
  // The features of the policy's action in one of the starts.
  Terms start(int64_t at) const {
    return state(rows_.size() + at).at(actions[rows_.size() + at], shape_);
  }
  // The mean value of the starts, which follows a termination.
  double restart_value() const { return starts_.empty() ? 0 : values.tail(n_starts()).mean(); }

  // Σ (r − rate + γ·max q′ + (1 − γ)·restart value − q)²
  double squared_error(const Vector& weights, double rate) const;
  size_t fingerprint() const;

  // An entry for each transition's next state, and then one for each start.
  std::vector<int32_t> actions;
  Vector values;

 private:
  Terms state(int64_t entry) const {
    return entry < rows_.size() ? rows_.next_state(entry)
                                : rows_.state(starts_[entry - rows_.size()]);
  }

  const EncodedRows& rows_;
  std::span<const int64_t> starts_;
  Shape shape_;
  std::vector<uint8_t> allowed_;
};

}  // namespace fastvfa
