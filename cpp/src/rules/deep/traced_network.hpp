// The base of the rules that give the native network an eligibility trace, and update it at every
// step. A subclass adds `learn`.
#pragma once

#include "networks/layers.hpp"
#include "rules/linear_rule.hpp"

namespace fastvfa {

class TracedNetwork : public SteppedRule {
 public:
  void values(const FeatureVector& x, double* out) final { evaluate(reported(), x, out); }
  void online_values(const FeatureVector& x, double* out) final { evaluate(parameters_, x, out); }

  void values_of_rows(const Observations& rows, RowRange range, double* out,
                      InterruptCheck& interrupts) final {
    std::vector<float> found;
    input_.for_each_batch(rows, range, interrupts,
                          [&](size_t first, const std::byte* batch, size_t count) {
                            found.resize(count * n_actions());
                            layers_.forward(reported(), batch, count, found.data());
                            std::ranges::transform(found, out + (first - range.first) * n_actions(),
                                                   checked_network_value);
                          });
  }

  void end_episode() override {
    decay_ = 0;
    in_episode_ = false;
  }

  void reset() override {
    SteppedRule::reset();
    layers_.normalizer().reset();
    parameters_ = layers_.initial_parameters();
  }

  void get_weights(std::span<double> out) final { layers_.get_weights(reported(), out); }

  void add_level_to(std::span<double> weights) const final {
    layers_.raise_outputs(level().value, weights);
  }

  void set_weights(std::span<const double> weights) override {
    check_network_weights(weights);
    layers_.set_weights(weights, parameters_);
    guard_.observe_assigned(weights);
    end_episode();
  }

  void serialize(Archive& archive) override {
    SteppedRule::serialize(archive);
    archive.flag("in_episode", in_episode_);
    layers_.normalizer().serialize(archive);
    layers_.serialize(archive, "network.online", parameters_);
    layers_.serialize(archive, "network.trace", trace_);
  }

 protected:
  TracedNetwork(const NetworkInput& input, const Branches& branches, const NetworkOptions& network,
                const TdOptions& options)
      : SteppedRule(input.features, branches, options),
        layers_(input, branches.n_values(), network),
        parameters_(layers_.initial_parameters()),
        gradient_(layers_.zeros()),
        trace_(gradient_),
        input_(input),
        row_(input.row_bytes()),
        outputs_(branches.n_values()) {
    traits_.largest_reward = kLargestNetworkNumber;
    traits_.linear = false;
    traits_.n_weights = layers_.n_weights();
  }

  // The parameters behind the values and weights that users see.
  virtual const Parameters& reported() const { return parameters_; }

  // The reward whose size the network's outputs follow. An episode of one step is a value to fit,
  // to which the level contributes.
  double own_reward(const Transition& e) const {
    return !in_episode_ && !e.next_x ? level().centered(e.reward, 0) : e.reward;
  }

  // Shows the normaliser each observation once, and the reward.
  void observe(const Transition& e) {
    const double reward = own_reward(e);
    if (!std::exchange(in_episode_, true)) observe(e.x, 0);
    observe(e.next_x ? *e.next_x : e.x, reward);
  }

  Layers layers_;
  Parameters parameters_, gradient_, trace_;
  bool in_episode_ = false;

 private:
  void evaluate(const Parameters& parameters, const FeatureVector& x, double* out) {
    input_.write(x, row_.data());
    layers_.forward(parameters, row_.data(), 1, outputs_.data());
    std::ranges::transform(outputs_, out, checked_network_value);
  }

  void observe(const FeatureVector& x, double reward) {
    input_.write(x, row_.data());
    layers_.normalizer().observe(row_.data(), reward);
  }

  NetworkInput input_;
  Table<std::byte> row_;
  std::vector<float> outputs_;
};

}  // namespace fastvfa
