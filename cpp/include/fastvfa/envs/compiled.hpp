// An environment from two C functions.
#pragma once

#include <cstdint>

#include "fastvfa/envs/native.hpp"

namespace fastvfa {

extern "C" {

// `rng->uniform(rng)` draws from [0, 1).
struct Generator {
  double (*uniform)(Generator* rng);
};

// Each writes the state and the observation. A step also writes its reward, and returns whether the
// episode has terminated.
using ResetFunction = void (*)(double* state, double* obs, Generator* rng);
using StepFunction = int32_t (*)(double* state, double* obs, int64_t action, double* reward,
                                 Generator* rng);
}

// Calls `rng->uniform`, for languages such as numba that cannot call a pointer in a struct.
double draw_uniform(Generator* rng);

struct CompiledOptions {
  int64_t state_size = 0, obs_size = 0, n_actions = 0, first_action = 0;
  bool single_precision = false;  // rounds observations as a float32 array would
};

// Throws std::invalid_argument if a function is null or a size is out of range. The environment
// throws the same if a function leaves a reward or observation that is not finite.
NativePtr compiled_env(ResetFunction reset, StepFunction step, const CompiledOptions& options);

}  // namespace fastvfa
