"""Native versions of Gymnasium's classic control tasks, with the same episodes for a seed."""

import math

import numpy as np
from gymnasium.spaces import Box

from fastvfa import _core
from fastvfa.envs.native import NativeEnv


class MountainCar(NativeEnv):
    """Rock an underpowered car up a hill: Gymnasium's ``MountainCar-v0``, in C++.

    The observation is the position and the velocity. The actions push left (0), not at all (1) and
    right (2). Every step pays −1, and the episode terminates at the top of the right-hand hill.
    The same seed gives Gymnasium's episode, to rounding.

    Parameters
    ----------
    max_episode_steps : int or None, default 200
        The step at which an episode is truncated. None sets no limit.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.MountainCar()
    >>> obs, info = env.reset(seed=0)
    >>> env.state = [0.49, 0.07]  # just below the goal, at full speed
    >>> obs, reward, terminated, truncated, info = env.step(2)
    >>> reward, terminated
    (-1.0, True)
    """

    def __init__(self, *, max_episode_steps: int | None = 200) -> None:
        super().__init__(_core.mountain_car(), _valley(), 3, max_episode_steps)


class MountainCarContinuous(NativeEnv):
    """Rock a car up a hill on little fuel: Gymnasium's ``MountainCarContinuous-v0``, in C++.

    The observation is the position and the velocity. The action is an array of one number, the
    thrust, which is clipped to ±1. A step costs 0.1 times the square of the action as it was given.
    Reaching the top of the right-hand hill pays 100 and terminates the episode. The same seed gives
    Gymnasium's episode, to rounding.

    Parameters
    ----------
    max_episode_steps : int or None, default 999
        The step at which an episode is truncated. None sets no limit.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.MountainCarContinuous()
    >>> obs, info = env.reset(seed=0)
    >>> env.state = [0.44, 0.07]  # just below the goal, at full speed
    >>> obs, reward, terminated, truncated, info = env.step([1.0])
    >>> reward, terminated
    (99.9, True)
    """

    def __init__(self, *, max_episode_steps: int | None = 999) -> None:
        dynamics = _core.mountain_car_continuous()
        super().__init__(dynamics, _valley(), _around_zero(1), max_episode_steps)


class CartPole(NativeEnv):
    """Balance a pole on a cart: Gymnasium's ``CartPole-v1``, in C++.

    The observation is the cart's position and velocity, then the pole's angle and angular velocity.
    The actions push left (0) and right (1). Every step pays 1, and the episode terminates when the
    pole leans more than 12° or the cart is more than 2.4 from the middle. The same seed gives
    Gymnasium's episode, to rounding.

    Parameters
    ----------
    max_episode_steps : int or None, default 500
        The step at which an episode is truncated. None sets no limit.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.CartPole()
    >>> obs, info = env.reset(seed=0)
    >>> obs, reward, terminated, truncated, info = env.step(1)
    >>> obs.shape, reward, terminated
    ((4,), 1.0, False)
    """

    def __init__(self, *, max_episode_steps: int | None = 500) -> None:
        space = _around_zero(4.8, math.inf, math.radians(24), math.inf)
        super().__init__(_core.cart_pole(), space, 2, max_episode_steps)


class Acrobot(NativeEnv):
    """Swing a two-link pendulum above a line: Gymnasium's ``Acrobot-v1``, in C++.

    The observation is the cosine and sine of each joint's angle, then the two angular velocities.
    The actions 0, 1 and 2 apply a torque of −1, 0 and 1 between the links. Every step pays −1,
    except the one that lifts the tip above the line, which pays 0 and terminates the episode. The
    same seed gives Gymnasium's episode, to rounding.

    Parameters
    ----------
    max_episode_steps : int or None, default 500
        The step at which an episode is truncated. None sets no limit.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.Acrobot()
    >>> obs, info = env.reset(seed=0)
    >>> obs.shape, env.state.shape
    ((6,), (4,))
    """

    def __init__(self, *, max_episode_steps: int | None = 500) -> None:
        space = _around_zero(1, 1, 1, 1, 4 * math.pi, 9 * math.pi)
        super().__init__(_core.acrobot(), space, 3, max_episode_steps)


class Pendulum(NativeEnv):
    """Swing a pendulum up and hold it there: Gymnasium's ``Pendulum-v1``, in C++.

    The observation is the cosine and sine of the angle θ from upright, then the angular velocity ω.
    The action is an array of one number, the torque u, which is clipped to ±2. A step pays
    −(θ² + 0.1·ω² + 0.001·u²), with θ within ±π, and no episode terminates. The same seed gives
    Gymnasium's episode, to rounding.

    Parameters
    ----------
    max_episode_steps : int or None, default 200
        The step at which an episode is truncated. None sets no limit.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.Pendulum()
    >>> obs, info = env.reset(seed=0)
    >>> env.state = [0, 0]  # upright and at rest
    >>> obs, reward, terminated, truncated, info = env.step([2.0])
    >>> obs.shape, reward
    ((3,), -0.004)
    """

    def __init__(self, *, max_episode_steps: int | None = 200) -> None:
        space = _around_zero(1, 1, 8)
        super().__init__(_core.pendulum(), space, _around_zero(2), max_episode_steps)


def _valley() -> Box:
    return Box(np.array([-1.2, -0.07], np.float32), np.array([0.6, 0.07], np.float32))


def _around_zero(*limits: float) -> Box:
    high = np.array(limits, np.float32)
    return Box(-high, high)
