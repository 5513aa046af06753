// Reference-counted frames of large observations, so that transitions can share them.
#pragma once

#include <cstdint>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/base/memory.hpp"

namespace fastvfa {

class FramePool {
 public:
  using Id = uint32_t;

  FramePool(size_t frame_bytes, int64_t expected_frames);

  size_t frame_bytes() const { return frame_bytes_; }
  size_t size() const { return ref_counts_.size(); }

  const std::byte* frame(Id id) const {
    return chunks_[id >> chunk_bits_].get() + (id & (per_chunk() - 1)) * frame_bytes_;
  }

  // Allocates ahead, so that the next `count` calls of `store` cannot fail.
  void reserve(size_t count);

  // Copies in a new frame, with a reference count of 1.
  Id store(const std::byte* pixels);

  Id retain(Id id) {
    ++ref_counts_[id];
    return id;
  }

  void release(Id id) {
    if (--ref_counts_[id] == 0) free_.push_back(id);
  }

  // Loaded frames have no references. `retain` those in use, then call `free_unreferenced`.
  void serialize(Archive& archive);
  void free_unreferenced();

 private:
  size_t per_chunk() const { return size_t{1} << chunk_bits_; }

  size_t frame_bytes_;
  int chunk_bits_;
  std::vector<SharedBlock> chunks_;
  std::vector<uint32_t> ref_counts_;
  std::vector<Id> free_;
};

}  // namespace fastvfa
