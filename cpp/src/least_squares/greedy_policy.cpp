#include "least_squares/greedy_policy.hpp"

#include <string_view>
#include <tuple>

namespace fastvfa {

GreedyPolicy::GreedyPolicy(const EncodedRows& rows, std::span<const int64_t> starts,
                           Solution& solution, InterruptCheck& interrupts)
    : actions(rows.size() + starts.size(), kNoAction),
      values(Vector::Zero(std::ssize(actions))),
      rows_(rows),
      starts_(starts),
      shape_(rows.shape()),
      allowed_(actions.size() * shape_.actions) {
  solution.support = Support(rows, interrupts);
  // Starting from the logged policy makes the first evaluation on-policy, and so stable.
  const auto begin_with = [&](int64_t entry, int logged, Mask legal) {
    uint8_t* allowed = &allowed_[entry * shape_.actions];
    solution.support.allow(state(entry), legal, allowed);
    actions[entry] =
        allowed[logged]
            ? logged
            : static_cast<int>(std::max_element(allowed, allowed + shape_.actions) - allowed);
  };
  for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
    if (rows.discount(row) == 0) continue;
    begin_with(row, rows.action(row + rows.continues(row + 1)), rows.next_mask(row));
  }
  // No transition carries the mask of an episode's first state, so support alone restricts it.
  for (int64_t at = 0; at < n_starts(); ++at, interrupts.tick()) {
    begin_with(rows.size() + at, rows.action(starts[at]), nullptr);
  }
  std::vector<double> lacks(shape_.actions);
  std::ranges::fill(solution.unsupported, 0);
  for (int64_t row = 0; row < rows.size(); ++row, interrupts.tick()) {
    solution.support.lack_of_support(rows.state(row), lacks.data());
    for (int a = 0; a < shape_.actions; ++a) solution.unsupported[a] += lacks[a] > 0;
  }
  for (double& share : solution.unsupported)
    share /= static_cast<double>(std::max<int64_t>(rows.size(), 1));
}

bool GreedyPolicy::improve(const Vector& weights, InterruptCheck& interrupts) {
  bool changed = false;
  for (int64_t entry = 0; entry < values.size(); ++entry, interrupts.tick()) {
    if (actions[entry] == kNoAction) continue;
    const Terms x = state(entry);
    const int held = actions[entry];
    const auto value = [&](int action) { return x.at(action, shape_).dot(weights.data()); };
    std::tie(actions[entry], values[entry]) =
        improved_action(held, shape_.actions, &allowed_[entry * shape_.actions], value);
    changed |= actions[entry] != held;
  }
  return changed;
}

double GreedyPolicy::squared_error(const Vector& weights, double rate) const {
  const double restart = restart_value();
  double sum = 0;
  for (int64_t row = 0; row < rows_.size(); ++row) {
    const Sample s = rows_.sample(row, actions[row], shape_);
    const double later = s.discount * values[row] + (1 - s.discount) * restart;
    sum += std::pow(s.reward - rate + later - s.x.dot(weights.data()), 2);
  }
  return sum;
}

size_t GreedyPolicy::fingerprint() const {
  return std::hash<std::string_view>{}(
      {reinterpret_cast<const char*>(actions.data()), actions.size() * sizeof(int32_t)});
}

}  // namespace fastvfa
