#include "replay/feature_replay.hpp"

#include <cstring>

namespace fastvfa {
namespace {

// A stored feature vector is this header, then the values, then the indices.
struct PackedHeader {
  int32_t count;
  Layout layout;
};

// Sparse input has no fixed length, so a row starts with this many entries and grows.
constexpr size_t kLeastSparseRoom = 32;

}  // namespace

FeatureReplay::FeatureReplay(const Rule& owner, int64_t capacity, const Random& random)
    : owner_(owner), capacity_(capacity), random_(random), mask_(owner.n_actions()) {
  clear();
}

void FeatureReplay::clear() {
  const Features::Traits& traits = owner_.features()->traits();
  const bool sparse = traits.input.kind == InputSpec::Kind::sparse;
  start(traits.per_action ? static_cast<size_t>(traits.n_features) * owner_.n_actions()
                          : traits.capacity + sparse * kLeastSparseRoom);
}

void FeatureReplay::start(size_t room) {
  const Features::Traits& traits = owner_.features()->traits();
  const bool valued =
      traits.layout != Layout::binary || traits.input.kind == InputSpec::Kind::sparse;
  const size_t value_bytes = 8 * room * valued,
               index_bytes = 4 * room * (traits.layout != Layout::dense);
  const size_t bytes = sizeof(PackedHeader) + value_bytes + index_bytes;
  replay_ = AgentReplay({.capacity = capacity_, .obs_bytes = bytes}, owner_.branches(), random_);
  room_ = room;
  value_bytes_ = value_bytes;
  index_bytes_ = index_bytes;
  row_.resize(bytes);
  next_row_.resize(bytes);
}

void FeatureReplay::pack(const FeatureVector& x, std::vector<std::byte>& row) const {
  std::ranges::fill(row, std::byte{0});
  const PackedHeader header{x.count, x.layout};
  std::memcpy(row.data(), &header, sizeof header);
  std::byte* values = row.data() + sizeof header;
  if (x.count == 0) return;
  if (x.layout != Layout::binary) std::memcpy(values, x.values, 8 * size_t(x.count));
  if (x.layout != Layout::dense) std::memcpy(values + value_bytes_, x.indices, 4 * size_t(x.count));
}

void FeatureReplay::unpack(const std::vector<std::byte>& row, FeatureBuffer& x) const {
  PackedHeader header;
  std::memcpy(&header, row.data(), sizeof header);
  x.count = header.count;
  x.layout = header.layout;
  x.make_room(room_);
  std::memcpy(x.value_room(), row.data() + sizeof header, value_bytes_);
  std::memcpy(x.index_room(), row.data() + sizeof header + value_bytes_, index_bytes_);
  // The bytes may have come from a file.
  if (static_cast<size_t>(x.count) > room_ ||
      !owner_.features()->can_produce(x, owner_.n_actions())) {
    Archive::check(false, "replay.rows");
  }
}

void FeatureReplay::add(const Transition& e) {
  const FeatureVector& next = e.next_x ? *e.next_x : e.x;
  // If a vector does not fit, the buffer is emptied and restarts with longer rows.
  if (const size_t most = std::max(e.x.count, next.count); most > room_) start(2 * most);
  pack(e.x, row_);
  pack(next, next_row_);
  replay_->add(e, row_.data(), next_row_.data());
}

Transition FeatureReplay::draw() {
  int32_t action;
  float reward, discount, weight;
  uint8_t terminated;
  int64_t index;
  replay_->buffer().sample({1, row_.data(), reinterpret_cast<std::byte*>(&action), next_row_.data(),
                            &reward, &discount, &weight, &terminated, mask_.data(), &index},
                           0);
  if (action < 0 || action >= owner_.n_actions()) Archive::check(false, "replay.rows");
  unpack(row_, x_);
  unpack(next_row_, next_x_);
  return {.x = x_,
          .action = action,
          .reward = reward,
          .discount = discount,
          .next_x = terminated ? nullptr : &next_x_,
          .next_mask = replay_->buffer().mask_width() > 0 ? mask_.data() : nullptr};
}

void FeatureReplay::serialize(Archive& archive) {
  size_t room = room_;
  archive.bounded("replay.room", room, 1, 1 << 26);
  if (room != room_) start(room);
  archive.generator("replay.first_generator", random_);
  replay_->serialize(archive);
}

}  // namespace fastvfa
