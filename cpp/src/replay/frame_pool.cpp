#include "fastvfa/replay/frame_pool.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace fastvfa {
namespace {

constexpr size_t kChunkBytes = 64 << 20;

// How far the pool may exceed the memory limit. That limit was checked for one frame per
// transition, but episode starts and transitions that are out of order need more.
constexpr double kRoomToGrow = 1.5;

}  // namespace

FramePool::FramePool(size_t frame_bytes, int64_t expected_frames) : frame_bytes_(frame_bytes) {
  const size_t frames = std::min<size_t>(kChunkBytes / frame_bytes, expected_frames);
  chunk_bits_ = static_cast<int>(std::bit_width(frames | 1)) - 1;
}

void FramePool::reserve(size_t count) {
  if (count <= free_.size()) return;
  const size_t needed = size() + count - free_.size();
  if (needed <= chunks_.size() * per_chunk()) return;
  require(static_cast<double>(needed) * frame_bytes_ <= kRoomToGrow * memory_limit() &&
              needed <= std::numeric_limits<Id>::max(),
          "the observations no longer fit in memory: rows share few frames, as when obs is not "
          "the next_obs of the row before; lower the capacity");
  while (chunks_.size() * per_chunk() < needed) {
    chunks_.push_back(allocate_block(per_chunk() * frame_bytes_));
  }
}

FramePool::Id FramePool::store(const std::byte* pixels) {
  reserve(1);
  Id id = static_cast<Id>(size());
  if (free_.empty()) {
    ref_counts_.push_back(0);
  } else {
    id = free_.back();
    free_.pop_back();
  }
  std::memcpy(const_cast<std::byte*>(frame(id)), pixels, frame_bytes_);
  return retain(id);
}

void FramePool::serialize(Archive& archive) {
  size_t count = size();
  archive.bounded("replay.frames", count, 0, std::numeric_limits<Id>::max());
  if (archive.loading()) {
    free_.clear();
    ref_counts_.clear();
  }
  // Load a chunk at a time, so that a corrupt count cannot allocate more than the file holds.
  for (size_t first = 0; first < count; first += per_chunk()) {
    const size_t frames = std::min(per_chunk(), count - first);
    if (archive.loading()) reserve(frames);
    archive.block(message("replay.frames.", first), chunks_[first >> chunk_bits_],
                  frames * frame_bytes_);
    if (archive.loading()) ref_counts_.resize(first + frames);
  }
}

void FramePool::free_unreferenced() {
  for (Id id = 0; id < size(); ++id) {
    if (ref_counts_[id] == 0) free_.push_back(id);
  }
}

}  // namespace fastvfa
