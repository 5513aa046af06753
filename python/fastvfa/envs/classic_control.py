"""Twins of Gymnasium's classic control tasks. The same seed gives the same episode."""

import math

import numpy as np
from gymnasium.spaces import Box

from fastvfa import _core
from fastvfa.envs.native import NativeEnv


class MountainCar(NativeEnv):
    """MountainCar-v0: rock an underpowered car up a hill."""

    def __init__(self, *, max_episode_steps: int | None = 200) -> None:
        space = Box(np.array([-1.2, -0.07], np.float32), np.array([0.6, 0.07], np.float32))
        super().__init__(_core.mountain_car(), space, 3, max_episode_steps)


class CartPole(NativeEnv):
    """CartPole-v1: balance a pole on a cart."""

    def __init__(self, *, max_episode_steps: int | None = 500) -> None:
        space = _around_zero(4.8, math.inf, math.radians(24), math.inf)
        super().__init__(_core.cart_pole(), space, 2, max_episode_steps)


class Acrobot(NativeEnv):
    """Acrobot-v1: swing a two-link pendulum above a line."""

    def __init__(self, *, max_episode_steps: int | None = 500) -> None:
        space = _around_zero(1, 1, 1, 1, 4 * math.pi, 9 * math.pi)
        super().__init__(_core.acrobot(), space, 3, max_episode_steps)


def _around_zero(*limits: float) -> Box:
    high = np.array(limits, np.float32)
    return Box(-high, high)
