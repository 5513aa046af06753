// Learns which actions a log takes in each state, as discrete BCQ does (Fujimoto and others 2019).
#pragma once

#include "fastvfa/networks/network.hpp"

namespace fastvfa {

class LogSupport {
 public:
  LogSupport(const NetworkInput& input, int n_actions, uint64_t seed);

  void observe(const std::byte* row) { classifier_->observe(row, 0); }

  // Takes a step on these rows. Returns, for each row and action, whether the log lacks it there.
  std::span<const uint8_t> learn(const std::byte* rows, std::span<const int32_t> actions);

  void serialize(Archive& archive);

 private:
  size_t n_actions_;
  std::shared_ptr<QNetwork> classifier_;
  std::vector<float> scores_;
  std::vector<uint8_t> lacking_;
};

}  // namespace fastvfa
