// Tile coding (Sutton and Barto 2018, §9.5.4), with all the tilings of a group in SIMD lanes.
//
// Along one dimension, every tiling puts a value in the same tile as the unshifted one or in the
// next. So the scalar work is done once per dimension, and each lane only compares and adds.
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>

#include "features/checks.hpp"

namespace fastvfa {
namespace {

uint32_t scramble(uint32_t key) {
  key = (key ^ (key >> 16)) * 0x85EBCA6Bu;
  return (key ^ (key >> 13)) * 0xC2B2AE35u;
}

// One dimension of one group.
struct Axis {
  double low, scale, tiles;
  int dimension;
  int32_t period;   // the number of tiles if it wraps, else zero
  uint32_t stride;  // what one tile adds to the key
};

// Where a value lies along an axis.
struct Place {
  uint32_t key;     // what its tile adds to the key
  int32_t to_next;  // what the next tile would add to that
  int32_t within;   // how far it is into its tile, in steps of 1 / tilings
};

// Up to `lanes` tilings of one group.
struct Tilings {
  int first_axis, n_axes, n_tilings;
  size_t table;  // its rows in `table_`: first index, index span, each axis's threshold
};

template <int kLanes, bool kHashed>
class TileCoder final : public FiniteInputFeatures {
 public:
  TileCoder(const Bounds& bounds, const TileOptions& options)
      : tilings_(static_cast<int32_t>(options.tilings)) {
    const int64_t active = options.groups.size() * options.tilings;
    std::vector<bool> used(bounds.low.size());
    double total = 0;
    int64_t tiling = 0;
    for (const auto& group : options.groups) {
      const int first_axis = static_cast<int>(axes_.size());
      const double cells = add_axes(bounds, options, group);
      for (const int64_t d : group) used[d] = true;
      for (int t = 0; t < tilings_; ++t, ++tiling) {
        if (t % kLanes == 0) add_block(first_axis, static_cast<int>(group.size()), t);
        // Each tiling hashes into its own slice, so an observation never collides with itself.
        const double end =
            kHashed ? static_cast<double>((tiling + 1) * *options.size / active) : total + cells;
        checked_count(kHashed ? end : total + cells * (tilings_ - t), kMostFeatures,
                      "use fewer tiles, tile groups of dimensions apart, or hash with size=");
        table_[blocks_.back().table + t % kLanes] = static_cast<int32_t>(total);
        table_[blocks_.back().table + kLanes + t % kLanes] = static_cast<int32_t>(end - total);
        total = end;
      }
    }
    // If every slice is the same power of two, scaling a hash to it is only a shift.
    const auto slice =
        static_cast<uint32_t>(kHashed && *options.size % active == 0 ? *options.size / active : 0);
    if (slice > 1 && std::has_single_bit(slice)) hash_shift_ = 32 - std::countr_zero(slice);
    all_used_ = std::ranges::count(used, false) == 0;
    simple_ = all_used_ && blocks_.size() == 1;
    traits_ = {.input = checked_input(bounds),
               .n_features = static_cast<int>(total),
               .layout = Layout::binary,
               .capacity = static_cast<size_t>(active),
               .constant = {0, static_cast<int>(total), static_cast<double>(active)}};
  }

  int write(const Observation& obs, int32_t* indices, double*) const override {
    if (!simple_) return write_blocks(obs, indices);
    write_block(blocks_[0], indices, [&](int axis) { return locate(axis, obs); });
    return tilings_;
  }

  // Locates many observations at once, an axis at a time, which vectorises the scalar work too.
  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    if (axes_.size() > kMostAxesTogether) return Features::encode_rows(rows, room);
    if (!all_used_) check_rows(rows);
    const FeatureRows encoded = room_for(rows, traits_.capacity, room);
    int32_t* out = room.index_room();
    Places places[kMostAxesTogether];
    for (size_t first = 0; first < rows.count; first += kRowsTogether) {
      const size_t count = std::min(kRowsTogether, rows.count - first);
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        locate_rows(axes_[axis], rows.values + first * rows.width, count, rows.width, places[axis]);
      }
      // The usual case of one block is compiled separately, so that its fields stay in registers.
      if (blocks_.size() > 1) {
        out = write_rows(blocks_, places, count, out);
      } else {
        out = write_rows(std::array{blocks_[0]}, places, count, out);
      }
    }
    return encoded;
  }

 private:
  static constexpr size_t kRowsTogether = 64, kMostAxesTogether = 32;

  struct Places {
    uint32_t key[kRowsTogether];
    int32_t to_next[kRowsTogether], within[kRowsTogether];
  };

  [[gnu::noinline]] int write_blocks(const Observation& obs, int32_t* indices) const {
    if (!all_used_) check(obs);
    for (const Tilings& block : blocks_) {
      write_block(block, indices, [&](int axis) { return locate(axis, obs); });
      indices += block.n_tilings;
    }
    return static_cast<int>(traits_.capacity);
  }

  template <class Blocks>
  [[gnu::always_inline]] int32_t* write_rows(const Blocks& blocks, const Places* places,
                                             size_t count, int32_t* out) const {
    for (size_t at = 0; at < count; ++at) {
      for (const Tilings& block : blocks) {
        write_block(block, out, [&](int axis) {
          return Place{places[axis].key[at], places[axis].to_next[at], places[axis].within[at]};
        });
        out += block.n_tilings;
      }
    }
    return out;
  }

  using Lanes = Eigen::Array<int32_t, kLanes, 1>;

  // Returns the number of tiles in one tiling of the group.
  double add_axes(const Bounds& bounds, const TileOptions& options,
                  const std::vector<int64_t>& group) {
    const size_t first = axes_.size();
    axes_.resize(first + group.size());
    double cells = 1;
    uint32_t stride = 1;
    for (size_t i = group.size(); i-- > 0;) {
      const int64_t d = group[i], tiles = options.tiles[d];
      const bool wraps = std::ranges::count(options.wrap, d) > 0;
      if (kHashed) stride = scramble(static_cast<uint32_t>(first + i + 1) * 0x9E3779B9u) | 1;
      axes_[first + i] = {.low = bounds.low[d],
                          .scale = static_cast<double>(tiles) / (bounds.high[d] - bounds.low[d]),
                          .tiles = static_cast<double>(tiles),
                          .dimension = static_cast<int>(d),
                          .period = wraps ? static_cast<int32_t>(tiles) : 0,
                          .stride = stride};
      cells *= static_cast<double>(tiles + !wraps);
      stride *= static_cast<uint32_t>(tiles + !wraps);
    }
    return cells;
  }

  // Tiling t is shifted by t(2i + 1) / tilings of a tile along the group's axis i.
  void add_block(int first_axis, int n_axes, int first_tiling) {
    blocks_.push_back(
        {first_axis, n_axes, std::min(kLanes, tilings_ - first_tiling), table_.size()});
    table_.resize(table_.size() + 2 * kLanes);
    for (int64_t i = 0; i < n_axes; ++i) {
      for (int64_t t = first_tiling; t < first_tiling + kLanes; ++t) {
        table_.push_back(tilings_ - 1 - static_cast<int32_t>(t * (2 * i + 1) % tilings_));
      }
    }
  }

  // Writes every lane. Lanes past the block's tilings are overwritten later, or land in the
  // buffer's slack.
  template <class PlaceOn>
  [[gnu::always_inline]] void write_block(const Tilings& block, int32_t* out,
                                          PlaceOn place_on) const {
    const int32_t* first_index = table_.data() + block.table;
    const int32_t* threshold = first_index + 2 * kLanes;
    Lanes carried = Lanes::Map(first_index);
    uint32_t shared = 0;
    for (int i = 0; i < block.n_axes; ++i, threshold += kLanes) {
      const auto [key, to_next, within] = place_on(block.first_axis + i);
      shared += key;
      carried += (Lanes::Map(threshold) - within).max(-1).min(0) & Lanes::Constant(to_next);
    }
    Lanes index = carried + static_cast<int32_t>(shared);
    if (kHashed && hash_shift_ > 0) {
      for (int lane = 0; lane < kLanes; ++lane) {
        index[lane] =
            first_index[lane] + static_cast<int32_t>(scramble(index[lane]) >> hash_shift_);
      }
    } else if constexpr (kHashed) {
      const int32_t* span = first_index + kLanes;
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint64_t hash = scramble(index[lane]);
        index[lane] = first_index[lane] +
                      static_cast<int32_t>((hash * static_cast<uint32_t>(span[lane])) >> 32);
      }
    }
    Lanes::Map(out) = index;
  }

  [[gnu::always_inline]] Place locate(int axis, const Observation& obs) const {
    return place_at(axes_[axis], position_of(axes_[axis], obs.values[axes_[axis].dimension]),
                    tilings_);
  }

  void locate_rows(const Axis axis, const double* rows, size_t count, size_t width,
                   Places& places) const {
    const double* values = rows + axis.dimension;
    double positions[kRowsTogether];
    int64_t inside = 0;
    for (size_t at = 0; at < count; ++at) {
      positions[at] = unclipped(axis, values[at * width]);
      inside += is_inside(axis, positions[at]);
    }
    for (size_t at = 0; inside < static_cast<int64_t>(count) && at < count; ++at) {
      positions[at] = position_of(axis, values[at * width]);
    }
    const int32_t tilings = tilings_;
    for (size_t at = 0; at < count; ++at) {
      const auto [key, to_next, within] = place_at(axis, positions[at], tilings);
      places.key[at] = key;
      places.to_next[at] = to_next;
      places.within[at] = within;
    }
  }

  [[gnu::always_inline]] static Place place_at(const Axis& axis, double position, int32_t tilings) {
    const auto tile = static_cast<int32_t>(position);
    const uint32_t key = tile * axis.stride;
    return {key, static_cast<int32_t>(tile + 1 == axis.period ? 0 - key : axis.stride),
            static_cast<int32_t>(position * tilings) - tile * tilings};
  }

  static double unclipped(const Axis& axis, double value) {
    return (value - axis.low) * axis.scale;
  }
  static bool is_inside(const Axis& axis, double at) { return (at >= 0) & (at < axis.tiles); }

  // The value's position along the axis, measured in tiles, after clipping or wrapping.
  [[gnu::always_inline]] static double position_of(const Axis& axis, double value) {
    const double position = unclipped(axis, value);
    if (is_inside(axis, position)) [[likely]] {
      return position;
    }
    check_finite(value, axis.dimension);
    if (!axis.period) return position < 0 ? 0 : axis.tiles;
    const double wrapped = position - axis.tiles * std::floor(position / axis.tiles);
    return wrapped >= 0 && wrapped < axis.tiles ? wrapped : 0;
  }

  int32_t tilings_;
  int hash_shift_ = 0;
  bool all_used_, simple_;
  std::vector<Axis> axes_;
  std::vector<Tilings> blocks_;
  std::vector<int32_t> table_;
};

// Checks the options, and fills in the default tiles and groups for each dimension.
TileOptions completed(TileOptions options, int64_t size) {
  require_between(options.tilings, 1, 65536, "tilings");
  if (options.tiles.size() == 1) options.tiles.resize(size, options.tiles[0]);
  require(std::ssize(options.tiles) == size, "tiles has ", options.tiles.size(),
          " entries; expected one number, or one for each of the ", size, " dimensions");
  for (const int64_t tiles : options.tiles) {
    require_between(tiles, 1, std::floor(1e9 / options.tilings), "tiles");
  }
  check_named_dimensions(options.wrap, size, "wrap");
  if (options.groups.empty()) {
    auto& all = options.groups.emplace_back(size);
    std::iota(all.begin(), all.end(), 0);
  }
  double axes = 0;
  for (const auto& group : options.groups) {
    require(!group.empty(), "groups holds an empty group; expected a dimension in each");
    check_named_dimensions(group, size, "groups");
    axes += static_cast<double>(group.size());
  }
  require(axes * options.tilings <= kMostActive, "tilings times the dimensions of all groups is ",
          axes * options.tilings, ", and the limit is ", kMostActive);
  if (options.size) {
    require_between(*options.size, static_cast<double>(options.groups.size() * options.tilings),
                    kMostFeatures, "size, at least one feature for each tiling,");
  }
  return options;
}

template <int kLanes>
FeaturesPtr with_lanes(const Bounds& bounds, const TileOptions& options) {
  if (options.size) return std::make_shared<TileCoder<kLanes, true>>(bounds, options);
  return std::make_shared<TileCoder<kLanes, false>>(bounds, options);
}

}  // namespace

FeaturesPtr tile_coder(const Bounds& bounds, const TileOptions& options) {
  const TileOptions full = completed(options, checked_input(bounds).size());
  if (full.tilings <= 4) return with_lanes<4>(bounds, full);
  if (full.tilings <= 8) return with_lanes<8>(bounds, full);
  if (full.tilings <= 16) return with_lanes<16>(bounds, full);
  return with_lanes<32>(bounds, full);
}

}  // namespace fastvfa
