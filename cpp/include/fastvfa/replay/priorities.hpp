// Sampling in proportion to priority (Schaul and others 2016), from a tree of sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fastvfa/base/archive.hpp"
#include "fastvfa/base/memory.hpp"
#include "fastvfa/base/random.hpp"

namespace fastvfa {

struct PriorityOptions {
  double alpha = 0.6, eps = 1e-6;  // a transition's mass is (priority + eps)^alpha
};

// A node is summed afresh from its children on every change, so rounding cannot build up.
class Priorities {
 public:
  static constexpr double kBytesPerRow = 11;

  Priorities(int64_t capacity, const PriorityOptions& options);

  // Gives new transitions the greatest mass so far, so that they are likely to be sampled soon.
  void add(int64_t first, int64_t count);

  // Gives `index` the mass at `other_index` of another tree.
  void copy(const Priorities& other, int64_t other_index, int64_t index);

  // Sets priorities, or throws before setting any if one is invalid. The caller checks the indices.
  void update(std::span<const int64_t> indices, const double* priorities);

  // Draws indices in proportion to their mass, and writes importance weights (mass / least
  // mass)^−β, which are at most 1. Throws if every mass is zero.
  void draw(std::span<int64_t> indices, float* weights, double beta, Random& random);

  void serialize(Archive& archive, int64_t size);

 private:
  void set_mass(int64_t index, double mass);
  void refresh(size_t level, int64_t node);

  PriorityOptions options_;
  double greatest_ = 1;

  // The tree's levels, from the leaves to the root. `least_` holds the smallest positive mass under
  // each node, and is empty for the leaves.
  std::vector<Table<double>> sums_, least_;
  Table<double> scratch_;
};

}  // namespace fastvfa
