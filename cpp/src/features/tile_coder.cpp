// Tile coding (Sutton and Barto 2018, §9.5.4), with all the tilings of a group in SIMD lanes.
//
// Along one dimension, every tiling puts a value in the same tile as the unshifted one or in the
// next. So a value is located once per dimension, and each lane only compares and adds.
#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "features/checks.hpp"
#include "features/places.hpp"

namespace fastvfa {

// Sets every bit where a < b. Eigen's own comparisons give 1, which cannot serve as a mask.
struct LessMask {
  int32_t operator()(int32_t a, int32_t b) const { return -int32_t{a < b}; }

  template <class Packet>
  Packet packetOp(const Packet& a, const Packet& b) const {
    return Eigen::internal::pcmp_lt(a, b);
  }
};

}  // namespace fastvfa

template <>
struct Eigen::internal::functor_traits<fastvfa::LessMask> {
  enum { Cost = 1, PacketAccess = packet_traits<int32_t>::HasCmp };
};

namespace fastvfa {
namespace {

// What does not depend on the number of lanes.
class AnyTileCoder : public FiniteInputFeatures {
 public:
  AnyTileCoder(Tilings tilings, const Traits& traits) : tilings_(std::move(tilings)) {
    traits_ = traits;
    for (const TilingBlock& block : tilings_.blocks) {
      const Axis* first = &tilings_.axes[block.first_axis];
      blocks_.push_back({block, first, first + block.n_axes, &tilings_.table[block.table]});
    }
    const std::span axes(tilings_.axes);
    if (axes.size() > kMostGroupedAxes) return;
    for (size_t at = 0; at < axes.size(); at += AxisGroup::kSize) {
      groups_.emplace_back(axes.subspan(at));
    }
  }
  AnyTileCoder(const AnyTileCoder&) = delete;

  const Tilings& tilings() const { return tilings_; }

 protected:
  static constexpr size_t kRowsTogether = 64, kMostAxesTogether = 32, kMostGroupedAxes = 1024;

  // Throws for an observation that is not finite. It returns a number so that `write` can end with
  // this call, and then has no registers to save for it.
  [[gnu::noinline]] int throw_for(const Observation& obs) const {
    check(obs);
    return 0;
  }

  // A block with the addresses of its parts, so that a step need not work them out.
  struct Block : TilingBlock {
    const Axis *axes, *axes_end;
    const int32_t* rows;
  };

  // One observation's place along each axis.
  struct AxisPlaces {
    uint32_t key[kMostGroupedAxes];
    int32_t within[kMostGroupedAxes];
  };

  // Returns false if the observation has to be located one axis at a time.
  [[gnu::always_inline]] bool locate(const double* obs, AxisPlaces& places) const {
    if (groups_.empty()) return false;
    for (size_t at = 0; const AxisGroup& group : groups_) {
      if (!group.locate(obs, places.key + at, places.within + at)) return false;
      at += AxisGroup::kSize;
    }
    return true;
  }

  // Many observations' places along one axis.
  struct RowPlaces {
    uint32_t key[kRowsTogether];
    int32_t to_next[kRowsTogether], within[kRowsTogether];
  };

  // Locates many observations at once, an axis at a time, which vectorises the scalar work too.
  [[gnu::noinline]] void locate_rows(const double* rows, size_t count, size_t width,
                                     RowPlaces* places) const {
    const int32_t tilings = tilings_.per_group;
    for (const Axis axis : tilings_.axes) {
      const double* values = rows + axis.dimension;
      double positions[kRowsTogether];
      size_t inside = 0;
      for (size_t at = 0; at < count; ++at) {
        positions[at] = unclipped(axis, values[at * width]);
        inside += is_before(positions[at], axis.tiles);
      }
      for (size_t at = 0; inside < count && at < count; ++at) {
        if (is_before(positions[at], axis.tiles)) continue;
        check_finite(values[at * width], axis.dimension);
        positions[at] = brought_inside(axis, positions[at]);
      }
      for (size_t at = 0; at < count; ++at) {
        const auto [key, to_next, within] = place_at(axis, positions[at], tilings);
        places->key[at] = key;
        places->to_next[at] = to_next;
        places->within[at] = within;
      }
      ++places;
    }
  }

  Tilings tilings_;
  std::vector<Block> blocks_;
  std::vector<AxisGroup> groups_;  // empty if there are too many axes
};

template <int kLanes, bool kHashed>
class TileCoder final : public AnyTileCoder {
 public:
  using AnyTileCoder::AnyTileCoder;

  int write(const Observation& obs, int32_t* indices, double*) const override {
    if (!is_simple_) {
      return tilings_.uses_all_dimensions ? write_blocks(obs, indices)
                                          : check_and_write(obs, indices);
    }
    const bool is_finite = write_block(first_block_, obs.values.data(), indices);
    return is_finite ? tilings_.n_active : throw_for(obs);
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    if (tilings_.axes.size() > kMostAxesTogether) {
      return Features::encode_rows(rows, room);
    }
    if (!tilings_.uses_all_dimensions) check_rows(rows);
    const FeatureRows encoded = room_for(rows, traits_.capacity, room);
    int32_t* out = room.index_room();
    RowPlaces places[kMostAxesTogether];
    for (size_t first = 0; first < rows.count; first += kRowsTogether) {
      const size_t count = std::min(kRowsTogether, rows.count - first);
      locate_rows(rows.values + first * rows.width, count, rows.width, places);
      // The usual case of one block is compiled separately, so that its fields stay in registers.
      if (blocks_.size() > 1) {
        out = write_rows(blocks_, places, count, out);
      } else {
        out = write_rows(std::array{first_block_}, places, count, out);
      }
    }
    return encoded;
  }

 private:
  using Lanes = Eigen::Array<int32_t, kLanes, 1>;

  // The keys of one block's tilings, summed over its axes in turn.
  class Keys {
   public:
    [[gnu::always_inline]] explicit Keys(const Block& block)
        : block_(block),
          threshold_(row(Tilings::kThresholds)),
          carried_(Lanes::Map(row(Tilings::kFirstKey))) {}

    [[gnu::always_inline]] void add(const Place& place) {
      shared_ += place.key;
      carried_ += Lanes::Map(threshold_).binaryExpr(Lanes::Constant(place.within), LessMask()) &
                  Lanes::Constant(place.to_next);
      threshold_ += kLanes;
    }

    // Writes every lane, and returns where the next block goes. Lanes past the block's tilings are
    // overwritten later, or land in the buffer's slack.
    [[gnu::always_inline]] int32_t* write(int32_t* out) const {
      int32_t* next = out + block_.n_tilings;
      const Lanes keys = carried_ + static_cast<int32_t>(shared_);
      const Lanes first = Lanes::Map(row(Tilings::kFirstIndex));
      // Unrolling these loops first would leave GCC to vectorise only some of their lanes.
      if (const int shift = block_.hash_shift; !kHashed) {
        Lanes::Map(out) = keys;
      } else if (shift > 0) {
#pragma GCC unroll 1
        for (int lane = 0; lane < kLanes; ++lane) {
          out[lane] = first[lane] + static_cast<int32_t>(scramble(keys[lane]) >> shift);
        }
      } else {
        const Lanes span = Lanes::Map(row(Tilings::kSpan));
#pragma GCC unroll 1
        for (int lane = 0; lane < kLanes; ++lane) {
          const uint64_t hash = scramble(keys[lane]);
          out[lane] =
              first[lane] + static_cast<int32_t>((hash * static_cast<uint32_t>(span[lane])) >> 32);
        }
      }
      return next;
    }

   private:
    const int32_t* row(Tilings::Row name) const { return block_.rows + name * kLanes; }

    const Block& block_;
    const int32_t* threshold_;
    Lanes carried_;
    uint32_t shared_ = 0;
  };

  // Moves `out` past the block. Returns false if it meets a value that is not finite.
  [[gnu::always_inline]] bool write_block(const Block& block, const double* obs,
                                          int32_t*& out) const {
    Keys keys(block);
    const Axis* axis = block.axes;
    do {
      const double value = obs[axis->dimension], position = unclipped(*axis, value);
      if (is_before(position, axis->unwrapped_tiles)) [[likely]] {
        keys.add(place_at<false>(*axis, position, tilings_.per_group));
      } else if (std::isfinite(value)) {
        keys.add(place_at(*axis, brought_inside(*axis, position), tilings_.per_group));
      } else {
        return false;
      }
    } while (++axis != block.axes_end);
    out = keys.write(out);
    return true;
  }

  [[gnu::noinline]] int write_blocks(const Observation& obs, int32_t* indices) const {
    AxisPlaces places;
    if (!locate(obs.values.data(), places)) return write_each_block(obs, indices);
    for (const Block& block : blocks_) {
      Keys keys(block);
      size_t at = block.first_axis;
      const Axis* axis = block.axes;
      do {
        keys.add({places.key[at], static_cast<int32_t>(axis->stride), places.within[at]});
        ++at;
      } while (++axis != block.axes_end);
      indices = keys.write(indices);
    }
    return tilings_.n_active;
  }

  [[gnu::noinline]] int write_each_block(const Observation& obs, int32_t* indices) const {
    for (const Block& block : blocks_) {
      if (!write_block(block, obs.values.data(), indices)) return throw_for(obs);
    }
    return tilings_.n_active;
  }

  [[gnu::noinline]] int check_and_write(const Observation& obs, int32_t* indices) const {
    check(obs);  // The dimensions that no group uses have to be finite too.
    return write_blocks(obs, indices);
  }

  template <class Blocks>
  [[gnu::always_inline]] int32_t* write_rows(const Blocks& blocks, const RowPlaces* places,
                                             size_t count, int32_t* out) const {
    for (size_t at = 0; at < count; ++at) {
      for (const Block& block : blocks) {
        Keys keys(block);
        for (const RowPlaces& own : std::span(places + block.first_axis, block.n_axes)) {
          keys.add({own.key[at], own.to_next[at], own.within[at]});
        }
        out = keys.write(out);
      }
    }
    return out;
  }

  Block first_block_ = blocks_[0];
  bool is_simple_ = tilings_.uses_all_dimensions && blocks_.size() == 1;
};

template <int kLanes = 4>
FeaturesPtr coder_for(Tilings&& tilings, const Features::Traits& traits) {
  if constexpr (kLanes < 32) {
    if (tilings.lanes > kLanes) return coder_for<2 * kLanes>(std::move(tilings), traits);
  }
  Features* coder = nullptr;
  if (tilings.hashed) {
    coder = new TileCoder<kLanes, true>(std::move(tilings), traits);
  } else {
    coder = new TileCoder<kLanes, false>(std::move(tilings), traits);
  }
  return FeaturesPtr(coder);
}

}  // namespace

FeaturesPtr tile_coder(const Bounds& bounds, const TileOptions& options) {
  Tilings tilings(bounds, options);
  const int size = tilings.n_features, active = tilings.n_active;
  return coder_for(std::move(tilings), {.input = checked_input(bounds),
                                        .n_features = size,
                                        .layout = Layout::binary,
                                        .capacity = static_cast<size_t>(active),
                                        .grid = active == 1,
                                        .constant = {0, size, static_cast<double>(active)}});
}

FeaturesPtr joined_tile_coders(const std::vector<FeaturesPtr>& parts,
                               const Features::Traits& traits) {
  std::optional<Tilings> all;
  for (const FeaturesPtr& part : parts) {
    const auto* coder = dynamic_cast<const AnyTileCoder*>(part.get());
    if (!coder || (all && !all->is_like(coder->tilings()))) return nullptr;
    all ? all->append(coder->tilings()) : void(all = coder->tilings());
  }
  return coder_for(std::move(*all), traits);
}

}  // namespace fastvfa
