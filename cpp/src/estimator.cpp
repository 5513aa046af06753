#include "fastvfa/estimator.hpp"

#include <limits>

#include "fastvfa/features/encoder.hpp"
#include "linear_values.hpp"

namespace fastvfa {

Estimator::Estimator(FeaturesPtr features, int64_t n_actions, int64_t n_outputs)
    : features_(std::move(features)),
      n_actions_(static_cast<int>(n_actions)),
      n_outputs_(static_cast<int>(n_outputs)) {
  require_between(n_outputs, 0, 1e6, "n_outputs");
  require_between(n_actions, 1, 1e6, "n_actions");
  require(n_weights() <= std::numeric_limits<int32_t>::max(), features_->n_features(),
          " features for ", n_values(), n_outputs ? " outputs make " : " actions make ",
          n_weights(),
          " weights, and the limit is 2**31 - 1; use fewer features, or hash them with size=");
}

void Estimator::values_of_rows(const Observations& rows, RowRange range, double* out,
                               Pacer& pacer) {
  settle(pacer);
  const size_t width = n_values();
  const auto out_for = [&](size_t row) { return out + (row - range.first) * width; };
  // A copy of the weights pays once the rows read each of them a few times.
  const size_t read = range.count * std::max(features_->traits().capacity, rows.mean_width());
  if (read >= 4 * size_t(features_->n_features()) && 16.0 * n_weights() < memory_limit()) {
    LinearValues(*this).of_rows(rows, range, out, pacer);
    return;
  }
  const auto row_by_row = [&](size_t first, const FeatureRows& block) {
    constexpr size_t kAhead = 4;
    for (size_t at = 0; at < block.count + kAhead; ++at) {
      if (at < block.count) prefetch(block.row(at));
      if (at >= kAhead) values(block.row(at - kAhead), out_for(first + at - kAhead));
    }
  };
  for_each_block(*features_, rows, range, {.threaded = values_on_threads()}, pacer, row_by_row);
}

}  // namespace fastvfa
