"""The data that the benchmarks learn from."""

import numba
import numpy as np

import fastvfa as fv


def wandering_states(n: int, dims: int, seed: int = 0, stride: float = 0.05) -> np.ndarray:
    """A reflected random walk in the unit cube, like a sensor stream."""
    walk = np.cumsum(np.random.default_rng(seed).normal(0, stride, (n, dims)), axis=0)
    return np.abs(walk % 2 - 1)


@numba.njit(inline="always")
def tile_one(state, tilings, tiles, out):
    per_tiling = (tiles + 1) ** len(state)
    for t in range(tilings):
        index = 0
        for d in range(len(state)):
            shift = (t * (2 * d + 1)) % tilings / tilings
            index = index * (tiles + 1) + int(state[d] * tiles + shift)
        out[t] = t * per_tiling + index


@numba.njit
def tile_rows(states, tilings, tiles):
    out = np.empty((len(states), tilings), np.int32)
    for i in range(len(states)):
        tile_one(states[i], tilings, tiles, out[i])
    return out


def sparse_stream(n: int) -> tuple[np.ndarray, np.ndarray, int]:
    """32 active features out of 209,952, from a 4-d walk."""
    states = wandering_states(n, 4)
    return tile_rows(states, 32, 8), np.sin(6 * states.sum(axis=1)), 32 * 9**4


def mountain_car_rows(n: int) -> dict[str, np.ndarray]:
    """One random step from each of n states, spread over the whole track."""
    rng, env = np.random.default_rng(0), fv.envs.MountainCar()
    obs, action, outcomes = (
        rng.uniform([-1.2, -0.07], [0.5, 0.07], (n, 2)),
        rng.integers(3, size=n),
        [],
    )
    for state, choice in zip(obs, action, strict=True):
        env.reset()
        env.state = state
        outcomes.append(env.step(choice)[:3])
    next_obs, reward, terminated = map(np.array, zip(*outcomes, strict=True))
    return {
        "obs": obs,
        "action": action,
        "reward": reward,
        "next_obs": next_obs,
        "terminated": terminated,
    }


def small_stream(n: int) -> tuple[np.ndarray, np.ndarray, int]:
    """16 active features out of 1,024, from a 2-d walk."""
    states = wandering_states(n, 2)
    return tile_rows(states, 16, 7), np.sin(6 * states.sum(axis=1)), 16 * 8**2
