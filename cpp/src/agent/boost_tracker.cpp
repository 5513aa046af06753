#include "fastvfa/agent/boost_tracker.hpp"

namespace fastvfa {

// A weight that was fitted to small variations says nothing about a far outlier. Bootstrapping from
// that value would upset every other weight, so the weight shrinks first.
[[gnu::noinline]] void BoostTracker::prepare_for(const FeatureVector& state) {
  const int n_vectors = rule_.features()->traits().per_action ? rule_.n_actions() : 1;
  for (int action = 0; action < n_vectors; ++action) {
    const FeatureVector x = rule_.features()->of_action(state, action);
    const Boosts::Distance distance = rule_.boosts().distance(x);
    if (distance == Boosts::Distance::usual) continue;
    if (distance == Boosts::Distance::extreme) {
      rule_.end_episode();
      std::vector<double> weights(rule_.n_weights());
      rule_.get_weights(weights);
      rule_.boosts().shrink_for(x, weights);
      rule_.set_weights(weights);
    }
    observe(x);
    apply();
  }
}

void BoostTracker::reset() {
  scales_ = FeatureScales(rule_.features()->n_features());
  rule_.set_boosts({});
}

void BoostTracker::serialize(Archive& archive) {
  scales_.serialize(archive);
  Boosts boosts = rule_.boosts();
  boosts.serialize(archive, rule_.features()->n_features());
  if (archive.loading()) rule_.set_boosts(std::move(boosts));
}

}  // namespace fastvfa
