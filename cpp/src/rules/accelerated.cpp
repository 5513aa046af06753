// Accelerated TD(λ) (Pan, White and White 2017): w += (Â⁺/(t + 1) + αI)·δ·z, where Â is a low-rank
// running mean of z(x − γx′)ᵀ.
#include "fastvfa/rules/rules.hpp"
#include "least_squares/low_rank.hpp"
#include "rules/centered.hpp"
#include "rules/linear_rule.hpp"
#include "rules/td_step.hpp"

namespace fastvfa {
namespace {

// Every step touches every weight, so sparse features are made dense.
class Accelerated final : public LinearRule<DenseStore> {
 public:
  Accelerated(FeaturesPtr features, const TdOptions& options, int64_t rank)
      : LinearRule(std::move(features), 1, options), mean_(n_weights(), rank) {}

  void values(const FeatureVector& x, double* out) override {
    store_.values(view_of(as_dense(x)), out);
  }

  double learn(const Transition& given) override {
    Vector difference = as_dense(given.x);
    const FeatureVector x = view_of(difference);
    const Transition e{.x = x,
                       .reward = given.reward,
                       .rho = given.rho,
                       .trace_ratio = given.trace_ratio,
                       .step = given.step};
    const double decay = decay_for(e);
    store_.decay(decay);
    const TdStep step{.traced = true, .alpha = step_size(e, decay)};
    const double error = step.take(store_, e, target_of(given), 0.0,
                                   [&](double found) { guard_.checked(found, e); });
    decay_ = given.discount * lam_;

    if (given.discount != 0) difference -= given.discount * as_dense(*given.next_x);
    for (int64_t at = 0; at < difference.size(); ++at) {
      if (boosts().drops(at)) difference[at] = 0;
    }
    const Vector trace = store_.trace();
    mean_.add(trace, difference);
    const Vector direction = mean_.solve(trace);
    store_.add_to_every_column({direction.data(), n_weights()},
                               error / static_cast<double>(mean_.count()));
    return error;
  }

  void forget_features() override { mean_.clear(); }

  void reset() override {
    LinearRule::reset();
    mean_.clear();
  }

  void serialize(Archive& archive) override {
    LinearRule::serialize(archive);
    mean_.serialize(archive);
  }

 private:
  Vector as_dense(const FeatureVector& x) const {
    Vector dense = Vector::Zero(n_weights());
    x.add_to(dense.data());
    return dense;
  }

  static FeatureVector view_of(const Vector& x) {
    return {Layout::dense, static_cast<int>(x.size()), nullptr, x.data()};
  }

  LowRankMean mean_;
};

}  // namespace

RulePtr accelerated_td(FeaturesPtr features, const TdOptions& options, int64_t rank) {
  if (rank == 0) return td_estimator(std::move(features), 1, options);
  // Â averages over earlier traces, so they must all be in the same features. The centre that
  // `Boosts` use moves all the time, but that of `on_centered_features` moves only rarely.
  return on_centered_features(std::make_shared<Accelerated>(std::move(features), options, rank));
}

}  // namespace fastvfa
