#include "td/sparse_store.hpp"

#include <algorithm>

namespace fastvfa {

SparseStore::SparseStore(const Estimator& owner)
    : columns_(owner.columns()), distinct_(owner.features()->traits().distinct) {
  require_memory(static_cast<double>(owner.n_weights()) * sizeof(Cell), "the weights",
                 "use fewer features, or hash them with size=");
  cells_.assign(owner.n_weights(), Cell(0, -0.0));
  live_ = std::make_unique_for_overwrite<int32_t[]>(cells_.size() + 1);
}

void SparseStore::fold() {
  Cell* cells = cells_.data();
  int32_t* live = live_.get();
  const double sum = sum_, scale = scale_;
  const int64_t count = n_live_;
  int64_t kept = 0;
  double largest = 0;
  if (scale == 0) {
    for (int64_t i = 0; i < count; ++i) {
      Cell& cell = cells[live[i]];
      cell = Cell(cell[0] + cell[1] * sum, -0.0);
    }
  } else {
    // A trace this far below the largest is smaller than the rounding error of w = u + ẑ·S.
    const double negligible = 1e-14 * largest_trace_ + 1e-200;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t at = live[i];
      const double old = cells[at][1], trace = old * scale;
      const bool keep = std::abs(trace) > negligible;
      const double options[] = {-0.0, trace};
      cells[at] = Cell(cells[at][0] + old * sum, options[keep]);
      largest = std::max(largest, std::abs(trace));
      live[kept] = at;
      kept += keep;
    }
  }
  n_live_ = kept;
  largest_trace_ = largest;
  scale_ = 1;
  sum_ = 0;
  age_ = 0;
  check_trace(largest);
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
  std::vector<double> bases(cells_.size()), traces;
  std::vector<int32_t> live(live_.get(), live_.get() + n_live_);
  for (size_t at = 0; at < cells_.size(); ++at) bases[at] = cells_[at][0];
  for (const int32_t at : live) traces.push_back(cells_[at][1]);

  archive.fixed("weights", std::span(bases));
  archive.growing("trace.indices", live);
  archive.growing("trace.values", traces);
  archive.scalar("trace.scale", scale_);
  archive.scalar("trace.sum", sum_);
  archive.scalar("trace.largest", largest_trace_);
  archive.count("trace.age", age_);
  if (!archive.loading()) return;

  Archive::check(live.size() == traces.size() && scale_ > 1e-5 && scale_ < 1e5, "trace");
  for (size_t at = 0; at < cells_.size(); ++at) cells_[at] = Cell(bases[at], -0.0);
  n_live_ = 0;
  for (const int32_t at : live) {
    Archive::check(static_cast<size_t>(at) < cells_.size() && unlisted(cells_[at]), "trace");
    cells_[at][1] = traces[n_live_] + 0.0;
    live_[n_live_++] = at;
  }
}

}  // namespace fastvfa
