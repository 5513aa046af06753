#include "fastvfa/policy.hpp"

#include <Eigen/Core>

namespace fastvfa {

[[gnu::noinline]] std::pair<int, bool> EpsilonGreedy::first_greatest(
    std::span<const double> values) {
  const int64_t size = std::ssize(values);
  const double greatest = Eigen::ArrayXd::Map(values.data(), size).maxCoeff();
  // Sums vectorise, where a search would not. With no tie, the sum of the places is the place.
  int64_t ties = 0, place = 0;
  for (int64_t at = 0; at < size; ++at) {
    const int64_t equal = values[at] == greatest;
    ties += equal;
    place += at & -equal;
  }
  if (ties > 1) place = std::ranges::find(values, greatest) - values.begin();
  return {static_cast<int>(place), ties > 1};
}

}  // namespace fastvfa
