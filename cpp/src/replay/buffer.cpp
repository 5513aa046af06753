#include "fastvfa/replay/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace fastvfa {
namespace {

// Observations of more bytes than this go in the frame pool, which stores each only once. Smaller
// ones are quicker to read from the transition's own row.
constexpr size_t kLargestInline = 128;

// Sampling prefetches this many transitions ahead.
constexpr size_t kLookAhead = 24;

// A long call stores about this many bytes at a time, so that later passes find them in the cache.
constexpr size_t kRunBytes = 4096;

// Storing short rows prefetches some bytes ahead. The hardware does better with longer ones.
constexpr size_t kShortRow = 128, kBytesAhead = 2048;

size_t round_up_to_words(size_t bytes) { return (bytes + 3) / 4 * 4; }

// For a few bytes, a call to memcpy would cost more than the copy. The last piece may overlap.
template <size_t kPiece = 32>
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, size_t count) {
  if (kPiece == 32 && count > 256) {
    std::memcpy(to, from, count);
  } else if (count >= kPiece) {
    for (size_t at = 0; kPiece == 32 && at + 2 * kPiece < count; at += kPiece) {
      std::memcpy(to + at + kPiece, from + at + kPiece, kPiece);
    }
    std::memcpy(to, from, kPiece);
    std::memcpy(to + count - kPiece, from + count - kPiece, kPiece);
  } else if constexpr (kPiece > 1) {
    copy_bytes<kPiece / 2>(to, from, count);
  }
}

template <size_t kCount>
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from,
                                              std::integral_constant<size_t, kCount>) {
  std::memcpy(to, from, kCount);
}

[[gnu::always_inline]] inline void prefetch_bytes(const std::byte* first, size_t count) {
  for (size_t at = 0; at < count; at += 64) prefetch(first, at);
  prefetch(first, count - 1);
}

// Calls `use(bytes)`, with a compile-time constant if it is one of these sizes.
template <size_t... kSizes, class Use>
[[gnu::always_inline]] inline void with_size(size_t bytes, Use use) {
  const bool is_listed =
      ((bytes == kSizes && (use(std::integral_constant<size_t, kSizes>()), true)) || ...);
  if (!is_listed) use(bytes);
}

std::span<FramePool::Id> ids_at(const std::byte* stored, size_t count) {
  return {reinterpret_cast<FramePool::Id*>(const_cast<std::byte*>(stored)), count};
}

}  // namespace

ReplayBuffer::ReplayBuffer(const ReplayOptions& options, const Random& random)
    : options_(options), random_(random) {
  const auto& [capacity, obs_bytes, action_bytes, n_step, n_streams, stack, priorities, _] =
      options;
  require(capacity >= 1, "capacity must be at least 1, got ", capacity);
  require_between(n_step, 1, 1000, "n_step");
  require_between(n_streams, 1, 1e6, "n_envs");
  require_between(stack, 1, 1000, "frame_stack");
  require(obs_bytes > 0 && obs_bytes % stack == 0, "an observation must be whole frames");

  const bool pooled = obs_bytes > kLargestInline;
  stored_bytes_ = pooled ? stack * sizeof(FramePool::Id) : obs_bytes;
  obs_at_ = sizeof(Return) + round_up_to_words(action_bytes);
  row_bytes_ = obs_at_ + round_up_to_words(2 * stored_bytes_);
  const double per_row = static_cast<double>(row_bytes_) + (pooled ? obs_bytes / stack : 0) +
                         (priorities ? Priorities::kBytesPerRow : 0);
  require_memory(per_row * capacity, message("a capacity of ", capacity, " rows"), "lower it");
  require(capacity < int64_t{1} << 31, "capacity must be below 2**31, got ", capacity);

  if (pooled) frames_.emplace(obs_bytes / stack, capacity + stack);
  if (priorities) priorities_.emplace(capacity, *priorities);
  rows_ = allocate_block(row_bytes_ * capacity);
  streams_.resize(n_streams);
}

[[gnu::noinline]] void ReplayBuffer::add(const ReplayRows& rows) {
  check(rows);
  if (frames_) frames_->reserve(rows.steps > 1 ? 1 : 2 * options_.frame_stack * streams_.size());
  if (rows.next_mask && !masks_) make_masks(rows.mask_width);
  if (rows.steps * streams_.size() != 1) return store_all(rows);
  if (!rows.valid || *rows.valid) store(rows, 0, 1);  // compiled apart, without the loops
}

[[gnu::noinline]] void ReplayBuffer::store_all(const ReplayRows& rows) {
  const size_t total = rows.steps * streams_.size();
  const size_t longest =
      std::max<size_t>(kRunBytes / (frames_ ? options_.obs_bytes : row_bytes_), 1);
  for (size_t first = 0; first < total;) {
    size_t count =
        std::min({longest, total - first, static_cast<size_t>(options_.capacity - slot_)});
    if (rows.valid)
      count = std::find(rows.valid + first, rows.valid + first + count, 0) - (rows.valid + first);
    if (count > 0) store(rows, first, count);
    first += std::max<size_t>(count, 1);
  }
}

void ReplayBuffer::check(const ReplayRows& rows) const {
  require_between(rows.discount, 0, 1, "gamma");
  require(!rows.next_mask || !masks_ || rows.mask_width == mask_width_, "next_mask has ",
          rows.mask_width, " actions, but earlier ones had ", mask_width_);
  const size_t total = rows.steps * streams_.size();
  const auto is_bad = [](double reward) { return !(std::abs(reward) <= kLargestReplayReward); };
  // Counting vectorises, so it comes before the search for the row.
  const bool suspect =
      total == 1 || rows.next_mask || std::count_if(rows.reward, rows.reward + total, is_bad);
  for (size_t at = 0; suspect && at < total; ++at) {
    if (rows.valid && !rows.valid[at]) continue;
    require(!is_bad(rows.reward[at]), "row ", at / streams_.size(),
            ": reward must be a finite number within ±1e30, got ", rows.reward[at]);
    if (!rows.next_mask || rows.terminated[at]) continue;
    const std::span mask(rows.next_mask + at * rows.mask_width, rows.mask_width);
    require(std::ranges::any_of(mask, std::identity()), "row ", at / streams_.size(),
            ": next_mask allows no action; expected at least one");
  }
  if (options_.n_step > 1) check_continues(rows);
}

void ReplayBuffer::check_continues(const ReplayRows& rows) const {
  const size_t bytes = options_.obs_bytes, width = streams_.size();
  for (size_t column = 0; column < width; ++column) {
    const Stream& stream = streams_[column];
    bool open = !stream.window.empty() && is_kept(stream.latest);
    const std::byte* before = nullptr;
    for (size_t at = column; at < rows.steps * width; at += width) {
      if (rows.valid && !rows.valid[at]) continue;
      const std::byte* obs = rows.obs + at * bytes;
      const bool continues =
          !open || (before ? obs == before || std::memcmp(obs, before, bytes) == 0
                           : holds(next_obs_of(stream.latest.slot), obs));
      if (!continues) {
        refuse("row ", at / width, width > 1 ? message(" of environment ", column) : "",
               ": obs is not the next_obs of the row before, which did not end its episode; "
               "n_step > 1 needs rows in time order, with each end marked terminated or truncated "
               "or told to end_episode()");
      }
      open = !rows.terminated[at] && !rows.truncated[at];
      before = rows.next_obs + at * bytes;
    }
  }
}

bool ReplayBuffer::holds(const std::byte* stored, const std::byte* obs) const {
  if (!frames_) return std::memcmp(stored, obs, stored_bytes_) == 0;
  for (const FramePool::Id id : ids_at(stored, options_.frame_stack)) {
    if (std::memcmp(frames_->frame(id), obs, frames_->frame_bytes()) != 0) return false;
    obs += frames_->frame_bytes();
  }
  return true;
}

void ReplayBuffer::make_masks(size_t width) {
  require(width > 0, "next_mask is empty; expected an entry for each action");
  require_memory(static_cast<double>(width) * options_.capacity, "the masks", "lower the capacity");
  masks_ = allocate_block(width * options_.capacity);
  mask_width_ = width;
  std::memset(masks_.get(), 1, width * size());
}

// Writes the rows of `count` transitions from the one at `first`. The ids of pooled frames are
// left for `store_frames`.
[[gnu::always_inline]] inline void ReplayBuffer::write_rows(const ReplayRows& rows, size_t first,
                                                            size_t count) const {
  // Local copies, which the stores of bytes cannot alias.
  const size_t stride = row_bytes_, obs_at = obs_at_;
  const double* const rewards = rows.reward + first;
  const uint8_t* const terminated = rows.terminated + first;
  const float discounts[] = {static_cast<float>(rows.discount), 0};
  std::byte* to = row(slot_);
  auto last = static_cast<uint32_t>(2 * slot_);
  const auto write = [&](auto bytes, auto action_bytes) {
    const std::byte *obs = rows.obs + first * bytes, *next_obs = rows.next_obs + first * bytes,
                    *action = rows.action + first * action_bytes;
    for (size_t at = 0; at < count; ++at, to += stride, last += 2) {
      const bool ends = terminated[at];
      if (count > 1 && stride <= kShortRow) prefetch(to, kBytesAhead);
      *reinterpret_cast<Return*>(to) = {static_cast<float>(rewards[at]), discounts[ends],
                                        last + ends};
      // Padding reaches saved files, so it is cleared.
      if (action_bytes % 4) std::memset(to + obs_at - 4, 0, 4);
      if (bytes % 2) std::memset(to + stride - 4, 0, 4);
      copy_bytes(to + sizeof(Return), action + at * action_bytes, action_bytes);
      copy_bytes(to + obs_at, obs + at * bytes, bytes);
      copy_bytes(to + obs_at + bytes, next_obs + at * bytes, bytes);
    }
  };
  // With sizes that the compiler knows, each field takes one store.
  const size_t inline_bytes = frames_ ? 0 : stored_bytes_;
  if (count == 1) return write(inline_bytes, options_.action_bytes);
  with_size<4, 8, 16, 32>(inline_bytes, [&](auto bytes) {
    with_size<4, 8>(options_.action_bytes, [&](auto action_bytes) { write(bytes, action_bytes); });
  });
}

// Stores `count` valid transitions from the one at `first`. They must fit before the ring's end.
[[gnu::always_inline]] inline void ReplayBuffer::store(const ReplayRows& rows, size_t first,
                                                       size_t count) {
  const size_t bytes = options_.obs_bytes;
  const int64_t slot = slot_, number = added_;
  const std::byte *obs = rows.obs + first * bytes, *next_obs = rows.next_obs + first * bytes;
  const uint8_t* const terminated = rows.terminated + first;

  if (frames_) frames_->reserve(2 * options_.frame_stack * count);  // the only step that can fail
  write_rows(rows, first, count);
  if (rows.next_mask) {
    std::memcpy(&masks_[slot * mask_width_], rows.next_mask + first * mask_width_,
                count * mask_width_);
  } else if (masks_) {
    std::memset(&masks_[slot * mask_width_], 1, count * mask_width_);
  }
  if (priorities_) priorities_->add(slot, count);

  // Unless a transition depends on the one before, only each stream's latest needs noting.
  const size_t width = streams_.size(),
               skipped = frames_ || options_.n_step > 1 || count <= width ? 0 : count - width;
  for (size_t at = skipped, column = width == 1 ? 0 : (first + at) % width; at < count; ++at) {
    Stream& stream = streams_[column];
    if (++column == width) column = 0;
    slot_ = slot + at;
    added_ = number + at;
    if (frames_) store_frames(obs + at * bytes, next_obs + at * bytes, stream);
    stream.latest = {added_, slot_};
    added_ = number + count;  // The whole run has replaced its slots' returns.
    if (options_.n_step > 1) extend_returns(stream, terminated[at] || rows.truncated[first + at]);
  }
  slot_ = slot + static_cast<int64_t>(count) == options_.capacity ? 0 : slot + count;
}

// n-step returns are extended as transitions arrive, so sampling never has to sum rewards. A return
// ends in a newer transition than its own, which is therefore overwritten later.
[[gnu::always_inline]] inline void ReplayBuffer::extend_returns(Stream& stream, bool ends) {
  const Return own = return_of(stream.latest.slot);
  for (const Place& earlier : stream.window) {
    if (!is_kept(earlier)) continue;
    Return& sum = return_of(earlier.slot);
    sum = {sum.reward + sum.discount * own.reward, sum.discount * own.discount, own.last};
    if (options_.counts_steps) ++*(reinterpret_cast<uint32_t*>(obs_of(earlier.slot)) - 1);
  }
  stream.window.push_back(stream.latest);
  if (std::ssize(stream.window) == options_.n_step) stream.window.erase(stream.window.begin());
  if (ends) stream.window.clear();
}

// Frames are shared only after their bytes are compared, so observations that are not true frame
// stacks still come back unchanged.
void ReplayBuffer::store_frames(const std::byte* obs, const std::byte* next_obs,
                                const Stream& stream) {
  const size_t stack = options_.frame_stack, bytes = frames_->frame_bytes();
  const auto keep = [&](const std::byte* pixels, const FramePool::Id* likely) {
    const bool same = likely && std::memcmp(frames_->frame(*likely), pixels, bytes) == 0;
    return same ? frames_->retain(*likely) : frames_->store(pixels);
  };
  auto& ids = new_frames_;
  ids.resize(2 * stack);
  const bool continues = is_kept(stream.latest) && holds(next_obs_of(stream.latest.slot), obs);
  for (size_t i = 0; i < stack; ++i) {
    // An episode's first stack is padded with repeats.
    ids[i] = continues ? frames_->retain(ids_at(next_obs_of(stream.latest.slot), stack)[i])
                       : keep(obs + i * bytes, i > 0 ? &ids[i - 1] : nullptr);
  }
  for (size_t i = 0; i < stack; ++i) {
    ids[stack + i] = keep(next_obs + i * bytes, i + 1 < stack ? &ids[i + 1] : nullptr);
  }
  const auto stored = ids_at(obs_of(slot_), 2 * stack);
  if (added_ >= options_.capacity) {
    for (const FramePool::Id id : stored) frames_->release(id);
  }
  std::ranges::copy(ids, stored.begin());
}

[[gnu::always_inline]] inline void ReplayBuffer::read(const std::byte* stored,
                                                      std::byte* obs) const {
  if (!frames_) return copy_bytes(obs, stored, stored_bytes_);
  for (const FramePool::Id id : ids_at(stored, options_.frame_stack)) {
    copy_bytes(obs, frames_->frame(id), frames_->frame_bytes());
    obs += frames_->frame_bytes();
  }
}

[[gnu::noinline]] void ReplayBuffer::sample(const ReplayBatch& batch, double beta) {
  require(size() > 0, "the buffer is empty; add a transition before sampling");
  const ReplayBatch out = batch;  // a local copy, which stores through its pointers cannot alias
  const std::span indices(out.indices, out.rows);
  if (priorities_) {
    priorities_->draw(indices, out.weights, beta, random_);
  } else {
    Random random = random_;
    for (int64_t& index : indices) index = random.below(size());
    random_ = random;
    std::fill_n(out.weights, out.rows, 1.0f);
  }

  // Prefetch in two stages: first a transition's row, and once that has arrived, what it points to.
  const size_t bytes = options_.obs_bytes, action_bytes = options_.action_bytes;
  const bool points_away = frames_ || masks_ || options_.n_step > 1;
  for (size_t ahead = 0; ahead < out.rows + kLookAhead; ++ahead) {
    if (ahead < out.rows) prefetch_bytes(row(indices[ahead]), row_bytes_);
    if (const size_t i = ahead - kLookAhead * 2 / 3; points_away && i < out.rows) {
      prefetch_rest(indices[i]);
    }
    const size_t i = ahead - kLookAhead;
    if (i >= out.rows) continue;
    const int64_t slot = indices[i];
    const Return sum = return_of(slot);
    out.reward[i] = sum.reward;
    out.discount[i] = sum.discount;
    out.terminated[i] = sum.last % 2;
    copy_bytes(out.action + i * action_bytes, row(slot) + sizeof(Return), action_bytes);
    read(obs_of(slot), out.obs + i * bytes);
    read(next_obs_of(sum.last / 2), out.next_obs + i * bytes);
    if (masks_) {
      std::memcpy(out.next_mask + i * mask_width_, &masks_[sum.last / 2 * mask_width_],
                  mask_width_);
    }
  }
}

void ReplayBuffer::prefetch_rest(int64_t slot) const {
  const int64_t last = return_of(slot).last / 2;
  if (masks_) prefetch(&masks_[last * mask_width_]);
  if (last != slot) prefetch_bytes(next_obs_of(last), stored_bytes_);
  if (!frames_) return;
  // The hardware prefetcher takes over after the start of a long frame.
  for (const FramePool::Id id :
       ids_at(obs_of(slot), (last == slot ? 2 : 1) * options_.frame_stack)) {
    prefetch_bytes(frames_->frame(id), std::min<size_t>(frames_->frame_bytes(), 256));
  }
}

void ReplayBuffer::update_priorities(std::span<const int64_t> indices, const double* priorities) {
  for (size_t i = 0; i < indices.size(); ++i) {
    require(indices[i] >= 0 && indices[i] < size(), "indices[", i, "] is ", indices[i],
            ", but the buffer holds ", size(), " rows");
  }
  priorities_.value().update(indices, priorities);
}

}  // namespace fastvfa
