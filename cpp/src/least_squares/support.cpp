#include "least_squares/support.hpp"

#include "least_squares/equations.hpp"

namespace fastvfa {
namespace {

// The largest leverage in a sample is noisy, so a state may exceed it by this factor.
constexpr double kLeverageMargin = 1.5;

// With overlapping features, an action needs this many samples per feature for full support. Fewer
// give noisy values, and the greedy maximum would select the overestimates.
constexpr int kEnoughRows = 10;

}  // namespace

Support::Support(const EncodedRows& rows, InterruptCheck& interrupts) : shape_(rows.shape()) {
  const auto each_row = [&](auto visit) {
    for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
      visit(rows.state(row).at(rows.action(row), shape_));
    }
  };
  if (!shape_.dense) {
    seen_.resize(shape_.size());
    each_row([&](const Terms& x) {
      x.for_each([&](int64_t at, double value) { seen_[at] += value != 0 && seen_[at] < 255; });
    });
    return;
  }
  Equations gram(shape_, 0, {}, false);
  each_row([&](const Terms& x) { gram.add({.x = x, .next = {}}); });
  const Matrix sums = gram.a();
  const int64_t n = shape_.features;
  // All actions share one scale, so a feature never seen with an action has a high leverage.
  Vector sizes = sums.diagonal().reshaped(n, shape_.columns).rowwise().sum().cwiseSqrt();
  sizes = (sizes.array() > 1e-100).select(sizes, 1e-100);
  for (int64_t first = 0; first < shape_.size(); first += n) {
    Matrix block = sums.block(first, first, n, n);
    block.diagonal() += 1e-11 * sizes.cwiseAbs2();
    const Matrix inverse = Factorization(std::move(block), sizes).inverse();
    inverses_.insert(inverses_.end(), inverse.data(), inverse.data() + inverse.size());
  }
  max_leverages_.resize(shape_.columns);
  each_row([&](const Terms& x) {
    max_leverages_[x.first / n] = std::max(max_leverages_[x.first / n], leverage(x));
  });
}

void Support::restore_numbering(const EncodedRows& rows) {
  if (seen_.empty()) return;
  const Shape& full = rows.full_shape();
  std::vector<uint8_t> seen(full.size());
  for (int64_t column = 0; column < full.columns; ++column) {
    for (int64_t at = column * shape_.features; const int32_t feature : rows.original_features()) {
      seen[column * full.features + feature] = seen_[at++];
    }
  }
  seen_ = std::move(seen);
  shape_ = full;
}

double Support::leverage(const Terms& x) const {
  const int64_t n = shape_.features;
  const auto inverse = Matrix::Map(inverses_.data() + x.first * n, n, n);
  double sum = 0;
  for (int64_t j = 0; j < n; ++j) {
    const double above = inverse.col(j).head(j).dot(x.dense().head(j));
    sum += x.values[j] * (2 * above + inverse(j, j) * x.values[j]);
  }
  return sum;
}

double Support::lack(const Terms& x, int enough_rows) const {
  if (shape_.features == 0) return 1;
  if (shape_.dense) {
    const double limit = kLeverageMargin * max_leverages_[x.first / shape_.features],
                 own = leverage(x);
    return !(limit > 0) ? 1 : own <= limit ? 0 : 1 - limit / own;
  }
  int active = 0, lacking = 0;
  for (int i = 0; i < x.count; ++i) {
    if (x.values && x.values[i] == 0) continue;
    const int rows = seen_[x.first + x.indices[i]];
    active += enough_rows;
    lacking += std::max(enough_rows - rows, 0);
  }
  return static_cast<double>(lacking) / std::max(active, 1);
}

void Support::lack_of_support(const Terms& state, double* out) const {
  for (int action = 0; action < shape_.actions; ++action)
    out[action] = lack(state.at(action, shape_), 1);
}

void Support::allow(const Terms& state, Mask legal, uint8_t* out) const {
  const bool overlapping = !shape_.dense && state.count > 1;
  std::pair<double, double> least{2, 0};
  for (int action = 0; action < shape_.actions; ++action) {
    const Terms x = state.at(action, shape_);
    const std::pair own{lack(x, 1), overlapping ? lack(x, kEnoughRows) : 0};
    const bool is_legal = !legal || legal[action];
    if (is_legal && own < least) {
      least = own;
      std::fill_n(out, action, 0);
    }
    out[action] = is_legal && own == least;
  }
}

void Support::serialize(Archive& archive, const std::string& name, int most_features) {
  archive.bounded(name + ".features", shape_.features, 0, most_features);
  archive.growing(name + ".seen", seen_);
  archive.growing(name + ".inverses", inverses_);
  archive.growing(name + ".reaches", max_leverages_);
  const bool fits = shape_.dense ? std::ssize(inverses_) == shape_.size() * shape_.features &&
                                       std::ssize(max_leverages_) == shape_.columns
                                 : std::ssize(seen_) == shape_.size();
  Archive::check(shape_.features == 0 || (shape_.features == most_features && fits), name);
}

}  // namespace fastvfa
