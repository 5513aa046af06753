// A replay buffer of encoded transitions.
#pragma once

#include <optional>

#include "fastvfa/replay/agent_replay.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class FeatureReplay {
 public:
  FeatureReplay(const Rule& owner, int64_t capacity, const Random& random);

  void add(const Transition& e);

  // Draws a transition uniformly, with no `next_value`. It is valid until the next call.
  Transition draw();

  void clear();
  void serialize(Archive& archive);

 private:
  void start(size_t room);
  void pack(const FeatureVector& x, std::vector<std::byte>& row) const;
  void unpack(const std::vector<std::byte>& row, FeatureBuffer& x) const;

  const Rule& owner_;
  int64_t capacity_;
  Random random_;
  size_t room_ = 0, value_bytes_ = 0, index_bytes_ = 0;
  std::optional<AgentReplay> replay_;
  std::vector<std::byte> row_, next_row_;
  std::vector<uint8_t> mask_;
  FeatureBuffer x_, next_x_;
};

}  // namespace fastvfa
