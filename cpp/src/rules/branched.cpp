// Any linear rule, for actions with several branches.
//
// The mean of the branches' values is itself linear. Its features are the state's, copied once for
// each branch to the column of the entry that was chosen there. So a rule with a single action can
// learn it unchanged. The copies are scaled by 1/√branches, which keeps x·x and so the meaning of
// α.
#include "fastvfa/rules/rules.hpp"
#include "rules/centered.hpp"
#include "rules/wrapping_rule.hpp"

namespace fastvfa {
namespace {

// Describes the copied features to the inner rule. It never encodes an observation itself.
class BranchFeatures final : public Features {
 public:
  BranchFeatures(const Features& map, const Branches& branches) {
    require(!map.traits().per_action, "an ActionInput needs actions that can be listed");
    const double size = static_cast<double>(map.n_features()) * branches.n_values();
    require(size <= std::numeric_limits<int32_t>::max(), map.n_features(), " features for ",
            branches.n_values(), " levels make more than 2**31 - 1 weights; use fewer of either");
    traits_ = {.input = {InputSpec::Kind::sparse, {static_cast<int64_t>(size)}},
               .n_features = static_cast<int>(size),
               .layout = Layout::weighted,
               .distinct = map.traits().distinct,
               .unit = map.traits().unit};
  }

  void check(const Observation&) const override { refuse("these features take no observation"); }

  int write(const Observation& obs, int32_t*, double*) const override {
    check(obs);
    return 0;
  }
};

class Branched final : public WrappingRule {
 public:
  Branched(FeaturesPtr features, const Branches& branches, RulePtr inner)
      : WrappingRule(std::move(features), branches, std::move(inner)),
        root_(std::sqrt(branches.count())) {
    traits_.needs_level = true;
  }

  void values(const FeatureVector& x, double* out) override {
    inner_->column_values(x, n_actions(), out);
    for (int entry = 0; entry < n_actions(); ++entry) out[entry] *= root_;
  }

  double learn(const Transition& e) override {
    copy(e.x, e.entries(), x_);
    if (e.next_x && traits_.target == Target::greatest)
      copy(*e.next_x, e.next_greedy_entries, next_x_);
    return inner_->learn(as_inner(e));
  }

  WeightedError level_error(const Transition& e, double learned) override {
    return inner_->level_error(as_inner(e), learned);
  }

  void get_weights(std::span<double> out) override {
    inner_->get_weights(out);
    for (double& weight : out) weight *= root_;
  }

  void set_weights(std::span<const double> weights) override {
    std::vector<double> scaled(weights.begin(), weights.end());
    for (double& weight : scaled) weight /= root_;
    inner_->set_weights(scaled);
  }

  void add_to_weights(std::span<const double> direction, std::span<const double> amounts) override {
    inner_->add_to_weights(for_each_entry(direction), std::array{amounts[0] / root_});
  }

  void set_boosts(Boosts boosts) override {
    inner_->set_boosts(Boosts(for_each_entry(boosts.factors())));
    Rule::set_boosts(std::move(boosts));
  }

 private:
  std::vector<double> for_each_entry(std::span<const double> by_feature) const {
    std::vector<double> repeated;
    for (const double number : by_feature) repeated.insert(repeated.end(), n_actions(), number);
    return repeated;
  }

  void copy(const FeatureVector& x, const int* action, FeatureBuffer& out) const {
    const int count = branches().count(), width = n_actions();
    require(int64_t{x.count} * count < 1 << 28, "too many active features for so many dimensions");
    out.make_room(size_t(x.count) * count);
    out.layout = Layout::weighted;
    out.count = x.count * count;
    int32_t* index = out.index_room();
    double* value = out.value_room();
    for (int i = 0; i < x.count; ++i) {
      value = std::fill_n(value, count, x.value(i) / root_);
      for (int branch = 0; branch < count; ++branch) *index++ = x.index(i) * width + action[branch];
    }
  }

  // Only the rules that bootstrap from the best action read the next state's features.
  Transition as_inner(const Transition& e) const {
    return {.x = x_,
            .reward = e.reward,
            .discount = e.discount,
            .trace_ratio = e.trace_ratio,
            .next_x = e.next_x ? &next_x_ : nullptr,
            .next_value = e.next_value,
            .may_be_revised = e.may_be_revised,
            .prior_value = e.prior_value,
            .was_greedy = e.was_greedy,
            .step = e.step,
            .source = e.source};
  }

  double root_;
  FeatureBuffer x_, next_x_;
};

}  // namespace

FeaturesPtr branch_features(const Features& features, const Branches& branches) {
  return std::make_shared<BranchFeatures>(features, branches);
}

RulePtr branched(FeaturesPtr features, const Branches& branches, RulePtr inner) {
  return on_centered_features(
      std::make_shared<Branched>(std::move(features), branches, std::move(inner)));
}

}  // namespace fastvfa
