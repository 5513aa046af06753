// The base of the rules that train a `QNetwork` in batches. It gives their values and weights.
#pragma once

#include "fastvfa/networks/network.hpp"
#include "fastvfa/rules/capabilities.hpp"
#include "fastvfa/rules/rule.hpp"

namespace fastvfa {

class NetworkRule : public Rule, public Preferences {
 public:
  // The number of gradient steps so far.
  int64_t updates() const { return updates_; }

  void values(const FeatureVector& x, double* out) override;
  void online_values(const FeatureVector& x, double* out) final;
  void values_of_rows(const Observations& rows, RowRange range, double* out,
                      InterruptCheck& interrupts) override;
  void preferences(std::span<const DecisionState> states, bool exploring, double* out) override;
  bool restricts_actions() const final { return false; }

  void reset() override;
  void get_weights(std::span<double> out) override { network_->get_weights(out); }
  void set_weights(std::span<const double> weights) override;
  void add_level_to(std::span<double> weights) const final {
    network_->raise_outputs(level().value, weights);
  }
  void serialize(Archive& archive) override;

 protected:
  // `averaging` is the number of updates that the averaged network spans.
  NetworkRule(NetworkInput input, const Branches& branches, std::shared_ptr<QNetwork> network,
              double averaging);

  void evaluate(QNetwork::Copy copy, const std::byte* rows, size_t count, double* out);

  // Tells the network of a new transition.
  void observe(const std::byte* row, double reward);

  // Returns a TD error, or throws DivergenceError if no reward so far can explain it.
  double checked(double error) const;

  // Takes one step, as `QNetwork::descend` does.
  void descend(const float* gradients, double learning_rate);

  NetworkInput input_;
  std::shared_ptr<QNetwork> network_;
  int64_t updates_ = 0;
  bool assigned_ = false;  // the caller has set the weights

 private:
  double averaging_, largest_reward_ = 0;
  int64_t averaged_ = 0;
  Table<std::byte> rows_;
  std::vector<float> out_;
};

}  // namespace fastvfa
