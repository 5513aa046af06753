#include "fastvfa/estimator.hpp"

#include <limits>

namespace fastvfa {

Estimator::Estimator(FeaturesPtr features, int64_t n_actions, int64_t n_outputs)
    : features_(std::move(features)),
      n_actions_(static_cast<int>(n_actions)),
      n_outputs_(static_cast<int>(n_outputs)) {
  require_between(static_cast<double>(n_outputs), 0, 1e6, "n_outputs");
  require_between(static_cast<double>(n_actions), 1, 1e6, "n_actions");
  require(n_weights() <= std::numeric_limits<int32_t>::max(), features_->n_features(),
          " features for ", n_values(), n_outputs ? " outputs make " : " actions make ",
          n_weights(),
          " weights, and the limit is 2**31 - 1; use fewer features, or hash them with size=");
}

void Estimator::values_of_rows(const Observations& rows, double* out, Pacer& pacer) {
  FeatureVector x;
  for_each_row(rows, pacer, [&](size_t at, const Observation& obs) {
    features_->encode(obs, x);
    values(x, out + at * n_values());
  });
}

}  // namespace fastvfa
