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
  double alpha = 0.6, eps = 1e-6;  // a row's mass is (priority + eps)^alpha
};

// A node is summed afresh from its children whenever one changes, so nothing drifts.
class Priorities {
 public:
  static constexpr double kBytesPerRow = 11;

  Priorities(int64_t capacity, const PriorityOptions& options);

  // A new row gets the greatest mass so far.
  void add(int64_t index);

  // Gives the row at `index` the mass that it had at `other_index` of another tree.
  void copy(const Priorities& other, int64_t other_index, int64_t index);

  // Checks every priority before it sets any. The indices are the caller's to check.
  void update(std::span<const int64_t> indices, const double* priorities);

  // Weights are (mass / least mass)^−β, so the greatest over all rows is 1.
  void draw(std::span<int64_t> indices, float* weights, double beta, Random& random);

  void serialize(Archive& archive, int64_t size);

 private:
  void set_mass(int64_t index, double mass);
  void refresh(size_t level, int64_t node);

  PriorityOptions options_;
  double greatest_ = 1;

  // From the rows up to the root. `least_` leaves out zeros, and has nothing for the rows.
  std::vector<Table<double>> sums_, least_;
  Table<double> scratch_;
};

}  // namespace fastvfa
