#include "fastvfa/agent/behavior.hpp"

namespace fastvfa {

// With `waits_for_rewards`, the schedules advance by at most this many steps for each reward.
constexpr int64_t kStepsPerReward = 50;

Behavior::Behavior(Rule& rule, const Exploration& initial, const int64_t& steps)
    : exploration(initial),
      rule_(rule),
      own_preferences_(dynamic_cast<Preferences*>(&rule)),
      softmax_rule_(dynamic_cast<SoftmaxRule*>(&rule)),
      reward_counter_(dynamic_cast<RewardCounter*>(&rule)),
      steps_(steps),
      chosen_(rule.branches().count()) {}

Policy Behavior::policy(Mode mode) const {
  using enum Exploration::Greedy;
  const bool usually_greedy =
      exploration.greedy == always || (exploration.greedy == after_logs_only && logs_only);
  if (mode == Mode::greedy || (mode == Mode::usual && usually_greedy)) return {};
  Policy policy =
      exploration.at(exploration.waits_for_rewards && reward_counter_
                         ? std::min(steps_, kStepsPerReward * reward_counter_->nonzero_rewards())
                         : steps_);
  if (exploration.rule_sets_temperature && softmax_rule_) {
    policy.temperature = softmax_rule_->temperature();
  }
  return policy;
}

std::span<const double> Behavior::preferences(std::span<const DecisionState> states, Mode mode) {
  const int width = rule_.n_actions();
  for (const DecisionState& state : states) rule_.branches().check_mask(state.mask);
  values_.resize(states.size() * rule_.n_values());
  if (own_preferences_) {
    own_preferences_->preferences(states, mode == Mode::exploring, values_.data());
    return values_;
  }
  for (size_t at = 0; at < states.size(); ++at) {
    if (at + 1 < states.size()) rule_.prefetch(states[at + 1].x);
    double* out = &values_[at * width];
    mode == Mode::exploring ? rule_.online_values(states[at].x, out)
                            : rule_.values(states[at].x, out);
  }
  return values_;
}

[[gnu::noinline]] void Behavior::choose(std::span<const DecisionState> states, Mode mode,
                                        Random& random, int* actions) {
  const size_t width = rule_.n_actions();
  // With one action there is nothing to choose, so a predictor needs no values to go on.
  if (mode == Mode::exploring && !has_preferences()) {
    for (const DecisionState& state : states) check_mask(state.mask, 1);
    std::fill_n(actions, states.size(), 0);
    return;
  }
  const std::span values = preferences(states, mode);
  const Policy now = policy(mode);
  const Branches& branches = rule_.branches();
  for (const double* own = values.data(); const DecisionState& state : states) {
    if (exploration.holds_actions && state.held) {
      state.held->choose(branches, now, state.x, own, state.mask, random, actions);
    } else {
      branches.choose(now, own, state.mask, random, actions);
    }
    own += width;
    actions += branches.count();
  }
}

int Behavior::choose(const DecisionState& state, Mode mode, Random& random) {
  choose({&state, 1}, mode, random, chosen_.data());
  return chosen_[0];
}

int Behavior::choose(const Observation& obs, Mask mask, Mode mode, Random& random,
                     HeldActions* held) {
  rule_.features()->encode(obs, encoded_);
  return choose({encoded_, mask, held}, mode, random);
}

// Calls `visit(number of the observation, its action values, its mask)`.
template <class Visit>
void Behavior::for_each_decision(const DecisionBatch& batch, InterruptCheck& interrupts,
                                 Visit visit) {
  const size_t width = rule_.n_actions(), size = batch.observations.rows;
  const auto mask_of = [&](size_t at) {
    const Mask mask = batch.masks ? batch.masks + at * batch.mask_stride : nullptr;
    rule_.branches().check_mask(mask);
    return mask;
  };
  if (own_preferences_ && own_preferences_->restricts_actions()) {
    for_each_row(batch.observations, {0, size}, interrupts, [&](size_t at, const Observation& obs) {
      rule_.features()->encode(obs, encoded_);
      const DecisionState state{encoded_, mask_of(at)};
      visit(at, preferences({&state, 1}, Mode::usual).data(), state.mask);
    });
    return;
  }
  // It takes enough observations at a time to repay a copy of the weights.
  const size_t stride = std::max<size_t>(rule_.n_weights(), 1 << 17) / width + 1;
  std::vector<double> values(std::min(stride, size) * width);
  for (size_t first = 0; first < size; first += stride) {
    const RowRange range{first, std::min(stride, size - first)};
    rule_.values_of_rows(batch.observations, range, values.data(), interrupts);
    for_each_numbered(range, interrupts,
                      [&](size_t at) { visit(at, &values[(at - first) * width], mask_of(at)); });
  }
}

void Behavior::choose(const DecisionBatch& batch, Mode mode, Random& random, int64_t* actions,
                      InterruptCheck& interrupts) {
  Random copy = random;
  const Policy now = policy(mode);
  for_each_decision(batch, interrupts, [&](size_t, const double* values, Mask mask) {
    rule_.branches().choose(now, values, mask, copy, chosen_.data());
    for (const int entry : chosen_) *actions++ = entry;
  });
  random = copy;
}

void Behavior::probabilities(const DecisionBatch& batch, Mode mode, double* out,
                             InterruptCheck& interrupts) {
  const Policy now = policy(mode);
  for_each_decision(batch, interrupts, [&](size_t at, const double* values, Mask mask) {
    rule_.branches().probabilities(now, values, mask, out + at * rule_.n_actions());
  });
}

}  // namespace fastvfa
