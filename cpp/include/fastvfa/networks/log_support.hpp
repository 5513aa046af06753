// Learns which actions a log takes in each state, as in discrete BCQ (Fujimoto and others 2019).
#pragma once

#include "fastvfa/networks/network.hpp"
#include "fastvfa/policies/branches.hpp"

namespace fastvfa {

class LogSupport {
 public:
  LogSupport(const NetworkInput& input, const Branches& branches, uint64_t seed);

  // Updates the classifier's input normalisation.
  void observe(const std::byte* row) { classifier_->observe(row, 0); }

  // Takes one gradient step on a minibatch. Returns a flag for each observation and action, set if
  // the log almost never takes that action there. The flags are valid until the next call. The
  // actions of successive rows start `stride` entries apart.
  std::span<const uint8_t> learn(const std::byte* rows, std::span<const int32_t> actions,
                                 size_t stride);

  void serialize(Archive& archive);

 private:
  Branches branches_;
  std::shared_ptr<QNetwork> classifier_;
  std::vector<float> scores_;
  std::vector<uint8_t> lacking_;
};

}  // namespace fastvfa
