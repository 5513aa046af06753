// Semi-gradient TD(λ) on the native network: z = ρ(γλz + ∇v), w += αδz (Sutton and Barto 2018,
// §12.2).
#include "fastvfa/rules/neural_td.hpp"

#include <utility>

#include "networks/mlp.hpp"
#include "rules/linear_rule.hpp"

namespace fastvfa {
namespace {

class NeuralTd final : public SteppedRule {
 public:
  NeuralTd(const NetworkInput& input, const MlpOptions& network, const TdOptions& options)
      : SteppedRule(input.features, 1, {options.alpha, options.lam, {}, Target::none}),
        input_(input),
        mlp_(input, 1, network),
        gradient_(mlp_.zeros()),
        trace_(gradient_),
        row_(input.row_bytes()) {
    traits_.largest_reward = kLargestNetworkNumber;
    traits_.linear = false;
    traits_.n_weights = mlp_.n_weights();
    reset();
  }

  void values(const FeatureVector& x, double* out) override {
    input_.write(x, row_.data());
    float value;
    mlp_.forward(parameters_, row_.data(), 1, &value);
    *out = checked_network_value(value);
  }

  void values_of_rows(const Observations& rows, RowRange range, double* out,
                      InterruptCheck& interrupts) override {
    std::vector<float> found;
    input_.for_each_batch(
        rows, range, interrupts, [&](size_t first, const std::byte* batch, size_t count) {
          found.resize(count);
          mlp_.forward(parameters_, batch, count, found.data());
          std::ranges::transform(found, out + (first - range.first), checked_network_value);
        });
  }

  double learn(const Transition& e) override {
    // Each observation updates the normaliser before it is valued, so no input is far out of scale.
    if (!std::exchange(in_episode_, true)) observe(e.x, 0);
    observe(e.next_x ? *e.next_x : e.x, e.reward);
    double value, next_value = 0;
    if (e.next_x) values(*e.next_x, &next_value);
    values(e.x, &value);
    // A new network's values are of the order of its output scale, however small the rewards are.
    // Tell the guard, so that it does not mistake them for divergence.
    const float unit = mlp_.normalizer().output();
    guard_.observe_reward(unit);
    const double error = guard_.checked(target_of(e, next_value) - value, e), decay = decay_for(e);
    mlp_.backward(parameters_, &unit, gradient_);
    // All states share a network's parameters, so a longer trace calls for a smaller step.
    const double gain = std::sqrt(decay * step_sizer_.trace_state().visits + 1);
    const auto norm = [&] { return gain * entries(gradient_).matrix().squaredNorm(); };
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

  void end_episode() override {
    decay_ = 0;
    in_episode_ = false;
  }

  void reset() override {
    SteppedRule::reset();
    mlp_.normalizer().reset();
    parameters_ = mlp_.initial_parameters();
  }

  void get_weights(std::span<double> out) override { mlp_.get_weights(parameters_, out); }

  void add_level_to(std::span<double> weights) const override {
    mlp_.raise_outputs(level().value, weights);
  }

  void set_weights(std::span<const double> weights) override {
    check_network_weights(weights);
    mlp_.set_weights(weights, parameters_);
    guard_.observe_assigned(weights);
    end_episode();
  }

  void serialize(Archive& archive) override {
    SteppedRule::serialize(archive);
    archive.flag("in_episode", in_episode_);
    mlp_.normalizer().serialize(archive);
    mlp_.serialize(archive, "network.online", parameters_);
    mlp_.serialize(archive, "network.trace", trace_);
  }

 private:
  void observe(const FeatureVector& x, double reward) {
    input_.write(x, row_.data());
    mlp_.normalizer().observe(row_.data(), reward);
  }

  NetworkInput input_;
  Mlp mlp_;
  Parameters parameters_, gradient_, trace_;
  Table<std::byte> row_;
  bool in_episode_ = false;
};

}  // namespace

RulePtr neural_td(const NetworkInput& input, const MlpOptions& network, const TdOptions& options) {
  return std::make_shared<NeuralTd>(input, network, options);
}

}  // namespace fastvfa
