// Weights and their eligibility trace for sparse features. A step's cost does not depend on λ.
//
// Both are updated lazily. Each weight has a cell that holds two numbers, u and ẑ. Two scalars are
// shared: c (`scale_`), the product of the decays, and S (`sum_`), the sum of each step times c.
// The trace is z = c·ẑ and the weight is w = u + ẑ·S, so decaying every trace or stepping every
// weight changes only one scalar. `fold` applies c and S to the cells before precision is lost.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <memory>
#include <vector>

#include "fastvfa/rules/rule.hpp"
#include "stores/store.hpp"

namespace fastvfa {

class SparseStore {
 public:
  static constexpr bool kIsSparse = true;

  explicit SparseStore(const Rule& owner);

  // Writes the action values to `out`, and calls `use` on them. For up to three actions, the
  // inlined `use` sees their number as a compile-time constant.
  template <class Use>
  [[gnu::always_inline]] void with_values(const FeatureVector& x, double* out, Use use) const {
    if (columns_ == 1) return use(few_values<1>(x, 0, out));
    if (columns_ == 2) return use(few_values<2>(x, 0, out));
    if (columns_ == 3) return use(few_values<3>(x, 0, out));
    many_values(x, out);
    use(std::span<const double>(out, columns_));
  }

  void values(const FeatureVector& x, double* out) const {
    with_values(x, out, [](std::span<const double>) {});
  }

  void prefetch(const FeatureVector& x) const {
    if (cells_.size() < kCellsInCache) return;
    const Cell* cells = cells_.data();
    for_each(x, 0, [&](uint64_t at, double) { fastvfa::prefetch(&cell_at(cells, at)); });
  }

  // Takes the weights of a store with one column as a matrix with `width` of them.
  void column_values(const FeatureVector& x, int width, double* out) const;

  double squared_norm(const FeatureVector& x, int) const {
    return is_boosted(x) ? boosts_.norm(x) : x.squared_norm(distinct_);
  }

  [[gnu::always_inline]] Products products(const FeatureVector& x, int action) const {
    Sum sum;
    for_each(x, action,
             [&](uint64_t at, double value) { sum.add(value * cell_at(cells_.data(), at)); });
    return {weight(sum.total()), sum.total()[1] * scale_};
  }

  double value(const FeatureVector& x, int action) const { return products(x, action).weights; }

  // z += amount·x. Returns w·x, which that leaves unchanged.
  [[gnu::always_inline]] double add_trace(const FeatureVector& x, int action, double amount) {
    const double unit = amount / scale_;
    return change_trace(x, action, [=](double, double value) { return unit * value + 0.0; });
  }

  // z = amount·x wherever x is not zero. Returns w·x.
  [[gnu::always_inline]] double replace_trace(const FeatureVector& x, int action, double amount) {
    const double unit = distinct_ ? amount / scale_ : 0;
    const double product = change_trace(x, action, [=](double old, double value) {
      return value == 0 ? 0.0 : (unit * value + 0.0) - old;
    });
    return distinct_ ? product : add_trace(x, action, amount);
  }

  // w += amount·x
  void add_weights(const FeatureVector& x, int action, double amount) {
    Cell* cells = cells_.data();
    // Subtracting +0 preserves ẑ = −0, which marks an unlisted cell. Adding +0 would not.
    for_each_boosted(x, action, [&](uint64_t at, double, double boosted) {
      cell_at(cells, at) -= -amount * boosted * constant<1, 0>() + 0.0;
    });
  }

  void add_to_every_column(std::span<const double> direction, double amount);

  // w += amount·z
  void step(double amount) { sum_ += amount * scale_; }

  // z *= factor
  [[gnu::always_inline]] void decay(double factor) {
    if (n_live_ == 0) return;
    scale_ *= factor;
    if (factor > 1) least_scale_ = std::max(least_scale_, kScaleRange * scale_);
    // Age counts too: without decay, c stays in range, but u and ẑ·S still grow and cancel.
    if (!(scale_ > least_scale_ && scale_ < 1 / kScaleRange) || ++age_ > n_live_ + 1024) fold();
  }

  // The offset and the z of each cell that has a trace.
  using Trace = std::vector<std::pair<uint32_t, double>>;

  // Returns the trace, and clears it in the store.
  Trace take_trace();

  // Replaces the trace, and returns w·z for the trace without its boosts.
  double put_trace(const Trace& trace);

  // Writes or reads a trace that `take_trace` gave.
  void serialize_trace(Archive& archive, Trace& trace) const;

  void get_weights(std::span<double> out) const;
  void set_weights(std::span<const double> weights);
  void scale_weights(double factor);
  void reset();
  void serialize(Archive& archive);

 private:
  static constexpr size_t kCellsInCache = (512 << 10) / 16;

  // (u, ẑ). It is always read and written as one SIMD vector, because a load that spans two earlier
  // scalar stores would stall.
  using Cell = Eigen::Array2d;

  // A constant cell that is loaded at once. Eigen's constructors would write each half separately.
  template <int kBase, int kTrace>
  [[gnu::always_inline]] static Eigen::Map<const Eigen::Array2d, Eigen::Aligned16> constant() {
    alignas(16) static constexpr double kLanes[] = {kBase, kTrace};
    return Eigen::Map<const Cell, Eigen::Aligned16>(kLanes);
  }

  // A sum in two alternating halves, so that each addition need not wait for the one before.
  struct Sum {
    Cell even = constant<0, 0>(), odd = even;

    [[gnu::always_inline]] void add(const Cell& term) {
      const Cell updated = even + term;
      even = odd;
      odd = updated;
    }
    [[gnu::always_inline]] Cell total() const { return even + odd; }
  };

  // ẑ = −0 marks a cell that is not in `live_`. A trace that cancels gives +0, and stays listed.
  static bool unlisted(const Cell& cell) {
    return std::bit_cast<uint64_t>(cell[1]) == std::bit_cast<uint64_t>(-0.0);
  }

  [[gnu::always_inline]] double weight(const Cell& cell) const {
    return (cell * (constant<1, 0>() + sum_ * constant<0, 1>())).sum();
  }

  // Cells are addressed by their offset in doubles, since an address mode can scale by 8 for free.
  static Cell& cell_at(const Cell* cells, uint64_t offset) {
    return *reinterpret_cast<Cell*>(const_cast<double*>(cells->data()) + offset);
  }

  // Calls `visit(offset of the cell, value of the feature)`.
  template <class Visit>
  [[gnu::always_inline]] void for_each(const FeatureVector& x, int action, Visit visit) const {
    const auto* index = reinterpret_cast<const uint32_t*>(x.indices);
    const uint64_t stride = stride_, first = 2 * action;
    int left = x.count;
    if (x.layout == Layout::binary) [[likely]] {
      for (; left >= 8; left -= 8, index += 8) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) visit(index[i] * stride + first, 1.0);
      }
#pragma GCC unroll 7
      for (int i = 0; i < 7; ++i) {
        if (i == left) break;
        visit(index[i] * stride + first, 1.0);
      }
    } else {
      for (int i = 0; i < left; ++i) visit(index[i] * stride + first, x.values[i]);
    }
  }

  bool is_boosted(const FeatureVector& x) const {
    return x.layout != Layout::binary && !boosts_.empty();
  }

  // The same, with the value times its boost as a third argument.
  template <class Visit>
  [[gnu::always_inline]] void for_each_boosted(const FeatureVector& x, int action,
                                               Visit visit) const {
    if (!is_boosted(x)) [[likely]] {
      return for_each(x, action, [&](uint64_t at, double value) { visit(at, value, value); });
    }
    for (int i = 0; i < x.count; ++i) {
      const uint64_t feature = x.indices[i];
      visit(2 * (feature * columns_ + action), x.values[i], boosts_[feature] * x.values[i]);
    }
  }

  // Adds `change(ẑ, boosted value)` to each active ẑ, and adjusts u so that w stays the same.
  // Returns w·x. `change` must never return −0.
  template <class Change>
  [[gnu::always_inline]] double change_trace(const FeatureVector& x, int action, Change change) {
    const Cell direction = constant<0, 1>() - sum_ * constant<1, 0>();
    Sum sum;
    Cell* cells = cells_.data();
    uint32_t* live = live_.get();
    int64_t n_live = n_live_;
    for_each_boosted(x, action, [&](uint64_t at, double value, double boosted) {
      // Whether a cell is new cannot be predicted, so it is listed without a branch.
      Cell& cell = cell_at(cells, at);
      live[n_live] = static_cast<uint32_t>(at);
      n_live += unlisted(cell);
      const Cell old = cell;
      sum.add(value * old);
      cell = old + change(cell[1], boosted) * direction;
    });
    n_live_ = n_live;
    return weight(sum.total());
  }

  template <int kActions>
  [[gnu::always_inline]] std::span<const double> few_values(const FeatureVector& x, int first,
                                                            double* out) const {
    // These are separate variables because the compiler would not keep an array in registers.
    Sum a, b, c, d;
    const Cell* cells = cells_.data() + first;
    for_each(x, 0, [&](uint64_t at, double value) {
      const Cell* row = &cell_at(cells, at);
      a.add(value * row[0]);
      if constexpr (kActions > 1) b.add(value * row[1]);
      if constexpr (kActions > 2) c.add(value * row[2]);
      if constexpr (kActions > 3) d.add(value * row[3]);
    });
    const double values[] = {weight(a.total()), weight(b.total()), weight(c.total()),
                             weight(d.total())};
    for (int at = 0; at < kActions; ++at) out[first + at] = values[at];
    return {out, kActions};
  }

  void many_values(const FeatureVector& x, double* out) const;
  void fold();

  int columns_;
  // Twice the columns. Deriving it here would let the compiler replace one product by three shifts.
  uint32_t stride_ = 2 * columns_;
  bool distinct_;
  const Boosts& boosts_;
  Table<Cell> cells_;                 // feature by feature, so a tile's actions share a cache line
  std::unique_ptr<uint32_t[]> live_;  // the offsets of the cells that have a trace, oldest first
  int64_t n_live_ = 0, age_ = 0;
  double scale_ = 1, sum_ = 0;
  double least_scale_ = kScaleRange;  // precision is lost as c falls from its peak
};

}  // namespace fastvfa
