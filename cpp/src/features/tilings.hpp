// The tables that describe a tile coder's grids. tile_coder.cpp encodes observations with them.
#pragma once

#include <vector>

#include "fastvfa/features/maps.hpp"

namespace fastvfa {

inline uint32_t scramble(uint32_t key) {
  key = (key ^ (key >> 16)) * 0x85EBCA6Bu;
  return (key ^ (key >> 13)) * 0xC2B2AE35u;
}

// One dimension of one group.
struct Axis {
  double low, scale, tiles;
  double unwrapped_tiles;  // `tiles`, or one fewer if the last tile wraps round to the first
  double tilings;          // in its group
  int dimension;
  int32_t period;   // the number of tiles if it wraps, else zero
  uint32_t stride;  // what one tile adds to the key
};

// Up to `lanes` tilings of one group.
struct TilingBlock {
  int first_axis, n_axes, n_tilings;
  int hash_shift;  // if not zero, a hash is scaled to its slice by this shift
  size_t table;    // where its rows start
};

struct Tilings {
  // A block's rows in `table` have an entry for each lane. After these comes a row for each axis,
  // with the threshold past which the tiling puts a value in the next tile.
  enum Row { kFirstKey, kFirstIndex, kSpan, kThresholds };

  // Throws std::invalid_argument if a setting is out of range.
  Tilings(const Bounds& bounds, const TileOptions& options);

  // Whether `append` can take the other's tilings.
  bool is_like(const Tilings& other) const {
    return per_group == other.per_group && hashed == other.hashed;
  }

  // Adds the other's tilings, with their features after these.
  void append(const Tilings& other);

  int32_t per_group, lanes;
  bool hashed, uses_all_dimensions;
  int n_features = 0, n_active = 0;
  std::vector<Axis> axes;
  std::vector<TilingBlock> blocks;
  std::vector<int32_t> table;

 private:
  double add_axes(const Bounds& bounds, const TileOptions& options,
                  const std::vector<int64_t>& group);
  void add_block(int first_axis, int n_axes, int first_tiling);
};

// One map that gives the features of these in turn, or null unless all are similar tile coders.
// `traits` describes it.
FeaturesPtr joined_tile_coders(const std::vector<FeaturesPtr>& parts,
                               const Features::Traits& traits);

}  // namespace fastvfa
