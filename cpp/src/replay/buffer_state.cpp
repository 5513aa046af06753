// Saving a buffer, and checking a loaded one before anything follows its indices.
#include "fastvfa/replay/buffer.hpp"

namespace fastvfa {

void ReplayBuffer::serialize(Archive& archive) {
  archive.generator("replay.generator", random_);
  archive.count("replay.added", added_);
  archive.fixed("replay.rows", std::span(rows_.get(), size() * row_bytes_));
  size_t width = mask_width_;
  archive.count("replay.mask_width", width);
  if (archive.loading() && width > 0) make_masks(width);
  archive.fixed("replay.masks", std::span(masks_.get(), size() * mask_width_));
  if (frames_) frames_->serialize(archive);
  if (priorities_) priorities_->serialize(archive, size());

  // For each stream, its latest row and then its window, padded with −1.
  const size_t stride = options_.n_step;
  std::vector<int64_t> numbers(streams_.size() * stride, -1);
  for (size_t at = 0; const Stream& stream : streams_) {
    numbers[at] = stream.latest.number;
    std::ranges::transform(stream.window, numbers.begin() + at + 1, &Place::number);
    at += stride;
  }
  archive.fixed("replay.streams", std::span(numbers));
  if (!archive.loading()) return;

  slot_ = added_ % options_.capacity;
  for (size_t at = 0; at < numbers.size(); ++at) {
    Archive::check(numbers[at] >= -1 && numbers[at] < added_, "replay.streams");
    const Place place{numbers[at], numbers[at] % options_.capacity};
    if (at % stride == 0) streams_[at / stride] = {place, {}};
    if (at % stride > 0 && place.number >= 0) streams_[at / stride].window.push_back(place);
  }
  check_loaded();
}

void ReplayBuffer::check_loaded() {
  bool sound = true;
  for (int64_t slot = 0; slot < size(); ++slot) {
    const auto [reward, discount, last] = return_of(slot);
    sound &= std::isfinite(reward) && discount >= 0 && discount <= 1 && last / 2 < size();
    const auto* ids = reinterpret_cast<const FramePool::Id*>(obs_of(slot));
    for (int64_t i = 0; frames_ && i < 2 * options_.frame_stack; ++i) {
      sound &= ids[i] < frames_->size();
      if (sound) frames_->hold(ids[i]);
    }
  }
  for (size_t at = 0; at < size() * mask_width_; ++at) sound &= masks_[at] <= std::byte{1};
  Archive::check(sound, "replay.rows");
  if (frames_) frames_->free_the_rest();
}

}  // namespace fastvfa
