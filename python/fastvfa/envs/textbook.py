"""The small problems of the textbook and the papers."""

import math

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import at_least
from fastvfa.envs.finite_mdp import FiniteMDP
from fastvfa.envs.native import NativeEnv


def boyan_chain(*, max_episode_steps: int | None = None) -> FiniteMDP:
    """From state 12 down to 0, seen as four hat features at 12, 8, 4 and 0 (Boyan 2002)."""
    states = np.arange(13)
    transitions = (np.eye(13, k=-1) + np.eye(13, k=-2)) / 2
    transitions[1, 0] = 1
    rewards = np.where(states == 1, -2.0, -3.0)
    hats = np.maximum(1 - np.abs(states[:, None] - [12, 8, 4, 0]) / 4, 0)
    return FiniteMDP(
        transitions[:, None],
        rewards[:, None],
        start=12,
        terminal=[0],
        observations=hats,
        max_episode_steps=max_episode_steps,
    )


def random_walk(n: int = 19, *, max_episode_steps: int | None = None) -> FiniteMDP:
    """States 1 to n between two terminal ones, which pay −1 and 1 (Sutton and Barto, §7.1)."""
    size = _read_states(n, 1) + 2
    transitions, rewards = (np.eye(size, k=-1) + np.eye(size, k=1)) / 2, np.zeros((size, size))
    transitions[[0, -1]] = 0
    rewards[1, 0], rewards[-2, -1] = -1, 1
    return FiniteMDP(
        transitions[:, None],
        rewards[:, None],
        start=(size - 1) // 2,
        terminal=[0, size - 1],
        max_episode_steps=max_episode_steps,
    )


def baird(*, max_episode_steps: int | None = None) -> FiniteMDP:
    """Seven states seen as eight features, with no reward (Sutton and Barto, §11.2).

    The dashed action (0) leads to one of the first six, and the solid one (1) to the seventh.
    """
    transitions = np.zeros((7, 2, 7))
    transitions[:, 0, :6], transitions[:, 1, 6] = 1 / 6, 1
    features = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])
    return FiniteMDP(
        transitions,
        np.zeros((7, 2)),
        start=np.full(7, 1 / 7),
        observations=features,
        max_episode_steps=max_episode_steps,
    )


def chain_walk(n: int, *, rewarded: ArrayLike, max_episode_steps: int | None = 50) -> FiniteMDP:
    """A row of states, where left (0) and right (1) go the other way one time in ten.

    A step from one of the `rewarded` states pays 1 (Lagoudakis and Parr 2003, §9.1). The paper's
    chain never ends; the time limit and the uniform start spread the samples over it.
    """
    n = _read_states(n, 2)
    states = np.arange(n)
    left, right = (np.eye(n)[np.clip(states + move, 0, n - 1)] for move in (-1, 1))
    transitions = np.stack([0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right], axis=1)
    rewards = np.isin(states, _core.read_integers(rewarded, "rewarded"))[:, None] * np.ones(2)
    return FiniteMDP(
        transitions, rewards, start=np.full(n, 1 / n), max_episode_steps=max_episode_steps
    )


def _read_states(n: object, least: int) -> int:
    count = at_least(n, least, "n")
    _core.require_memory(64.0 * count * count, "the tables", "lower n")
    return count


class NoisyPendulum(NativeEnv):
    """Balance a pendulum with pushes of −50, 0 and 50 ± 10 N (Lagoudakis and Parr 2003, §9.2).

    The observation is the angle and its speed. Falling past the horizontal pays −1.
    """

    def __init__(self, *, max_episode_steps: int | None = 3000) -> None:
        high = np.array([math.pi, math.inf])
        super().__init__(
            _core.noisy_pendulum(), Box(-high, high, dtype=np.float64), 3, max_episode_steps
        )
