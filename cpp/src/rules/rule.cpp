#include "fastvfa/rules/rule.hpp"

#include <limits>

#include "fastvfa/features/encoder.hpp"
#include "rules/linear_values.hpp"

namespace fastvfa {

Rule::Rule(FeaturesPtr features, int64_t n_actions, int64_t n_outputs)
    : Rule(std::move(features), Branches({n_actions}), n_outputs) {}

Rule::Rule(FeaturesPtr features, const Branches& branches, int64_t n_outputs)
    : features_(std::move(features)),
      branches_(branches),
      n_actions_(branches.n_values()),
      n_outputs_(static_cast<int>(n_outputs)) {
  require_between(n_outputs, 0, 1e6, "n_outputs");
  own_levels_.resize(std::max(n_outputs_, 1));
  levels_ = own_levels_;
  traits_.n_weights =
      static_cast<size_t>(features_->n_features()) * std::max(columns(), n_outputs_);
  require(n_weights() <= std::numeric_limits<int32_t>::max(), features_->n_features(),
          " features for ", n_values(), n_outputs ? " outputs make " : " actions make ",
          n_weights(),
          " weights, and the limit is 2**31 - 1; use fewer features, or hash them with size=");
}

void Rule::column_values(const FeatureVector& x, int width, double* out) {
  thread_local std::vector<int32_t> indices;
  indices.resize(x.count);
  for (int i = 0; i < x.count; ++i) indices[i] = x.index(i) * width;
  const Layout layout = x.layout == Layout::binary ? Layout::binary : Layout::weighted;
  for (int column = 0; column < width; ++column) {
    values({layout, x.count, indices.data(), x.values}, out + column);
    for (int32_t& index : indices) ++index;
  }
}

void Rule::add_level_to(std::span<double> weights) const {
  if (std::ranges::all_of(levels_, [](const Level& level) { return level.value == 0; })) return;
  const auto [first, count, sum] = features_->traits().constant;
  const size_t width = n_weights() / features_->n_features();
  for (size_t column = 0; column < width; ++column) {
    const double share = levels_[n_outputs_ > 0 ? column : 0].value / sum;
    for (int feature = first; feature < first + count; ++feature) {
      weights[feature * width + column] += share;
    }
  }
}

void Rule::values_of_rows(const Observations& rows, RowRange range, double* out,
                          InterruptCheck& interrupts) {
  const size_t width = n_values();
  const auto out_for = [&](size_t row) { return out + (row - range.first) * width; };
  // Copying the weights into a plain matrix pays off once each is read a few times.
  const size_t read = range.count * std::max(features_->traits().capacity, rows.mean_width());
  if (read >= 4 * size_t(features_->n_features()) && 16.0 * n_weights() < memory_limit()) {
    LinearValues(*this).of_rows(rows, range, out, interrupts);
    return;
  }
  const auto row_by_row = [&](size_t first, const FeatureRows& block) {
    constexpr size_t kAhead = 4;
    for (size_t at = 0; at < block.count + kAhead; ++at) {
      if (at < block.count) prefetch(block.row(at));
      if (at >= kAhead) values(block.row(at - kAhead), out_for(first + at - kAhead));
    }
  };
  for_each_block(*features_, rows, range, {.threaded = traits_.thread_safe_values}, interrupts,
                 row_by_row);
}

}  // namespace fastvfa
