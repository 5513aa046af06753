// The feature maps.
#pragma once

#include <optional>
#include <vector>

#include "fastvfa/features/features.hpp"

namespace fastvfa {

// The box that observations of this shape lie in, flattened.
struct Bounds {
  std::vector<int64_t> shape;
  std::vector<double> low, high;
};

// Refuses bounds that are infinite or empty, by dimension.
InputSpec checked_input(const Bounds& bounds);

struct TileOptions {
  std::vector<int64_t> tiles{8};  // one number, or one per dimension
  int64_t tilings = 16;
  std::vector<int64_t> wrap{};
  std::vector<std::vector<int64_t>> groups{};  // none means all dimensions together
  std::optional<int64_t> size{};               // hash into this many features
};

FeaturesPtr tile_coder(const Bounds& bounds, const TileOptions& options = {});

// One feature for each combination of integers, dimension d counting from start[d].
FeaturesPtr one_hot(const std::vector<int64_t>& shape, const std::vector<int64_t>& counts,
                    const std::vector<int64_t>& start);

FeaturesPtr fourier(const Bounds& bounds, int64_t order);
FeaturesPtr polynomial(const Bounds& bounds, int64_t degree);

// `centers` holds one flattened observation after another; `width` has one entry per dimension.
FeaturesPtr radial_basis(const std::vector<int64_t>& shape, const std::vector<double>& centers,
                         const std::vector<double>& width);

FeaturesPtr dense_input(int64_t n);
FeaturesPtr sparse_input(int64_t n);
FeaturesPtr action_input(int64_t n);

FeaturesPtr bias();
FeaturesPtr concat(std::vector<FeaturesPtr> parts);

}  // namespace fastvfa
