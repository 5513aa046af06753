#include "fastvfa/replay/agent_replay.hpp"

namespace fastvfa {
namespace {

ReplayOptions with_int32_actions(ReplayOptions options, const Branches& branches) {
  require(options.capacity >= 1, "buffer_size must be at least 1, got ", options.capacity);
  options.action_bytes = sizeof(int32_t) * (branches.count() + options.counts_steps);
  return options;
}

}  // namespace

AgentReplay::AgentReplay(ReplayOptions options, const Branches& branches, const Random& random)
    : buffer_(with_int32_actions(options, branches), random),
      n_actions_(branches.n_values()),
      action_(branches.count() + options.counts_steps, 1) {}

void AgentReplay::add(const Transition& e, const std::byte* obs, const std::byte* next_obs,
                      bool cut) {
  std::copy_n(e.entries(), action_.size() - buffer_.options().counts_steps, action_.begin());
  const uint8_t terminated = !e.next_x, truncated = cut;
  const int64_t slot = buffer_.next_slot();
  buffer_.add({.obs = obs,
               .action = reinterpret_cast<const std::byte*>(action_.data()),
               .next_obs = next_obs,
               .reward = &e.reward,
               .terminated = &terminated,
               .truncated = &truncated,
               .discount = e.discount,
               .next_mask = e.next_mask,
               .mask_width = n_actions_});
  from_log_.resize(buffer_.size());
  from_log_[slot] = std::byte{e.source == Source::log};
  log_size_ = e.source == Source::log ? std::min(log_size_ + 1, buffer_.size()) : 0;
}

void AgentReplay::make_room_for_log(int64_t size) {
  const int64_t capacity = buffer_.options().capacity, oldest = buffer_.next_slot();
  if (log_size_ + size <= capacity) return;
  // Growing by at least half keeps the total cost of copying linear in the log's length.
  buffer_ = buffer_.copied(std::max(log_size_ + size, capacity + capacity / 2),
                           [](int64_t) { return true; });
  std::rotate(from_log_.begin(), from_log_.begin() + oldest, from_log_.end());
  from_log_.resize(buffer_.size());
}

void AgentReplay::serialize(Archive& archive) {
  const bool has_log = std::ranges::count(from_log_, std::byte{1}) > 0;
  std::optional<AgentReplay> rest;
  if (archive.leaves_out(has_log)) {
    if (has_log) archive.report(Lost::log);
    const auto stays = [&](int64_t slot) {
      return !archive.leaves_out(from_log_[slot] != std::byte{0});
    };
    rest = AgentReplay(buffer_.copied(buffer_.options().capacity, stays), n_actions_);
  }
  AgentReplay& saved = rest ? *rest : *this;
  saved.buffer_.serialize(archive);
  saved.from_log_.resize(saved.buffer_.size());
  archive.fixed("replay.from_log", std::span(saved.from_log_));
  archive.bounded("replay.log_size", saved.log_size_, 0, saved.buffer_.size());
  const size_t width = buffer_.mask_width();
  Archive::check(width == 0 || width == n_actions_, "replay.masks");
}

}  // namespace fastvfa
