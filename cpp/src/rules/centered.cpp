// The steadiest feature, which is usually a bias, is the pivot p. The inner rule sees xᵢ − cᵢ·xₚ in
// place of each other feature, where cᵢ = μᵢ/μₚ makes its mean zero. The same values are then
// linear in either set of features, and only the pivot's weight differs, by Σ cᵢwᵢ.
#include "rules/centered.hpp"

#include <Eigen/Core>

#include "rules/wrapping_rule.hpp"

namespace fastvfa {
namespace {

class Centered final : public WrappingRule {
 public:
  explicit Centered(const RulePtr& inner)
      : WrappingRule(inner->features(), inner->branches(), inner) {}

  void values(const FeatureVector& x, double* out) override {
    center(x, x_);
    inner_->values(centered(x, x_), out);
  }

  double learn(const Transition& e) override {
    inner_->schedule_pace = schedule_pace;
    center(e.x, x_);
    if (e.next_x) center(*e.next_x, next_x_);
    return with_centered(e, [&](const Transition& own) { return inner_->learn(own); });
  }

  // The states are those that `learn` has just centred.
  WeightedError level_error(const Transition& e, double learned) override {
    return with_centered(e,
                         [&](const Transition& own) { return inner_->level_error(own, learned); });
  }

  void get_weights(std::span<double> out) override {
    inner_->get_weights(out);
    add_to_pivot(out, -1);
  }

  void set_weights(std::span<const double> weights) override {
    inner_->set_weights(for_inner(weights));
  }

  void add_to_weights(std::span<const double> direction, std::span<const double> amounts) override {
    inner_->add_to_weights(for_inner(direction), amounts);
  }

  void set_boosts(Boosts given) override {
    Rule::set_boosts(std::move(given));
    if (boosts().centers() ? has_drifted() : !shares_.empty()) center_anew();
    if (shares_.empty()) return inner_->set_boosts(Boosts(boosts().factors()));
    std::vector<double> factors(shares_.size());
    for (size_t at = 0; at < factors.size(); ++at) factors[at] = std::pow(boosts().spread(at), -2);
    // The pivot keeps its offset, so it is as large as its mean.
    const Boosts::Centering& centering = boosts().centering();
    factors[pivot_] = std::pow(centering.size / centering.means[pivot_], 2);
    inner_->set_boosts(Boosts(std::move(factors)));
  }

  void reset() override {
    shares_.clear();
    WrappingRule::reset();
  }

  void serialize(Archive& archive) override {
    WrappingRule::serialize(archive);
    if (archive.loading()) shares_.clear();
    archive.optional("centered.", !shares_.empty(), [&] {
      shares_.resize(features()->n_features());
      archive.fixed("shares", std::span(shares_));
      archive.bounded("pivot", pivot_, 0, features()->n_features() - 1);
    });
  }

 private:
  auto shares() const { return Eigen::VectorXd::Map(shares_.data(), std::ssize(shares_)); }

  void center(const FeatureVector& x, Eigen::MatrixXd& room) const {
    if (shares_.empty()) return;
    // An ActionInput has a vector for each action.
    const auto given = Eigen::MatrixXd::Map(x.values, shares().size(), x.count / shares().size());
    room = given - shares().lazyProduct(given.row(pivot_));
  }

  // A view of what `center` made of x in that room.
  FeatureVector centered(const FeatureVector& x, const Eigen::MatrixXd& room) const {
    if (shares_.empty()) return x.copy();
    return {Layout::dense, x.count, nullptr, room.data()};
  }

  template <class Use>
  std::invoke_result_t<Use, const Transition&> with_centered(const Transition& e, Use use) {
    const FeatureVector x = centered(e.x, x_);
    const FeatureVector next = e.next_x ? centered(*e.next_x, next_x_) : FeatureVector{};
    return use(e.with_states(x, e.next_x ? &next : nullptr));
  }

  // `weights` has a row for each feature.
  void add_to_pivot(std::span<double> weights, double sign) const {
    if (shares_.empty()) return;
    const int64_t size = shares().size();
    auto table = Eigen::MatrixXd::Map(weights.data(), std::ssize(weights) / size, size);
    table.col(pivot_) += sign * table.lazyProduct(shares()).eval();
  }

  std::vector<double> for_inner(std::span<const double> weights) const {
    std::vector<double> own(weights.begin(), weights.end());
    add_to_pivot(own, 1);
    return own;
  }

  // Whether the mean of a feature that the inner rule sees is now over a spread from zero.
  bool has_drifted() const {
    const auto& [means, inverse_spreads, _] = boosts().centering();
    if (shares_.empty() || means[pivot_] == 0) return true;
    for (size_t at = 0; at < means.size(); ++at) {
      const double mean = std::cmp_equal(at, pivot_) ? 0 : means[at] - shares_[at] * means[pivot_];
      if (std::abs(mean) * inverse_spreads[at] > 1) return true;
    }
    return false;
  }

  void find_shares() {
    const auto& [means, inverse_spreads, _] = boosts().centering();
    shares_ = means;
    if (means.empty()) return;
    const auto spreads = Eigen::VectorXd::Map(inverse_spreads.data(), shares().size());
    shares().cwiseProduct(spreads).cwiseAbs().maxCoeff(&pivot_);
    for (double& share : shares_) share /= means[pivot_];
    shares_[pivot_] = 0;
  }

  // The weights are read under the old shares and written under the new, so the values stay the
  // same. The trace belongs to the old features, so it is dropped.
  void center_anew() {
    change_weights([&](std::vector<double>&) { find_shares(); });
    forget_features();
  }

  std::vector<double> shares_;  // each cᵢ, or none while nothing is centred
  int pivot_ = 0;
  Eigen::MatrixXd x_, next_x_;
};

}  // namespace

RulePtr on_centered_features(RulePtr inner) {
  if (inner->features()->traits().layout != Layout::dense) return inner;
  return std::make_shared<Centered>(inner);
}

}  // namespace fastvfa
