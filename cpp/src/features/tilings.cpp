#include "features/tilings.hpp"

#include <algorithm>
#include <bit>

#include "features/checks.hpp"

namespace fastvfa {
namespace {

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

}  // namespace

Tilings::Tilings(const Bounds& bounds, const TileOptions& given) {
  const TileOptions options = completed(given, checked_input(bounds).size());
  per_group = static_cast<int32_t>(options.tilings);
  lanes = std::clamp<int32_t>(std::bit_ceil<uint32_t>(per_group), 4, 32);
  hashed = options.size.has_value();
  const int64_t active = options.groups.size() * options.tilings;
  std::vector<bool> used(bounds.low.size());
  double total = 0;
  int64_t tiling = 0;
  for (const auto& group : options.groups) {
    const int first_axis = static_cast<int>(axes.size());
    const double cells = add_axes(bounds, options, group);
    for (const int64_t d : group) used[d] = true;
    for (int t = 0; t < per_group; ++t, ++tiling) {
      if (t % lanes == 0) add_block(first_axis, static_cast<int>(group.size()), t);
      // Each tiling hashes into its own slice, so an observation never collides with itself.
      const double end =
          hashed ? static_cast<double>((tiling + 1) * *options.size / active) : total + cells;
      checked_count(hashed ? end : total + cells * (per_group - t), kMostFeatures,
                    "use fewer tiles, tile groups of dimensions apart, or hash with size=");
      int32_t* entry = &table[blocks.back().table + t % lanes];
      entry[kFirstKey * lanes] = entry[kFirstIndex * lanes] = static_cast<int32_t>(total);
      entry[kSpan * lanes] = static_cast<int32_t>(end - total);
      total = end;
    }
  }
  // If every slice is the same power of two, scaling a hash to it is only a shift.
  const auto slice =
      static_cast<uint32_t>(hashed && *options.size % active == 0 ? *options.size / active : 0);
  for (TilingBlock& block : blocks) {
    if (slice > 1 && std::has_single_bit(slice)) block.hash_shift = 32 - std::countr_zero(slice);
  }
  uses_all_dimensions = std::ranges::count(used, false) == 0;
  n_features = static_cast<int>(total);
  n_active = static_cast<int>(active);
}

// Returns the number of tiles in one tiling of the group.
double Tilings::add_axes(const Bounds& bounds, const TileOptions& options,
                         const std::vector<int64_t>& group) {
  const size_t first = axes.size();
  axes.resize(first + group.size());
  double cells = 1;
  uint32_t stride = 1;
  for (size_t i = group.size(); i-- > 0;) {
    const int64_t d = group[i], tiles = options.tiles[d];
    const bool wraps = std::ranges::count(options.wrap, d) > 0;
    if (hashed) stride = scramble(static_cast<uint32_t>(first + i + 1) * 0x9E3779B9u) | 1;
    axes[first + i] = {.low = bounds.low[d],
                       .scale = static_cast<double>(tiles) / (bounds.high[d] - bounds.low[d]),
                       .tiles = static_cast<double>(tiles),
                       .unwrapped_tiles = static_cast<double>(tiles - wraps),
                       .tilings = static_cast<double>(per_group),
                       .dimension = static_cast<int>(d),
                       .period = wraps ? static_cast<int32_t>(tiles) : 0,
                       .stride = stride};
    cells *= static_cast<double>(tiles + !wraps);
    stride *= static_cast<uint32_t>(tiles + !wraps);
  }
  return cells;
}

// Tiling t is shifted by t(2i + 1) / tilings of a tile along the group's axis i.
void Tilings::add_block(int first_axis, int n_axes, int first_tiling) {
  blocks.push_back(
      {first_axis, n_axes, std::min(lanes, per_group - first_tiling), 0, table.size()});
  table.resize(table.size() + kThresholds * lanes);
  for (int64_t i = 0; i < n_axes; ++i) {
    for (int64_t t = first_tiling; t < first_tiling + lanes; ++t) {
      table.push_back(per_group - 1 - static_cast<int32_t>(t * (2 * i + 1) % per_group));
    }
  }
}

void Tilings::append(const Tilings& other) {
  const size_t earlier_rows = table.size();
  table.insert(table.end(), other.table.begin(), other.table.end());
  for (TilingBlock block : other.blocks) {
    block.first_axis += static_cast<int>(axes.size());
    block.table += earlier_rows;
    // A key that is not hashed is the index itself.
    int32_t* first_index = &table[block.table + (hashed ? kFirstIndex : kFirstKey) * lanes];
    for (int lane = 0; lane < block.n_tilings; ++lane) first_index[lane] += n_features;
    blocks.push_back(block);
  }
  axes.insert(axes.end(), other.axes.begin(), other.axes.end());
  uses_all_dimensions |= other.uses_all_dimensions;
  n_features += other.n_features;
  n_active += other.n_active;
}

}  // namespace fastvfa
