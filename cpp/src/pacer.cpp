#include "fastvfa/pacer.hpp"

#include <algorithm>

namespace fastvfa {

bool Pacer::read_clock() {
  using namespace std::chrono_literals;
  const auto now = Clock::now();
  stride_ = now - last_read_ < 1ms ? std::min(2 * stride_, 4096) : std::max(stride_ / 2, 1);
  countdown_ = stride_;
  last_read_ = now;
  if (now - last_due_ < 50ms) return false;
  last_due_ = now;
  return true;
}

}  // namespace fastvfa
