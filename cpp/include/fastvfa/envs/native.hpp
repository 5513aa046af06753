// The native environments. None has a time limit until it is given one.
#pragma once

#include <memory>
#include <vector>

#include "fastvfa/envs/environment.hpp"

namespace fastvfa {

using NativePtr = std::shared_ptr<NativeEnvironment>;

NativePtr mountain_car();
NativePtr cart_pole();
NativePtr acrobot();
NativePtr noisy_pendulum();

// Each of these is a `ContinuousEnvironment`.
NativePtr pendulum();
NativePtr mountain_car_continuous();

struct MdpTables {
  int n_actions = 0;
  std::vector<double> start;  // a probability for each state

  // The outcomes of state s and action a are entries first[i] to first[i + 1] − 1 of `next_state`,
  // `probability`, `reward` and `terminated`, where i = s * n_actions + a.
  std::vector<int64_t> first, next_state;
  std::vector<double> probability, reward;
  std::vector<uint8_t> terminated;

  std::vector<double> observations;  // a row for each state
  std::vector<uint8_t> masks;        // a row for each state, or empty
};

// Throws std::invalid_argument if the tables' sizes disagree or a distribution does not sum to 1.
NativePtr finite_mdp(MdpTables tables);

}  // namespace fastvfa
