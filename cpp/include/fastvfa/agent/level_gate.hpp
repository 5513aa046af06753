// Decides whether a rule is better off if its level moves. `LevelTracker` finds how far.
#pragma once

#include <vector>

#include "fastvfa/agent/window_end.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class LevelGate {
 public:
  // What the transitions so far have shown, for one output.
  struct Record {
    double steps, ends, discounting;  // their number, the terminations among them, and Σ(1 − γ)
    double recent_error;
    bool has_seen_off_policy;
  };

  // Call it once for each window and output. `initial_value` is where the values started.
  bool is_open(Rule& rule, const Record& record, const WindowEnd& last, double initial_value);

  void serialize(Archive& archive);

 private:
  bool may_lift_neglected(Rule& rule, const WindowEnd& last, double initial_value);

  // Recent counts of states: those that were inspected, and those with a neglected action.
  double inspected_ = 0, neglected_ = 0;
  std::vector<double> values_;
};

}  // namespace fastvfa
