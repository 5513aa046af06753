#include "fastvfa/policies/policy.hpp"

#include <Eigen/Core>

namespace fastvfa {
namespace {

// An action's unnormalised probability, leaving ε aside. It is 1 for the best action.
double weight_of(int action, const ActionValues<>& q, double temperature) {
  if (!q.is_legal(action)) return 0;
  if (q.values[action] == q.greatest) return 1;
  const double gap = temperature > 0 ? (q.values[action] - q.greatest) / temperature : q.kLowest;
  return gap < -200 ? 0 : std::exp(gap);
}

double total_weight(const ActionValues<>& q, double temperature) {
  double sum = 0;
  for (int action = 0; action < q.size(); ++action) sum += weight_of(action, q, temperature);
  return sum;
}

}  // namespace

[[gnu::noinline]] std::pair<int, bool> first_greatest(std::span<const double> values) {
  const int64_t size = std::ssize(values);
  const double greatest = Eigen::ArrayXd::Map(values.data(), size).maxCoeff();
  // Sums vectorise, unlike a search. With no tie, the matching indices sum to the answer.
  int64_t ties = 0, place = 0;
  for (int64_t at = 0; at < size; ++at) {
    const int64_t equal = values[at] == greatest;
    ties += equal;
    place += at & -equal;
  }
  if (ties > 1) place = std::ranges::find(values, greatest) - values.begin();
  return {static_cast<int>(place), ties > 1};
}

// Draws uniformly among the legal actions whose value is at least `least`.
[[gnu::noinline]] int Policy::draw(std::span<const double> values, Mask mask, double least,
                                   Random& random) {
  const auto eligible = [&](int at) { return values[at] >= least && (!mask || mask[at]); };
  int count = 0;
  for (int action = 0; action < std::ssize(values); ++action) count += eligible(action);
  int64_t skip = random.below(count);
  for (int action = 0; action < std::ssize(values); ++action) {
    if (eligible(action) && skip-- == 0) return action;
  }
  return 0;
}

[[gnu::noinline]] int Policy::choose_by_softmax(Policy policy, ActionValues<> q, Random& random) {
  if (policy.epsilon > 0 && random.uniform() < policy.epsilon) return Policy{1}.choose(q, random);
  const double total = total_weight(q, policy.temperature);
  double left = random.uniform();
  int chosen = 0;
  for (int action = 0; action < q.size() && left >= 0; ++action) {
    const double probability = weight_of(action, q, policy.temperature) / total;
    if (probability > 0) chosen = action;
    left -= probability;
  }
  return chosen;
}

[[gnu::noinline]] double Policy::softmax_mean(ActionValues<> q, double temperature) {
  double sum = 0;
  for (int action = 0; action < q.size(); ++action) {
    sum += weight_of(action, q, temperature) * q.values[action];
  }
  return sum / total_weight(q, temperature);
}

[[gnu::noinline]] void Policy::probabilities(const ActionValues<>& q, double* out) const {
  double total = 0;
  for (int action = 0; action < q.size(); ++action) {
    total += out[action] = weight_of(action, q, temperature);
  }
  for (int action = 0; action < q.size(); ++action) out[action] /= total;
  if (epsilon == 0) return;
  const double n_legal = q.size() - (q.mask ? std::count(q.mask, q.mask + q.size(), 0) : 0);
  for (int action = 0; action < q.size(); ++action) {
    out[action] = (1 - epsilon) * out[action] + epsilon * q.is_legal(action) / n_legal;
  }
}

}  // namespace fastvfa
