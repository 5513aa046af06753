// Emphatic TD(λ) with unit interest (Sutton, Mahmood and White 2016).
//
//   F ← ρ₋γF + 1,  M = λ + (1 − λ)F,  z ← ρ(γλz + Mx),  w += αδz
//
// F is the follow-on trace, M is the emphasis, and ρ₋ is the previous importance ratio.
#include "fastvfa/rules/rules.hpp"
#include "rules/linear_rule.hpp"
#include "rules/td_step.hpp"

namespace fastvfa {
namespace {

template <class Store>
class Emphatic final : public LinearRule<Store> {
 public:
  Emphatic(FeaturesPtr features, const TdOptions& options)
      : LinearRule<Store>(std::move(features), 1, options) {
    this->traits_.multi_step = true;
  }

  double learn(const Transition& e) override {
    const double follow_on = carried_follow_on_ + 1, lam = this->lam_, decay = this->decay_for(e);
    check_trace(follow_on);
    const double emphasis = emphasis_ = lam + (1 - lam) * follow_on;
    this->store_.decay(decay);
    const TdStep step{.traced = lam > 0,
                      .alpha = this->step_size(e, decay, true, emphasis),
                      .emphasis = emphasis};
    carried_follow_on_ = e.rho * e.discount * follow_on;
    this->decay_ = e.discount * lam;
    return step.take(this->store_, e, this->target_of(e), e.prior_value,
                     [&](double error) { this->guard_.checked(error, e); });
  }

  WeightedError level_error(const Transition&, double learned) override {
    return {learned, emphasis_};
  }

  void end_episode() override {
    LinearRule<Store>::end_episode();
    carried_follow_on_ = 0;
  }

  std::any take_episode() override {
    return Episode{LinearRule<Store>::take_episode(), std::exchange(carried_follow_on_, 0)};
  }

  void put_episode(std::any& any) override {
    auto& episode = std::any_cast<Episode&>(any);
    LinearRule<Store>::put_episode(episode.trace);
    carried_follow_on_ = episode.follow_on;
  }

  void serialize_episode(Archive& archive, std::any& any) override {
    auto& episode = Rule::episode_in<Episode>(archive, any);
    LinearRule<Store>::serialize_episode(archive, episode.trace);
    archive.scalar("follow_on", episode.follow_on);
  }

  void serialize(Archive& archive) override {
    LinearRule<Store>::serialize(archive);
    archive.scalar("emphatic.inherited", carried_follow_on_);
  }

 private:
  struct Episode {
    std::any trace;
    double follow_on;
  };

  double carried_follow_on_ = 0;  // ργF of the last transition
  double emphasis_ = 1;           // M of the last transition
};

}  // namespace

RulePtr emphatic_td(FeaturesPtr features, const TdOptions& options) {
  return on_store<Emphatic>(std::move(features), options);
}

}  // namespace fastvfa
