// A ring buffer of transitions from one or more streams, with n-step returns.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "fastvfa/base/random.hpp"
#include "fastvfa/replay/frame_pool.hpp"
#include "fastvfa/replay/priorities.hpp"

namespace fastvfa {

// Rewards are summed in single precision.
inline constexpr double kLargestReplayReward = 1e30;

struct ReplayOptions {
  int64_t capacity = 0;  // over all streams
  size_t obs_bytes = 0, action_bytes = 0;
  int64_t n_step = 1, n_streams = 1;
  int64_t frame_stack = 1;  // the number of frames in an observation, oldest first
  std::optional<PriorityOptions> priorities{};
  bool counts_steps =
      false;  // an action ends in an int32, which rises with each step of its return
};

// A view of transitions to add, as a table of steps × streams in time order.
struct ReplayRows {
  size_t steps = 1;
  const std::byte *obs = nullptr, *action = nullptr, *next_obs = nullptr;
  const double* reward = nullptr;
  const uint8_t *terminated = nullptr, *truncated = nullptr;
  double discount = 1;
  const uint8_t* valid = nullptr;      // null means all
  const uint8_t* next_mask = nullptr;  // null means all
  size_t mask_width = 0;
};

// The arrays that `sample` fills, each with `rows` entries.
struct ReplayBatch {
  size_t rows = 0;
  std::byte *obs = nullptr, *action = nullptr, *next_obs = nullptr;
  float *reward = nullptr, *discount = nullptr, *weights = nullptr;
  uint8_t *terminated = nullptr, *next_mask = nullptr;  // masks only if the buffer has any
  int64_t* indices = nullptr;
};

class ReplayBuffer {
 public:
  // Identifies a transition. Numbers count up from zero, and each slot is reused after `capacity`
  // more transitions.
  struct Place {
    int64_t number = -1, slot = 0;
  };

  struct Stream {
    Place latest;
    std::vector<Place> window;  // transitions whose n-step return is incomplete, oldest first
  };

  ReplayBuffer(const ReplayOptions& options, const Random& random);
  ReplayBuffer(ReplayBuffer&&) = default;  // A copy would share its blocks.
  ReplayBuffer& operator=(ReplayBuffer&&) = default;

  const ReplayOptions& options() const { return options_; }
  int64_t size() const { return std::min(added_, options_.capacity); }
  size_t mask_width() const { return mask_width_; }

  // Stores the transitions, after checking them all. Throws std::invalid_argument for a bad reward
  // or mask, or if n_step > 1 and a transition does not follow on from the one before.
  void add(const ReplayRows& rows);

  // Ends the stream's episode, as if its last transition had been truncated.
  void end_episode(size_t stream) { streams_[stream].window.clear(); }

  // Swaps a stream's state for `other`, so that several episodes can take turns in one stream.
  // `other` must be empty, or come from this buffer.
  Stream exchange(size_t stream, Stream other) {
    return std::exchange(streams_[stream], std::move(other));
  }

  // Samples with replacement, and throws if the buffer is empty. `beta` is the exponent of the
  // importance weights, which are all 1 without priorities.
  void sample(const ReplayBatch& out, double beta);
  // Sets the priorities of sampled transitions. It assumes that the buffer has priorities, and
  // throws if an index or a priority is out of range.
  void update_priorities(std::span<const int64_t> indices, const double* priorities);

  // The slot that the next transition will take.
  int64_t next_slot() const { return slot_; }

  // Returns a buffer of another capacity with the transitions whose slots pass `keep`, oldest
  // first. A transition is also dropped if its n-step return ends in a dropped one.
  ReplayBuffer copied(int64_t capacity, const std::function<bool(int64_t)>& keep) const;

  void serialize(Archive& archive);

  // Writes or reads a stream that `exchange` gave.
  void serialize_stream(Archive& archive, Stream& stream) const {
    serialize_streams(archive, {&stream, 1});
  }

 private:
  // Each slot is a row of bytes: a `Return`, the action, obs and next_obs. Large observations are
  // stored as the ids of their frames.
  struct Return {
    float reward, discount;
    uint32_t last;  // 2 × the slot where the n-step return ends, plus 1 if it terminated
  };

  std::byte* row(int64_t slot) const { return rows_.get() + slot * row_bytes_; }
  Return& return_of(int64_t slot) const { return *reinterpret_cast<Return*>(row(slot)); }
  std::byte* obs_of(int64_t slot) const { return row(slot) + obs_at_; }
  std::byte* next_obs_of(int64_t slot) const { return obs_of(slot) + stored_bytes_; }
  bool is_kept(const Place& place) const { return place.number >= added_ - size(); }

  void check(const ReplayRows& rows) const;
  void check_continues(const ReplayRows& rows) const;
  bool holds(const std::byte* stored, const std::byte* obs) const;
  void make_masks(size_t width);
  void store_all(const ReplayRows& rows);
  void store(const ReplayRows& rows, size_t first, size_t count);
  void write_rows(const ReplayRows& rows, size_t first, size_t count) const;
  void extend_returns(Stream& stream, bool ends);
  void store_frames(const std::byte* obs, const std::byte* next_obs, const Stream& stream);
  void read(const std::byte* stored, std::byte* obs) const;
  void prefetch_rest(int64_t slot) const;
  void serialize_streams(Archive& archive, std::span<Stream> streams) const;
  void check_loaded();

  ReplayOptions options_;
  Random random_;
  std::optional<FramePool> frames_;
  std::optional<Priorities> priorities_;
  size_t stored_bytes_, obs_at_, row_bytes_;
  SharedBlock rows_;
  int64_t added_ = 0, slot_ = 0;
  std::vector<Stream> streams_;
  size_t mask_width_ = 0;
  SharedBlock masks_;
  std::vector<FramePool::Id> new_frames_;
};

}  // namespace fastvfa
