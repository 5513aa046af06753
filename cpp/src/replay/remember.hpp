// Adds a learner's experience to a buffer whose actions are int32.
#pragma once

#include "fastvfa/estimator.hpp"
#include "fastvfa/replay/buffer.hpp"

namespace fastvfa {

inline void remember(ReplayBuffer& buffer, const Experience& e, const std::byte* obs,
                     const std::byte* next_obs, size_t n_actions, uint8_t truncated = false) {
  const int32_t action = e.action;
  const uint8_t terminated = !e.next_x;
  buffer.add({.obs = obs,
              .action = reinterpret_cast<const std::byte*>(&action),
              .next_obs = next_obs,
              .reward = &e.reward,
              .terminated = &terminated,
              .truncated = &truncated,
              .discount = e.discount,
              .next_mask = e.next_mask,
              .mask_width = n_actions});
}

}  // namespace fastvfa
