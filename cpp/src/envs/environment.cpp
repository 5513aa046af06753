#include "fastvfa/envs/environment.hpp"

#include <algorithm>

namespace fastvfa {

NativeEnvironment::NativeEnvironment(size_t state_size, size_t obs_size, int n_actions)
    : state_(state_size), obs_(obs_size), outcome_{.obs = {obs_}}, n_actions_(n_actions) {}

const Outcome& NativeEnvironment::reset() {
  outcome_ = {.obs = {obs_}};
  start();
  elapsed_ = 0;
  in_episode_ = true;
  return outcome_;
}

const Outcome& NativeEnvironment::step(int action) {
  move(action);
  outcome_.truncated = ++elapsed_ == time_limit_;
  in_episode_ = !outcome_.ends_episode();
  return outcome_;
}

bool NativeEnvironment::accepts(std::span<const double> state) const {
  return std::ranges::all_of(state, [](double value) { return std::abs(value) <= 1e6; });
}

void NativeEnvironment::set_state(std::span<const double> state) {
  require(state.size() == state_.size() && accepts(state), "state must hold ", state_.size(),
          " numbers that describe a state of this environment");
  std::ranges::copy(state, state_.begin());
}

void NativeEnvironment::serialize(Archive& archive) {
  std::vector<double> state = state_;
  archive.fixed("state", std::span(state));
  if (archive.loading()) set_state(state);
  archive.generator("generator", random_);
  archive.count("elapsed", elapsed_);
  archive.flag("in_episode", in_episode_);
}

}  // namespace fastvfa
