#include "fastvfa/rules/rule.hpp"

#include <limits>

#include "fastvfa/features/encoder.hpp"
#include "rules/linear_values.hpp"

namespace fastvfa {

Rule::Rule(FeaturesPtr features, int64_t n_actions, int64_t n_outputs)
    : features_(std::move(features)),
      n_actions_(static_cast<int>(n_actions)),
      n_outputs_(static_cast<int>(n_outputs)) {
  require_between(n_outputs, 0, 1e6, "n_outputs");
  require_between(n_actions, 1, 1e6, "n_actions");
  traits_.n_weights =
      static_cast<size_t>(features_->n_features()) * std::max(columns(), n_outputs_);
  require(n_weights() <= std::numeric_limits<int32_t>::max(), features_->n_features(),
          " features for ", n_values(), n_outputs ? " outputs make " : " actions make ",
          n_weights(),
          " weights, and the limit is 2**31 - 1; use fewer features, or hash them with size=");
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
