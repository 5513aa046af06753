#include "td/td_rule.hpp"

namespace fastvfa {

std::shared_ptr<TdEstimator> td_estimator(FeaturesPtr features, int64_t n_actions,
                                          const TdOptions& options) {
  return on_store<Td>(std::move(features), n_actions, options);
}

}  // namespace fastvfa
