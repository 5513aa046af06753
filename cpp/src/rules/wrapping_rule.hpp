// The base of a rule that changes the features, and leaves the learning to another.
#pragma once

#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class WrappingRule : public Rule {
 public:
  WrappingRule(FeaturesPtr features, const Branches& branches, RulePtr inner)
      : Rule(std::move(features), branches), inner_(std::move(inner)) {
    require(inner_->n_weights() == n_weights(), "the inner rule does not fit the branches");
    traits_ = inner_->traits();
    traits_.thread_safe_values = false;
    share_levels(*inner_);
  }

  Rule& learning_rule() final { return inner_->learning_rule(); }

  void revise(double correction) final { inner_->revise(correction); }
  void end_episode() final { inner_->end_episode(); }
  std::any take_episode() final { return inner_->take_episode(); }
  void put_episode(std::any& episode) final { inner_->put_episode(episode); }
  void serialize_episode(Archive& archive, std::any& episode) final {
    inner_->serialize_episode(archive, episode);
  }
  double step_size_at(int64_t step) const final { return inner_->step_size_at(step); }
  double largest_reward_seen() const final { return inner_->largest_reward_seen(); }
  void forget_features() final { inner_->forget_features(); }
  void reset() override { inner_->reset(); }
  void serialize(Archive& archive) override { inner_->serialize(archive); }

 protected:
  RulePtr inner_;
};

}  // namespace fastvfa
