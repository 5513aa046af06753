// Tile coding (Sutton and Barto 2018, §9.5.4), with all the tilings of a group in SIMD lanes.
//
// Along one dimension, every tiling puts a value in the same tile as the unshifted one or in the
// next. So a value is located once per dimension, and each lane only compares and adds.
#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "features/checks.hpp"
#include "features/tilings.hpp"

namespace fastvfa {
namespace {

// Where a value lies along an axis.
struct Place {
  uint32_t key;     // what its tile adds to the key
  int32_t to_next;  // what the next tile would add to that
  int32_t within;   // how far it is into its tile, in steps of 1 / tilings
};

[[gnu::always_inline]] inline Place place_at(const Axis& axis, double position, int32_t tilings) {
  const auto tile = static_cast<int32_t>(position);
  const uint32_t key = tile * axis.stride;
  return {key, static_cast<int32_t>(tile + 1 == axis.period ? 0 - key : axis.stride),
          static_cast<int32_t>(position * axis.tilings) - tile * tilings};
}

double unclipped(const Axis& axis, double value) { return (value - axis.low) * axis.scale; }
bool is_inside(const Axis& axis, double at) { return (at >= 0) & (at < axis.tiles); }

// The value's position along the axis, measured in tiles, after clipping or wrapping.
[[gnu::always_inline]] inline double position_of(const Axis& axis, double value) {
  const double position = unclipped(axis, value);
  if (is_inside(axis, position)) [[likely]] {
    return position;
  }
  check_finite(value, axis.dimension);
  if (!axis.period) return position < 0 ? 0 : axis.tiles;
  const double wrapped = position - axis.tiles * std::floor(position / axis.tiles);
  return wrapped >= 0 && wrapped < axis.tiles ? wrapped : 0;
}

// What does not depend on the number of lanes.
class AnyTileCoder : public FiniteInputFeatures {
 public:
  AnyTileCoder(Tilings tilings, const Traits& traits) : tilings_(std::move(tilings)) {
    traits_ = traits;
  }

  const Tilings& tilings() const { return tilings_; }

 protected:
  static constexpr size_t kRowsTogether = 64, kMostAxesTogether = 32;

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
        inside += is_inside(axis, positions[at]);
      }
      for (size_t at = 0; inside < count && at < count; ++at) {
        positions[at] = position_of(axis, values[at * width]);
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
};

template <int kLanes, bool kHashed>
class TileCoder final : public AnyTileCoder {
 public:
  using AnyTileCoder::AnyTileCoder;

  int write(const Observation& obs, int32_t* indices, double*) const override {
    if (!is_simple_) return write_blocks(obs, indices);
    write_block(tilings_.blocks[0], obs.values.data(), indices);
    return tilings_.n_active;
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
      if (tilings_.blocks.size() > 1) {
        out = write_rows(tilings_.blocks, places, count, out);
      } else {
        out = write_rows(std::array{tilings_.blocks[0]}, places, count, out);
      }
    }
    return encoded;
  }

 private:
  using Lanes = Eigen::Array<int32_t, kLanes, 1>;

  // The keys of one block's tilings, summed over its axes in turn.
  class Keys {
   public:
    [[gnu::always_inline]] Keys(const TilingBlock& block, const Tilings& tilings)
        : block_(block),
          rows_(tilings.table.data() + block.table),
          threshold_(row(Tilings::kThresholds)),
          carried_(Lanes::Map(row(Tilings::kFirstKey))) {}

    [[gnu::always_inline]] void add(const Place& place) {
      shared_ += place.key;
      carried_ +=
          (Lanes::Map(threshold_) - place.within).max(-1).min(0) & Lanes::Constant(place.to_next);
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
    const int32_t* row(Tilings::Row name) const { return rows_ + name * kLanes; }

    const TilingBlock& block_;
    const int32_t *rows_, *threshold_;
    Lanes carried_;
    uint32_t shared_ = 0;
  };

  [[gnu::always_inline]] int32_t* write_block(const TilingBlock& block, const double* obs,
                                              int32_t* out) const {
    Keys keys(block, tilings_);
    const int32_t tilings = tilings_.per_group;
    const Axis *axis = &tilings_.axes[block.first_axis], *end = axis + block.n_axes;
    do keys.add(place_at(*axis, position_of(*axis, obs[axis->dimension]), tilings));
    while (++axis != end);
    return keys.write(out);
  }

  [[gnu::noinline]] int write_blocks(const Observation& obs, int32_t* indices) const {
    if (!tilings_.uses_all_dimensions) check(obs);
    for (const TilingBlock& block : tilings_.blocks) {
      indices = write_block(block, obs.values.data(), indices);
    }
    return tilings_.n_active;
  }

  template <class Blocks>
  [[gnu::always_inline]] int32_t* write_rows(const Blocks& blocks, const RowPlaces* places,
                                             size_t count, int32_t* out) const {
    for (size_t at = 0; at < count; ++at) {
      for (const TilingBlock& block : blocks) {
        Keys keys(block, tilings_);
        for (const RowPlaces& own : std::span(places + block.first_axis, block.n_axes)) {
          keys.add({own.key[at], own.to_next[at], own.within[at]});
        }
        out = keys.write(out);
      }
    }
    return out;
  }

  bool is_simple_ = tilings_.uses_all_dimensions && tilings_.blocks.size() == 1;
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
