// An agent's replay buffer. It knows which transitions came from a log, so a file can omit them.
#pragma once

#include "fastvfa/replay/buffer.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class AgentReplay {
 public:
  // An action is stored as an int32 for each branch. With `counts_steps`, one more follows, which
  // is the number of rewards in the transition's return.
  AgentReplay(ReplayOptions options, const Branches& branches, const Random& random);

  ReplayBuffer& buffer() { return buffer_; }
  const ReplayBuffer& buffer() const { return buffer_; }

  // Stores a transition. With `cut`, no n-step return continues past it.
  void add(const Transition& e, const std::byte* obs, const std::byte* next_obs, bool cut = false);

  // Grows if needed, so that `size` more transitions of a log overwrite none of that log.
  void make_room_for_log(int64_t size);

  void serialize(Archive& archive);

 private:
  AgentReplay(ReplayBuffer buffer, size_t n_actions)
      : buffer_(std::move(buffer)), n_actions_(n_actions) {}

  ReplayBuffer buffer_;
  size_t n_actions_;
  std::vector<int32_t> action_;
  std::vector<std::byte> from_log_;  // a flag for each slot that is in use
  int64_t log_size_ = 0;             // how many of the latest transitions came from a log
};

}  // namespace fastvfa
