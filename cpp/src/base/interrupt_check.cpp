#include "fastvfa/base/interrupt_check.hpp"

#include <algorithm>

namespace fastvfa {

[[gnu::noinline]] bool InterruptCheck::read_clock() {
  using namespace std::chrono_literals;
  const auto now = Clock::now();
  // Read the clock less often while the work is fast, but recover quickly. Work can turn slow at
  // any moment, as it does when a network starts to train.
  stride_ = now - last_read_ < 1ms ? std::min(2 * stride_, 512) : std::max(stride_ / 8, 1);
  countdown_ = stride_;
  last_read_ = now;
  if (now - last_due_ < 50ms) return false;
  last_due_ = now;
  return true;
}

}  // namespace fastvfa
