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

  // Writes the action values to `out`, and calls `use` on them. For binary features and up to
  // three actions, the inlined `use` sees their number as a compile-time constant.
  template <class Use>
  [[gnu::always_inline]] void with_values(const FeatureVector& x, double* out, Use use) const {
    if (x.layout == Layout::binary) [[likely]] {
      if (columns_ == 3) return use(few_values<3>(x, 0, out));
      if (columns_ == 2) return use(few_values<2>(x, 0, out));
      if (columns_ == 1) return use(few_values<1>(x, 0, out));
    }
    values(x.copy(), out);
    use(std::span<const double>(out, columns_));
  }

  void values(const FeatureVector& x, double* out) const;

  void prefetch(const FeatureVector& x) const {
    if (cells_.size() < kCellsInCache) return;
    for_each(x, 0, [&](const Cell* cell, double) { fastvfa::prefetch(cell); });
  }

  // Takes the weights of a store with one column as a matrix with `width` of them.
  void column_values(const FeatureVector& x, int width, double* out) const;

  double squared_norm(const FeatureVector& x, int) const {
    return is_boosted(x) ? boosts_.norm(x.copy()) : x.squared_norm(distinct_);
  }

  [[gnu::always_inline]] Products products(const FeatureVector& x, int action) const {
    Sum sum;
    for_each(x, action, [&](const Cell* cell, double value) { sum.add(value * *cell); });
    return {weight(sum.total()), sum.total()[1] * scale_};
  }

  double value(const FeatureVector& x, int action) const { return products(x, action).weights; }

  // z += amount·x. Returns w·x, which that leaves unchanged.
  [[gnu::always_inline]] double add_trace(const FeatureVector& x, int action, double amount) {
    return change_trace<false>(x, action, amount);
  }

  // z = amount·x wherever x is not zero. Returns w·x.
  [[gnu::always_inline]] double replace_trace(const FeatureVector& x, int action, double amount) {
    if (distinct_) [[likely]] {
      return change_trace<true>(x, action, amount);
    }
    change_trace<true>(x, action, 0);
    return add_trace(x, action, amount);
  }

  // w += amount·x
  void add_weights(const FeatureVector& x, int action, double amount) {
    // Subtracting +0 preserves ẑ = −0, which marks an unlisted cell. Adding +0 would not.
    for_each_boosted(x, action, [&](Cell* cell, double, double boosted) {
      *cell -= -amount * boosted * constant<1, 0>() + 0.0;
    });
  }

  void add_to_every_column(std::span<const double> direction, double amount);

  // w += amount·z
  void step(double amount) { sum_ += amount * scale_; }

  // z *= factor
  [[gnu::always_inline]] void decay(double factor) {
    if (n_live_ == 0) return;
    scale_ *= factor;
    if (factor > 1) [[unlikely]] {
      least_scale_ = std::max(least_scale_, kScaleRange * scale_);
      if (!(scale_ < 1 / kScaleRange)) return fold();
    }
    // Age counts too: without decay, c stays in range, but u and ẑ·S still grow and cancel.
    if (!(scale_ > least_scale_) || ++age_ > n_live_ + 1024) [[unlikely]] {
      fold();
    }
  }

  // The index and the z of each cell that has a trace.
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
  using Pair = Eigen::Array4d;  // the cells of two adjacent actions

  // A constant cell that is loaded at once. Eigen's constructors would write each half separately.
  template <int kBase, int kTrace>
  [[gnu::always_inline]] static Eigen::Map<const Eigen::Array2d, Eigen::Aligned16> constant() {
    alignas(16) static constexpr double kLanes[] = {kBase, kTrace};
    return Eigen::Map<const Cell, Eigen::Aligned16>(kLanes);
  }

  // A sum in two alternating halves, so that each addition need not wait for the one before.
  template <class Term>
  struct SumOf {
    alignas(32) static constexpr double kZeros[4] = {};
    Term even = Term::Map(kZeros), odd = Term::Map(kZeros);

    [[gnu::always_inline]] void add(const Term& term) {
      const Term updated = even + term;
      even = odd;
      odd = updated;
    }
    [[gnu::always_inline]] Term total() const { return even + odd; }
  };
  using Sum = SumOf<Cell>;

  // ẑ = −0 marks a cell that is not in `live_`. A trace that cancels gives +0, and stays listed.
  static bool unlisted(const Cell& cell) {
    return std::bit_cast<uint64_t>(cell[1]) == std::bit_cast<uint64_t>(-0.0);
  }

  [[gnu::always_inline]] double weight(const Cell& cell) const {
    return (cell * (constant<1, 0>() + sum_ * constant<0, 1>())).sum();
  }

  static Cell* cell_at(Cell* column, uint64_t bytes) {
    return reinterpret_cast<Cell*>(reinterpret_cast<std::byte*>(column) + bytes);
  }

  // Calls `visit(bytes from the first row to the feature's, value of the feature)` for each.
  template <class Visit>
  [[gnu::always_inline]] void for_each_row(const FeatureVector& x, Visit visit) const {
    const auto* index = reinterpret_cast<const uint32_t*>(x.indices);
    const uint64_t row_bytes = row_bytes_;
    if (x.layout != Layout::binary) [[unlikely]] {
      for (int i = 0; i < x.count; ++i) visit(index[i] * row_bytes, x.values[i]);
      return;
    }
    const uint32_t left = x.count & 7, *rest = index + (x.count - left);
    for (; index != rest; index += 8) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) visit(index[i] * row_bytes, 1.0);
    }
#pragma GCC unroll 7
    for (uint32_t i = 0; i < 7; ++i) {
      if (i == left) break;
      visit(rest[i] * row_bytes, 1.0);
    }
  }

  // Calls `visit(the action's cell, value of the feature)` for each feature.
  template <class Visit>
  [[gnu::always_inline]] void for_each(const FeatureVector& x, int action, Visit visit) const {
    Cell* const column = const_cast<Cell*>(cells_.data() + action);
    for_each_row(x, [&](uint64_t row, double value) { visit(cell_at(column, row), value); });
  }

  bool is_boosted(const FeatureVector& x) const {
    return x.layout != Layout::binary && !boosts_.empty();
  }

  // The same, with the value times its boost as a third argument.
  template <class Visit>
  [[gnu::always_inline]] void for_each_boosted(const FeatureVector& x, int action, Visit visit) {
    if (!is_boosted(x)) [[likely]] {
      return for_each(x, action, [&](Cell* cell, double value) { visit(cell, value, value); });
    }
    for (int i = 0; i < x.count; ++i) {
      const uint64_t feature = x.indices[i];
      visit(&cells_[feature * columns_ + action], x.values[i], boosts_[feature] * x.values[i]);
    }
  }

  // Adds amount·x to the trace, or replaces the trace with that, and adjusts u so that w stays the
  // same. Returns w·x.
  template <bool kReplaces>
  [[gnu::always_inline]] double change_trace(const FeatureVector& x, int action, double amount) {
    if (x.layout == Layout::binary && amount >= 0 && !may_be_negative_) [[likely]] {
      return change_cells<kReplaces, true>(x.layout, x.count, x.indices, nullptr, action, amount);
    }
    may_be_negative_ = true;
    return change_cells<kReplaces, false>(x.layout, x.count, x.indices, x.values, action, amount);
  }

  // With `kNonNegative`, the features are binary and no trace is negative, so the sign bit alone
  // marks a cell as unlisted. This loop is compiled apart from the steps that use it, since it
  // would compete with them for registers, and each copy would lengthen the build.
  template <bool kReplaces, bool kNonNegative>
  [[gnu::noinline]] double change_cells(Layout layout, int count, const int32_t* indices,
                                        const double* values, int action, double amount) {
    const FeatureVector x{kNonNegative ? Layout::binary : layout, count, indices, values};
    const double unit = amount / scale_;
    const Cell direction = constant<0, 1>() - sum_ * constant<1, 0>();
    const uint64_t last_unsigned = last_unsigned_;
    Sum sum;
    Cell** const live = live_.get();
    int64_t n_live = n_live_;
    for_each_boosted(x, action, [&](Cell* cell, double value, double boosted) {
      // Whether a cell is new cannot be predicted, so it is listed without a branch.
      live[n_live] = cell;
      n_live +=
          kNonNegative ? last_unsigned < std::bit_cast<uint64_t>((*cell)[1]) : unlisted(*cell);
      const Cell old = *cell;
      sum.add(value * old);
      // Adding +0 keeps the trace from becoming −0.
      Cell change = Cell::Constant(unit * boosted + 0.0);
      if constexpr (kReplaces) change -= Cell::Constant(boosted == 0 ? 0.0 : (*cell)[1]);
      *cell = old + change * direction;
    });
    n_live_ = n_live;
    return weight(sum.total());
  }

  // Writes the values of the actions from `first` on.
  template <int kActions>
  [[gnu::always_inline]] std::span<const double> few_values(const FeatureVector& x, int first,
                                                            double* out) const {
    Cell* const left = const_cast<Cell*>(cells_.data() + first);
    Cell* const right = kActions > 2 ? third_ + first : nullptr;
    // These are separate variables because the compiler would not keep an array in registers.
    SumOf<Pair> a, b;
    Sum last;
    for_each_row(x, [&](uint64_t row, double value) {
      if constexpr (kActions > 1) a.add(value * Pair::Map(cell_at(left, row)->data()));
      if constexpr (kActions > 3) b.add(value * Pair::Map(cell_at(right, row)->data()));
      if constexpr (kActions % 2) last.add(value * *cell_at(kActions > 1 ? right : left, row));
    });
    const Pair low = a.total(), high = b.total();
    const double values[] = {
        weight(kActions > 1 ? Cell(low.head<2>()) : last.total()), weight(low.tail<2>()),
        weight(kActions > 3 ? Cell(high.head<2>()) : last.total()), weight(high.tail<2>())};
#pragma GCC unroll 4
    for (int action = 0; action < kActions; ++action) out[first + action] = values[action];
    return {out + first, kActions};
  }

  void fold();

  int columns_;
  // It is stored, or the compiler would replace one multiplication by several shifts.
  uint64_t row_bytes_ = columns_ * sizeof(Cell);
  bool distinct_;
  const Boosts& boosts_;
  Table<Cell> cells_;  // feature by feature, so a tile's actions share a cache line
  // The first cell of the third column, if there is one. With that stored, the compiler addresses a
  // row's later cells from it, and saves an addition for each feature.
  Cell* third_ = nullptr;
  std::unique_ptr<Cell*[]> live_;  // the cells that have a trace, oldest first
  int64_t n_live_ = 0, age_ = 0;
  bool may_be_negative_ = false;  // if false, no listed cell has a negative trace
  // The greatest bit pattern whose sign is clear. It never changes, but comparing with a variable
  // takes one instruction fewer than the shift that the compiler would make of a constant.
  uint64_t last_unsigned_ = ~uint64_t{0} >> 1;
  double scale_ = 1, sum_ = 0;
  double least_scale_ = kScaleRange;  // precision is lost as c falls from its peak
};

}  // namespace fastvfa
