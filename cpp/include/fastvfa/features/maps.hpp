// The feature maps. Each factory throws std::invalid_argument if a setting is out of range.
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

// Returns the form of the observations, or throws if a dimension's range is infinite or empty.
InputSpec checked_input(const Bounds& bounds);

struct TileOptions {
  std::vector<int64_t> tiles{8};  // one number, or one per dimension
  int64_t tilings = 16;
  std::vector<int64_t> wrap{};                 // the dimensions that are periodic, such as angles
  std::vector<std::vector<int64_t>> groups{};  // none means all dimensions together
  std::optional<int64_t> size{};               // hash into this many features
};

// Tile coding (Sutton and Barto 2018, §9.5.4). Observations are clipped to the bounds.
FeaturesPtr tile_coder(const Bounds& bounds, const TileOptions& options = {});

// One feature for each combination of integers, dimension d counting from start[d].
FeaturesPtr one_hot(const std::vector<int64_t>& shape, const std::vector<int64_t>& counts,
                    const std::vector<int64_t>& start);

// One feature for each listed state, and a spare one after them. `states` holds one flattened
// observation after another. An unlisted state gets the feature of the nearest one that differs
// from it only in `ordered` dimensions, each scaled by its listed range, or else the spare one.
FeaturesPtr lookup(const std::vector<int64_t>& shape, std::vector<double> states,
                   const std::vector<int64_t>& ordered = {});

// The Fourier basis (Konidaris, Osentoski and Thomas 2011): cos(π c·s) for every c in {0, …,
// order}ᵈ, where s is the observation scaled to [0, 1].
FeaturesPtr fourier(const Bounds& bounds, int64_t order);
// Every monomial up to this total degree, in the observation scaled to [−1, 1].
FeaturesPtr polynomial(const Bounds& bounds, int64_t degree);

// Gaussians exp(−‖(s − c) / width‖² / 2). `centers` holds one flattened observation after another,
// and `width` has one entry per dimension.
FeaturesPtr radial_basis(const std::vector<int64_t>& shape, const std::vector<double>& centers,
                         const std::vector<double>& width);

// The caller supplies the features: n numbers, indices below n, or n numbers for each action.
FeaturesPtr dense_input(int64_t n);
FeaturesPtr sparse_input(int64_t n);
FeaturesPtr action_input(int64_t n);

// One feature that is always 1.
FeaturesPtr bias();
// The features of all the parts, side by side. Each part sees the whole observation.
FeaturesPtr concat(std::vector<FeaturesPtr> parts);

}  // namespace fastvfa
