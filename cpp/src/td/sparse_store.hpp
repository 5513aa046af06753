// Weights and their trace for sparse features, at a cost that does not depend on λ.
//
// A weight's cell holds u and ẑ. With two shared scalars, the product of the decays c and the sum
// of the steps S, the trace is z = c·ẑ and the weight is w = u + ẑ·S. Decaying every trace and
// stepping every weight are then one scalar operation each. `fold` pushes c and S back into the
// cells before they cost precision.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <memory>
#include <vector>

#include "fastvfa/estimator.hpp"
#include "td/store.hpp"

namespace fastvfa {

class SparseStore {
 public:
  explicit SparseStore(const Estimator& owner);

  void values(const FeatureVector& x, double* out) const {
    if (x.layout == Layout::binary) return all_values<false>(x, out);
    all_values<true>(x, out);
  }

  double squared_norm(const FeatureVector& x, int) const {
    if (x.layout == Layout::binary) return x.count;
    return Eigen::VectorXd::Map(x.values.data(), x.count).squaredNorm();
  }

  Products products(const FeatureVector& x, int action) const {
    Cell sum = Cell::Zero();
    for_each(x, action, [&](int at, double value) { sum += value * cells_[at]; });
    return {weight(sum), sum[1] * scale_};
  }

  // z += amount·x. Returns w·x, which that leaves unchanged.
  double add_trace(const FeatureVector& x, int action, double amount) {
    const double unit = amount / scale_;
    return change_trace(x, action, [=](double, double value) { return unit * value + 0.0; });
  }

  // z = amount·x wherever x is not zero. Returns w·x.
  double replace_trace(const FeatureVector& x, int action, double amount) {
    const double unit = distinct_ ? amount / scale_ : 0;
    const double product = change_trace(x, action, [=](double old, double value) {
      return value == 0 ? 0.0 : unit * value - old + 0.0;
    });
    return distinct_ ? product : add_trace(x, action, amount);
  }

  // w += amount·x
  void add_weights(const FeatureVector& x, int action, double amount) {
    for_each(x, action, [&](int at, double value) { cells_[at] += Cell(amount * value, -0.0); });
  }

  // w += amount·z
  void step(double amount) { sum_ += amount * scale_; }

  // z *= factor
  void decay(double factor) {
    scale_ *= factor;
    // With no decay, c never leaves its range, but u and ẑ·S still drift apart.
    if (!(scale_ > 1e-5 && scale_ < 1e5) || ++age_ > n_live_ + 1024) fold();
  }

  void get_weights(std::span<double> out) const;
  void set_weights(std::span<const double> weights);
  void reset();
  void serialize(Archive& archive);

 private:
  // Always moved as one packet: a load that spans two earlier stores would stall.
  using Cell = Eigen::Array2d;

  // ẑ = −0 marks a cell that is not in `live_`. A trace that cancels gives +0, and stays listed.
  static bool unlisted(const Cell& cell) {
    return std::bit_cast<uint64_t>(cell[1]) == std::bit_cast<uint64_t>(-0.0);
  }

  double weight(const Cell& cell) const { return cell[0] + cell[1] * sum_; }

  template <class Visit>
  [[gnu::always_inline]] void for_each(const FeatureVector& x, int action, Visit visit) const {
    const int32_t* indices = x.indices.data();
    const int columns = columns_, count = x.count;
    if (x.layout == Layout::binary) {
      for (int i = 0; i < count; ++i) visit(indices[i] * columns + action, 1.0);
    } else {
      for (int i = 0; i < count; ++i) visit(indices[i] * columns + action, x.values[i]);
    }
  }

  // `change` gives what to add to ẑ, and never −0.
  template <class Change>
  double change_trace(const FeatureVector& x, int action, Change change) {
    const Cell direction(-sum_, 1);
    Cell sum = Cell::Zero();
    Cell* cells = cells_.data();
    int32_t* live = live_.get() + n_live_;
    for_each(x, action, [&](int at, double value) {
      // Whether a cell is new cannot be predicted, so it is listed without a branch.
      *live = at;
      live += unlisted(cells[at]);
      const Cell cell = cells[at];
      sum += value * cell;
      cells[at] = cell + change(cell[1], value) * direction;
    });
    n_live_ = live - live_.get();
    return weight(sum);
  }

  template <bool kWeighted, int kActions>
  void some_values(const FeatureVector& x, int first, double* out) const {
    Cell sums[kActions];
    for (Cell& sum : sums) sum.setZero();
    const Cell* cells = cells_.data() + first;
    for (int i = 0; i < x.count; ++i) {
      const Cell* row = cells + static_cast<size_t>(x.indices[i]) * columns_;
      for (int a = 0; a < kActions; ++a) sums[a] += (kWeighted ? x.values[i] : 1.0) * row[a];
    }
    for (int a = 0; a < kActions; ++a) out[first + a] = weight(sums[a]);
  }

  template <bool kWeighted>
  void all_values(const FeatureVector& x, double* out) const {
    int first = 0;
    for (; columns_ - first > 4; first += 4) some_values<kWeighted, 4>(x, first, out);
    switch (columns_ - first) {
      case 1:
        return some_values<kWeighted, 1>(x, first, out);
      case 2:
        return some_values<kWeighted, 2>(x, first, out);
      case 3:
        return some_values<kWeighted, 3>(x, first, out);
      default:
        return some_values<kWeighted, 4>(x, first, out);
    }
  }

  void fold();

  int columns_;
  bool distinct_;
  std::vector<Cell> cells_;          // feature by feature, so a tile's actions share a cache line
  std::unique_ptr<int32_t[]> live_;  // room for every cell; only the used part is ever touched
  int64_t n_live_ = 0, age_ = 0;
  double scale_ = 1, sum_ = 0;
  double largest_trace_ = 0;  // at the last fold
};

}  // namespace fastvfa
