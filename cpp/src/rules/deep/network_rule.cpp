#include "fastvfa/rules/network_rule.hpp"

namespace fastvfa {

NetworkRule::NetworkRule(NetworkInput input, const Branches& branches,
                         std::shared_ptr<QNetwork> network, double averaging)
    : Rule(input.features, branches),
      input_(std::move(input)),
      network_(std::move(network)),
      averaging_(averaging) {
  require_between(averaging, 1, 1e6, "averaging");
  traits_.n_weights = network_->n_weights();
  traits_.linear = false;
  traits_.largest_reward = kLargestNetworkNumber;
}

void NetworkRule::evaluate(QNetwork::Copy copy, const std::byte* rows, size_t count, double* out) {
  out_.resize(count * n_actions());
  network_->values(copy, rows, count, out_.data());
  std::ranges::transform(out_, out, checked_network_value);
}

void NetworkRule::values(const FeatureVector& x, double* out) {
  const DecisionState state{x};
  preferences({&state, 1}, false, out);
}

void NetworkRule::online_values(const FeatureVector& x, double* out) {
  const DecisionState state{x};
  preferences({&state, 1}, true, out);
}

void NetworkRule::values_of_rows(const Observations& rows, RowRange range, double* out,
                                 InterruptCheck& interrupts) {
  input_.for_each_batch(
      rows, range, interrupts, [&](size_t first, const std::byte* batch, size_t count) {
        evaluate(QNetwork::Copy::average, batch, count, out + (first - range.first) * n_actions());
      });
}

// Exploration uses the online network, whose greedy action changes often. Everything else uses the
// averaged network, which is steadier.
void NetworkRule::preferences(std::span<const DecisionState> states, bool exploring, double* out) {
  const size_t bytes = input_.row_bytes();
  if (rows_.size() < states.size() * bytes) rows_.resize(states.size() * bytes);
  for (size_t at = 0; at < states.size(); ++at) input_.write(states[at].x, &rows_[at * bytes]);
  evaluate(exploring ? QNetwork::Copy::online : QNetwork::Copy::average, rows_.data(),
           states.size(), out);
}

void NetworkRule::observe(const std::byte* row, double reward) {
  network_->observe(row, reward);
  largest_reward_ = std::max(largest_reward_, std::abs(reward));
}

double NetworkRule::checked(double error) const {
  const double scale =
      assigned_ ? kLargestNetworkNumber : std::max({largest_reward_, level().reach, 1.0});
  if (std::abs(error) <= kDivergence * scale) return error;
  throw DivergenceError(
      message("learning diverged at update ", updates_, ": the TD error is ", error,
              ", while no reward passes ", largest_reward_,
              ". The likely cause is a learning rate or observations that are too large, so lower "
              "learning_rate or rescale them"));
}

void NetworkRule::descend(const float* gradients, double learning_rate) {
  network_->descend(gradients, learning_rate, averaging_share(averaged_, averaging_));
  ++updates_;
  ++averaged_;
}

void NetworkRule::reset() {
  network_->reset();
  updates_ = averaged_ = 0;
  largest_reward_ = 0;
  assigned_ = false;
}

void NetworkRule::set_weights(std::span<const double> weights) {
  check_network_weights(weights);
  network_->set_weights(weights);
  averaged_ = 0;
  assigned_ = true;
}

// The names are those that files of format 1 have.
void NetworkRule::serialize(Archive& archive) {
  network_->serialize(archive);
  archive.count("dqn.updates", updates_);
  archive.count("dqn.averaged", averaged_);
  archive.scalar("dqn.largest_reward", largest_reward_);
  archive.flag("dqn.assigned", assigned_);
}

}  // namespace fastvfa
