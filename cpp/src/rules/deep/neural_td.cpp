// Semi-gradient TD(λ) on the native network: z = ρ(γλz + ∇v), w += αδz (Sutton and Barto 2018,
// §12.2).
#include "fastvfa/rules/neural_td.hpp"

#include "rules/deep/traced_network.hpp"

namespace fastvfa {
namespace {

class NeuralTd final : public TracedNetwork, public TargetFitting {
 public:
  NeuralTd(const NetworkInput& input, const NetworkOptions& network, const TdOptions& options)
      : TracedNetwork(input, Branches({1}), network,
                      {options.alpha, options.lam, {}, Target::none}) {}

  double learn(const Transition& e) override {
    // The rewards' mean size would take many steps to catch up with a far larger one, and those
    // steps would wreck the network.
    const double least_unit = std::abs(own_reward(e)) / kLargestReward;
    if (least_unit > layers_.normalizer().output())
      layers_.grow_output_scale(least_unit, parameters_);
    // Each observation updates the normaliser before it is valued, so no input is far out of scale.
    observe(e);
    double value, next_value = 0;
    if (e.next_x) values(*e.next_x, &next_value);
    values(e.x, &value);
    // A new network's values are of the order of its output scale, however small the rewards are.
    // Tell the guard, so that it does not mistake them for divergence.
    const float unit = layers_.normalizer().output();
    guard_.observe_reward(unit);
    const double error = guard_.checked(target_of(e, next_value) - value, e), decay = decay_for(e);
    layers_.backward(parameters_, &unit, gradient_);
    // All states share a network's parameters, so a longer trace calls for a smaller step.
    const double gain = std::sqrt(decay * step_sizer_.trace_state().visits + 1);
    // The next state's gradient would take another pass, so this one stands in for it.
    const double length = step_sizer_.is_relative() ? entries(gradient_).matrix().squaredNorm() : 0;
    const auto norm = [&](const FeatureVector&, int) { return gain * length; };
    const double amount = unit == 0 ? 0 : step_sizer_.size(e, decay, true, norm) * error / unit;

    auto trace = entries(trace_);
    trace = without_denormals(static_cast<float>(decay) * trace +
                              static_cast<float>(e.rho) * entries(gradient_));
    if (!(std::abs(amount) * trace.matrix().norm() <= kLargestNetworkNumber)) {
      trace.setZero();
      throw DivergenceError(message("learning diverged at step ", e.step,
                                    ": the update overflows; the likely cause is a step size or "
                                    "importance ratios that are too large, so lower alpha or lam"));
    }
    entries(parameters_) += static_cast<float>(amount) * trace;
    decay_ = e.discount * lam_;
    return error;
  }

  // The level takes the values' mean, so the network learns only how they differ. If later ones are
  // far larger, steps towards them would wreck it. Its scale then grows at once and its outputs are
  // preserved, as in Pop-Art (van Hasselt and others 2016).
  void expect_targets(std::span<const double> values, double mean_error, bool are_first) override {
    Level& own = levels()[0];
    const auto targets = Eigen::ArrayXd::Map(values.data(), values.size());
    const auto spread = [&] { return (targets - own.value).abs().mean(); };
    const Normalizer& normalizer = layers_.normalizer();
    if (are_first) return own.raise(targets.mean() - own.value);
    if (!normalizer.adapts() || spread() < kOutgrown * normalizer.output()) return;
    const auto count = static_cast<double>(values.size());
    own.raise(mean_error * count / (count + kFewTargets));
    layers_.grow_output_scale(spread(), parameters_);
  }

 private:
  // The mean of a few values says little about the others, so it moves the level less.
  static constexpr double kOutgrown = 2, kFewTargets = 8;
  static constexpr double kLargestReward = 10;  // in units of the output scale
};

}  // namespace

RulePtr neural_td(const NetworkInput& input, const NetworkOptions& network,
                  const TdOptions& options) {
  return std::make_shared<NeuralTd>(input, network, options);
}

}  // namespace fastvfa
