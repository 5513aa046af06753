// Copying and saving a buffer, and checking a loaded one before anything follows its indices.
#include <cstring>
#include <unordered_map>

#include "fastvfa/replay/buffer.hpp"

namespace fastvfa {

ReplayBuffer ReplayBuffer::copied(int64_t capacity,
                                  const std::function<bool(int64_t)>& keep) const {
  ReplayOptions options = options_;
  options.capacity = capacity;
  ReplayBuffer copy(options, random_);
  if (masks_) copy.make_masks(mask_width_);

  // Go newest first, so that the end of a transition's return is decided before the transition is.
  const auto slot_by_age = [&](int64_t age) { return (added_ - 1 - age) % options_.capacity; };
  std::vector<int64_t> ranks(size(), -1);
  for (int64_t age = 0; age < size(); ++age) {
    const int64_t slot = slot_by_age(age), last = return_of(slot).last / 2;
    if (keep(slot) && (last == slot || ranks[last] >= 0)) ranks[slot] = copy.added_++;
  }
  require(copy.added_ <= capacity, "the rows do not fit a capacity of ", capacity);
  copy.slot_ = copy.added_ % capacity;
  const auto new_slot = [&](int64_t slot) { return copy.added_ - 1 - ranks[slot]; };

  std::unordered_map<FramePool::Id, FramePool::Id> new_ids;
  for (int64_t age = size(); age-- > 0;) {
    const int64_t from = slot_by_age(age), to = new_slot(from);
    if (ranks[from] < 0) continue;
    std::memcpy(copy.row(to), row(from), row_bytes_);
    uint32_t& last = copy.return_of(to).last;
    last = static_cast<uint32_t>(2 * new_slot(last / 2) + last % 2);
    if (masks_) {
      std::memcpy(&copy.masks_[to * mask_width_], &masks_[from * mask_width_], mask_width_);
    }
    if (priorities_) copy.priorities_->copy(*priorities_, from, to);
    auto* ids = reinterpret_cast<FramePool::Id*>(copy.obs_of(to));
    for (int64_t i = 0; frames_ && i < 2 * options_.frame_stack; ++i) {
      const auto [entry, is_new] = new_ids.try_emplace(ids[i]);
      ids[i] = entry->second = is_new ? copy.frames_->store(frames_->frame(ids[i]))
                                      : copy.frames_->retain(entry->second);
    }
  }

  const auto survives = [&](const Place& place) {
    return is_kept(place) && ranks[place.slot] >= 0;
  };
  const auto moved = [&](const Place& place) {
    return Place{new_slot(place.slot), new_slot(place.slot)};
  };
  for (size_t at = 0; at < streams_.size(); ++at) {
    if (!survives(streams_[at].latest)) continue;
    copy.streams_[at].latest = moved(streams_[at].latest);
    for (const Place& place : streams_[at].window) {
      if (survives(place)) copy.streams_[at].window.push_back(moved(place));
    }
  }
  return copy;
}

void ReplayBuffer::serialize(Archive& archive) {
  archive.generator("replay.generator", random_);
  archive.count("replay.added", added_);
  archive.block("replay.rows", rows_, size() * row_bytes_);
  size_t width = mask_width_;
  archive.count("replay.mask_width", width);
  if (archive.loading() && width > 0) make_masks(width);
  archive.block("replay.masks", masks_, size() * mask_width_);
  if (frames_) frames_->serialize(archive);
  if (priorities_) priorities_->serialize(archive, size());
  serialize_streams(archive, streams_);
  if (!archive.loading()) return;
  slot_ = added_ % options_.capacity;
  check_loaded();
}

// For each stream, the numbers of its latest transition and of its window, padded with −1.
void ReplayBuffer::serialize_streams(Archive& archive, std::span<Stream> streams) const {
  const size_t stride = options_.n_step;
  std::vector<int64_t> numbers(streams.size() * stride, -1);
  for (size_t at = 0; const Stream& stream : streams) {
    numbers[at] = stream.latest.number;
    std::ranges::transform(stream.window, numbers.begin() + at + 1, &Place::number);
    at += stride;
  }
  archive.fixed("replay.streams", std::span(numbers));
  if (!archive.loading()) return;
  for (size_t at = 0; at < numbers.size(); ++at) {
    Archive::check(numbers[at] >= -1 && numbers[at] < added_, "replay.streams");
    const Place place{numbers[at], numbers[at] % options_.capacity};
    if (at % stride == 0) streams[at / stride] = {place, {}};
    if (at % stride > 0 && place.number >= 0) streams[at / stride].window.push_back(place);
  }
}

void ReplayBuffer::check_loaded() {
  bool sound = true;
  for (int64_t slot = 0; slot < size(); ++slot) {
    const auto [reward, discount, last] = return_of(slot);
    sound &= std::isfinite(reward) && discount >= 0 && discount <= 1 && last / 2 < size();
    const auto* ids = reinterpret_cast<const FramePool::Id*>(obs_of(slot));
    for (int64_t i = 0; frames_ && i < 2 * options_.frame_stack; ++i) {
      sound &= ids[i] < frames_->size();
      if (sound) frames_->retain(ids[i]);
    }
  }
  for (size_t at = 0; at < size() * mask_width_; ++at) sound &= masks_[at] <= std::byte{1};
  Archive::check(sound, "replay.rows");
  if (frames_) frames_->free_unreferenced();
}

}  // namespace fastvfa
