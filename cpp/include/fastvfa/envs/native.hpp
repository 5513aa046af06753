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

struct MdpTables {
  int n_actions = 0;
  std::vector<double> start;  // a probability for each state

  // The outcomes of state s and action a are those from first[s * n_actions + a] to the next.
  std::vector<int64_t> first, next_state;
  std::vector<double> probability, reward;
  std::vector<uint8_t> terminated;

  std::vector<double> observations;  // a row for each state
  std::vector<uint8_t> masks;        // the same, or empty
};

NativePtr finite_mdp(MdpTables tables);

}  // namespace fastvfa
