// Gives a long loop a chance every 50 ms to handle Ctrl-C or report progress.
#pragma once

#include <chrono>
#include <functional>

namespace fastvfa {

class InterruptCheck {
 public:
  // `pause` may throw to abandon the work.
  explicit InterruptCheck(std::function<void()> pause = {}) : pause_(std::move(pause)) {}

  // Whether it is time to pause. Call this or `tick` once per unit of work. It is cheap, because
  // most calls do not read the clock.
  bool due() { return --countdown_ == 0 && read_clock(); }

  void tick() {
    if (due()) pause();
  }

  void pause() {
    if (pause_) pause_();
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool read_clock();

  std::function<void()> pause_;
  int countdown_ = 1, stride_ = 1;
  Clock::time_point last_read_ = Clock::now(), last_due_ = last_read_;
};

}  // namespace fastvfa
