"""Mountain Car in numba, stepped inside the native loop."""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import cfunc

import fastvfa as fv
from fastvfa.envs import CompiledEnv, uniform


@cfunc(CompiledEnv.RESET)
def reset(state, obs, rng):
    obs[0] = state[0] = -0.6 + 0.2 * uniform(rng)
    obs[1] = state[1] = 0.0


@cfunc(CompiledEnv.STEP)
def step(state, obs, action, reward, rng):
    velocity = state[1] + (action - 1) * 0.001 - 0.0025 * math.cos(3 * state[0])
    velocity = min(max(velocity, -0.07), 0.07)
    position = min(max(state[0] + velocity, -1.2), 0.6)
    obs[0] = state[0] = position
    obs[1] = state[1] = 0.0 if position == -1.2 and velocity < 0 else velocity
    reward[0] = -1.0
    return position >= 0.5 and velocity >= 0


def make_car():
    space = Box(np.float32([-1.2, -0.07]), np.float32([0.6, 0.07]))
    return CompiledEnv(
        reset,
        step,
        state_size=2,
        observation_space=space,
        action_space=Discrete(3),
        max_episode_steps=200,
    )


if __name__ == "__main__":
    env = make_car()
    agent = fv.Sarsa.for_env(env, seed=0)
    rate = agent.learn(env, 1_000_000).steps_per_second
    print(f"{rate:,.0f} steps a second, and a return of {fv.evaluate(agent, env, seed=0).mean:.0f}")
