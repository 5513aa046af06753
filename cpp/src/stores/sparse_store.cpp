#include "stores/sparse_store.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fastvfa {
namespace {

constexpr int kBlock = 64;  // so that a block's flags fit one 64-bit word
constexpr int kLanes = 4;
using Lanes = Eigen::Array<double, kLanes, 1>;

// A trace entry this much smaller than the largest is below the rounding error of w = u + ẑ·S.
constexpr double kNegligibleTrace = 1e-11;
constexpr double kNegligibleScale = 1e-100;

}  // namespace

SparseStore::SparseStore(const Rule& owner)
    : columns_(owner.columns()),
      distinct_(owner.features()->traits().distinct),
      boosts_(owner.boosts()) {
  require_memory(static_cast<double>(owner.n_weights()) * sizeof(Cell), "the weights",
                 "use fewer features, or hash them with size=");
  cells_.assign(owner.n_weights(), Cell(0, -0.0));
  if (columns_ > 2) third_ = &cells_[2];
  live_ = std::make_unique_for_overwrite<Cell*[]>(cells_.size() + 1);
}

// Every action's sum is taken in the same order, so that equal weights give an exact tie.
[[gnu::noinline]] void SparseStore::values(const FeatureVector& x, double* out) const {
  constexpr int kGroup = 16;
  if (columns_ < kGroup) {
    int first = 0;
    for (; first + 4 <= columns_; first += 4) few_values<4>(x, first, out);
    if (columns_ - first == 1) few_values<1>(x, first, out);
    if (columns_ - first == 2) few_values<2>(x, first, out);
    if (columns_ - first == 3) few_values<3>(x, first, out);
    return;
  }
  using Cells = Eigen::Array<double, 2, kGroup>;
  for (int next = 0; next < columns_; next += kGroup) {
    const int first = std::min(next, columns_ - kGroup);  // the last group may overlap
    Cells sums = Cells::Zero();
    for_each(x, first,
             [&](const Cell* row, double value) { sums += value * Cells::Map(row->data()); });
    for (int a = 0; a < kGroup; ++a) out[first + a] = sums(0, a) + sums(1, a) * sum_;
  }
}

void SparseStore::column_values(const FeatureVector& x, int width, double* out) const {
  std::fill_n(out, width, 0.0);
  for (int i = 0; i < x.count; ++i) {
    const double *row = cells_[size_t(x.index(i)) * width].data(), value = x.value(i), sum = sum_;
    for (int column = 0; column < width; ++column) {
      out[column] += value * (row[2 * column] + sum * row[2 * column + 1]);
    }
  }
}

void SparseStore::add_to_every_column(std::span<const double> direction, double amount) {
  for (Cell* cell = cells_.data(); const double share : direction) {
    for (int column = 0; column < columns_; ++column) (*cell++)[0] += amount * share;
  }
}

// Applies c and S to every live cell and resets them, and drops negligible traces.
[[gnu::noinline]] void SparseStore::fold() {
  // A negative trace must not underflow to −0, which would mark a listed cell as unlisted.
  if (scale_ < kNegligibleScale) scale_ = 0;
  const Cell base(1, 0), factors = sum_ * base + scale_ * Cell(0, 1);
  Cell **first = live_.get(), **end = first + n_live_, **block = end, **kept = end;
  Lanes largest = Lanes::Zero();

  if (scale_ == 0) {
    block = first;
    may_be_negative_ = false;
#pragma GCC unroll 4
    for (Cell** cell = first; cell != end; ++cell) {
      **cell = Cell((**cell)[0] + (**cell)[1] * factors[0], -0.0);
    }
  }
  // Start with the newest cells, which are still in the cache.
  while (block > first) {
    const int64_t size = std::min<int64_t>(kBlock, block - first);
    block -= size;
    Eigen::Array<double, kBlock, 1> traces;
    if (size < kBlock) traces.setZero();
    Cell* const* older = block - std::min<int64_t>(kBlock, block - first);
#pragma GCC unroll 8
    for (int64_t i = 0; i < size; ++i) {
      fastvfa::prefetch(older[i]);
      Cell& cell = *block[i];
      const double trace = cell[1];
      cell = cell * base + trace * factors;
      traces[i] = trace;
    }
    Lanes smallest = traces.head<kLanes>().abs();
    for (int i = 0; i < kBlock; i += kLanes) {
      smallest = smallest.min(traces.segment<kLanes>(i).abs());
      largest = largest.max(traces.segment<kLanes>(i).abs());
    }

    const double negligible = kNegligibleTrace * largest.maxCoeff() + 1e-200;

    // The list is in order of age, so most blocks lose no entry and move whole.
    if (size == kBlock && smallest.minCoeff() > negligible) {
      kept -= kBlock;
      if (kept != block) std::memmove(kept, block, kBlock * sizeof *kept);
      continue;
    }
    uint64_t large = 0;
    for (uint64_t i = 0; i < kBlock; ++i) large |= uint64_t{std::abs(traces[i]) > negligible} << i;
    for (uint64_t faded = ~large & (~uint64_t{0} >> (kBlock - size)); faded; faded &= faded - 1) {
      (*block[std::countr_zero(faded)])[1] = -0.0;
    }
    Cell* survivors[kBlock];
    int64_t count = 0;
    for (; large; large &= large - 1) survivors[count++] = block[std::countr_zero(large)];
    std::copy_n(survivors, count, kept -= count);
  }
  const double largest_trace = largest.maxCoeff() * scale_;
  n_live_ = end - kept;
  std::memmove(first, kept, n_live_ * sizeof *kept);
  scale_ = 1;
  least_scale_ = kScaleRange;
  sum_ = 0;
  age_ = 0;
  check_trace(largest_trace);
}

SparseStore::Trace SparseStore::take_trace() {
  Trace trace;
  trace.reserve(n_live_);
  double largest = 0;
  // Newest first, as in `fold`.
  while (n_live_ > 0) {
    Cell& cell = *live_[--n_live_];
    const auto at = static_cast<uint32_t>(&cell - cells_.data());
    const double z = cell[1] * scale_;
    cell = Cell(cell[0] + cell[1] * sum_, -0.0);
    largest = std::max(largest, std::abs(z));
    if (std::abs(z) > kNegligibleTrace * largest + 1e-200) trace.emplace_back(at, z);
  }
  scale_ = 0;
  fold();
  return trace;
}

double SparseStore::put_trace(const Trace& trace) {
  decay(0);
  sum_ = 0;
  double product = 0;
  for (size_t i = trace.size(); i-- > 0;) {
    const auto [at, z] = trace[i];
    Cell& cell = cells_[at];
    cell[1] = z;
    may_be_negative_ |= std::signbit(z);
    product += cell[0] * z / (boosts_.empty() ? 1 : boosts_[at / columns_]);
    live_[n_live_++] = &cell;
  }
  return product;
}

void SparseStore::serialize_trace(Archive& archive, Trace& trace) const {
  std::vector<int32_t> indices;
  for (const auto& entry : trace) indices.push_back(static_cast<int32_t>(entry.first));
  archive.growing("trace.indices", indices);
  trace.resize(indices.size());
  archive.scattered("trace.values", trace.size(),
                    [&](size_t at) -> double& { return trace[at].second; });
  for (size_t at = 0; at < trace.size(); ++at) {
    Archive::check(static_cast<size_t>(indices[at]) < cells_.size(), "trace");
    trace[at] = {indices[at], trace[at].second + 0.0};  // −0 would mark it as unlisted
  }
  std::ranges::sort(indices);
  Archive::check(std::ranges::adjacent_find(indices) == indices.end(), "trace");
}

void SparseStore::scale_weights(double factor) {
  for (Cell& cell : cells_) cell[0] *= factor;
  sum_ *= factor;
}

void SparseStore::get_weights(std::span<double> out) const {
  std::ranges::transform(cells_, out.begin(), [&](const Cell& cell) { return weight(cell); });
}

void SparseStore::set_weights(std::span<const double> weights) {
  decay(0);
  for (size_t at = 0; at < cells_.size(); ++at) cells_[at][0] = weights[at];
}

void SparseStore::reset() {
  decay(0);
  std::ranges::fill(cells_, Cell(0, -0.0));
}

// Saves the cells as they are: folding them would change the last bits of later results.
void SparseStore::serialize(Archive& archive) {
  std::vector<double> traces;
  std::vector<int32_t> live;
  for (int64_t i = 0; i < n_live_; ++i)
    live.push_back(static_cast<int32_t>(live_[i] - cells_.data()));
  for (const int32_t at : live) traces.push_back(cells_[at][1]);

  if (archive.loading()) decay(0);
  archive.scattered("weights", cells_.size(), [&](size_t at) -> double& { return cells_[at][0]; });
  archive.growing("trace.indices", live);
  archive.growing("trace.values", traces);
  archive.scalar("trace.scale", scale_);
  archive.scalar("trace.sum", sum_);
  archive.scalar("trace.least_scale", least_scale_);
  archive.count("trace.age", age_);
  if (!archive.loading()) return;

  Archive::check(live.size() == traces.size() && least_scale_ >= kScaleRange &&
                     scale_ > least_scale_ && scale_ < 1 / kScaleRange,
                 "trace");
  for (const int32_t at : live) {
    Archive::check(static_cast<size_t>(at) < cells_.size() && unlisted(cells_[at]), "trace");
    cells_[at][1] = traces[n_live_] + 0.0;
    may_be_negative_ |= std::signbit(cells_[at][1]);
    live_[n_live_++] = &cells_[at];
  }
}

}  // namespace fastvfa
