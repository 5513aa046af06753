// The record of one run of learning, by windows of steps: rewards, TD errors, values, step sizes
// and exploration.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace fastvfa {

class Learner;

// Sums over the transitions that a learner has learned from.
struct Readings {
  double error = 0;  // of the TD errors' absolute values
  double value = 0;  // of the best action's value in each state
  double step_size = 0;
  int64_t without_step_size = 0;  // the number of transitions that had none
};

// It keeps the sums from the start of the run, as they stood at the end of each window. So no
// number depends on where the loop paused, and ten windows merge by dropping nine of their ends.
class Monitor {
 public:
  // The learner reports to the monitor for as long as this object lives. `is_punctual` says that
  // no transition waits to be learned, so a window need not either.
  class Watch {
   public:
    Watch(Monitor& monitor, Learner& learner, bool is_punctual = false);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    Monitor& monitor_;
  };

  // For each window: the steps and the sum of the rewards up to its end; the mean absolute TD
  // error, value and step size within it; and the exploration and optimism at its end.
  using Row = std::array<double, 7>;
  std::vector<Row> table() const;

  // The count of the run's steps at which the open window is full.
  int64_t window_end() const { return (std::ssize(rewards_) + 1) * window_; }

  // Ends the full window, given the sum of the rewards so far.
  void end_window(double total_reward);

  // Notes the learner's sums for each ended window whose transitions it has all learned.
  void take_readings() {
    if (notes_.size() < rewards_.size()) take_due_readings();
  }

  // The totals of the run, which the loop's caller keeps up to date.
  int64_t steps = 0;
  double reward = 0;

 private:
  struct Note {
    Readings sums;
    int64_t learned = 0;
    double exploration = 0, optimism = 0;
  };

  int64_t learned() const;
  Note note_now() const;
  void take_due_readings();

  Learner* learner_ = nullptr;
  bool is_punctual_ = false;
  int64_t window_ = 1, steps_at_watch_ = 0;
  std::vector<double> rewards_;
  std::vector<Note> notes_;
  Note latest_;  // from when the learner was last watched
};

}  // namespace fastvfa
