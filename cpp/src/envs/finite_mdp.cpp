// Any finite MDP, from its tables.
#include <algorithm>
#include <numeric>

#include "fastvfa/envs/native.hpp"

namespace fastvfa {
namespace {

// Turns probabilities into their running sum.
void accumulate(std::span<double> probabilities) {
  for (const double probability : probabilities) {
    require(probability >= 0, "a probability is ", probability, "; expected 0 to 1");
  }
  std::partial_sum(probabilities.begin(), probabilities.end(), probabilities.begin());
  const double total = probabilities.empty() ? 0 : probabilities.back();
  require(std::abs(total - 1) < 1e-6, "the probabilities sum to ", total, "; expected 1");
  for (double& sum : probabilities) sum /= total;
}

class FiniteMdp final : public NativeEnvironment {
 public:
  explicit FiniteMdp(MdpTables tables)
      : NativeEnvironment(1, tables.observations.size() / tables.start.size(), tables.n_actions),
        tables_(std::move(tables)) {
    with_context([] { return "start"; }, [&] { accumulate(tables_.start); });
    for (int64_t pair = 0; pair + 1 < std::ssize(tables_.first); ++pair) {
      with_context(
          [&] {
            return message("transitions from state ", pair / n_actions(), " by action ",
                           pair % n_actions());
          },
          [&] { accumulate(outcomes(pair)); });
    }
  }

 private:
  void start() override { enter(draw(tables_.start)); }

  void move(int action) override {
    const int64_t pair = static_cast<int64_t>(state_[0]) * n_actions() + action;
    const int64_t at = tables_.first[pair] + draw(outcomes(pair));
    enter(tables_.next_state[at]);
    outcome_.reward = tables_.reward[at];
    outcome_.terminated = tables_.terminated[at];
  }

  bool accepts(std::span<const double> state) const override {
    return state[0] == std::floor(state[0]) && state[0] >= 0 &&
           state[0] < static_cast<double>(tables_.start.size());
  }

  std::span<double> outcomes(int64_t pair) {
    const int64_t first = tables_.first[pair];
    return std::span(tables_.probability).subspan(first, tables_.first[pair + 1] - first);
  }

  int64_t draw(std::span<const double> running_sum) {
    if (running_sum.size() == 1) return 0;
    return std::ranges::upper_bound(running_sum, random_.uniform()) - running_sum.begin();
  }

  void enter(int64_t state) {
    state_[0] = static_cast<double>(state);
    std::copy_n(&tables_.observations[state * obs_.size()], obs_.size(), obs_.begin());
    if (!tables_.masks.empty()) outcome_.mask = &tables_.masks[state * n_actions()];
  }

  MdpTables tables_;
};

}  // namespace

NativePtr finite_mdp(MdpTables tables) {
  const size_t states = tables.start.size(), outcomes = tables.probability.size();
  const size_t pairs = states * tables.n_actions;
  require(states > 0 && tables.n_actions > 0, "an MDP needs at least one state and one action");
  require(tables.first.size() == pairs + 1 && std::ranges::is_sorted(tables.first) &&
              tables.first.front() == 0 && static_cast<size_t>(tables.first.back()) == outcomes &&
              tables.next_state.size() == outcomes && tables.reward.size() == outcomes &&
              tables.terminated.size() == outcomes && !tables.observations.empty() &&
              tables.observations.size() % states == 0 &&
              (tables.masks.empty() || tables.masks.size() == pairs),
          "the tables of the MDP disagree about its size");
  for (const int64_t state : tables.next_state) {
    require_between(state, 0, static_cast<double>(states - 1), "a next state");
  }
  for (const double reward : tables.reward) require_usable(reward, "each of the rewards");
  for (const double value : tables.observations) require_usable(value, "each of the observations");
  return std::make_shared<FiniteMdp>(std::move(tables));
}

}  // namespace fastvfa
