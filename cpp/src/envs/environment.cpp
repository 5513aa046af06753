#include "fastvfa/envs/environment.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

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
  return finish_step();
}

const Outcome& NativeEnvironment::finish_step() {
  const bool is_out_of_time = ++elapsed_ == time_limit_;
  outcome_.truncated = is_out_of_time;
  in_episode_ = !(is_out_of_time | outcome_.terminated);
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

const Outcome& NativeEnvironment::serialize_outcome(Archive& archive) {
  std::vector<uint8_t> mask(outcome_.mask, outcome_.mask + (outcome_.mask ? n_actions_ : 0));
  archive.growing("mask", mask);
  Archive::check(mask.empty() || std::ssize(mask) == n_actions_, "mask");
  if (archive.loading()) outcome_.mask = mask.empty() ? nullptr : (loaded_mask_ = mask).data();
  archive.fixed("obs", std::span(obs_));
  archive.scalar("reward", outcome_.reward);
  archive.flag("terminated", outcome_.terminated);
  archive.flag("truncated", outcome_.truncated);
  return outcome_;
}

void ContinuousEnvironment::use_levels(std::span<const double> levels) {
  require(!levels.empty(), "levels must hold at least one action");
  for (const double level : levels) {
    require(std::abs(level) <= std::numeric_limits<float>::max(),
            "levels must be finite in single precision, got ", level);
  }
  levels_.resize(levels.size());
  std::ranges::transform(levels, levels_.begin(), as_float32);
  set_n_actions(static_cast<int>(levels_.size()));
}

const Outcome& ContinuousEnvironment::step_real(double action, Precision precision) {
  apply(action, precision);
  return finish_step();
}

}  // namespace fastvfa
