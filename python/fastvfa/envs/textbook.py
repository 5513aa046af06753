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
    """Make Boyan's chain, a prediction task whose values four features represent exactly.

    An episode runs from state 12 down to state 0, with one action. Each step moves down by one or
    two states with equal probability and pays −3, except that state 1 leads to 0 and pays −2. The
    value of state s is −2s. The observation is four features that interpolate linearly between the
    states 12, 8, 4 and 0.

    Parameters
    ----------
    max_episode_steps : int or None, default None
        The step at which an episode is truncated. None sets no limit.

    Returns
    -------
    FiniteMDP
        The environment, for use with ``DenseInput(4)``.

    References
    ----------
    Boyan (2002). Technical update: least-squares temporal difference learning. Machine Learning 49.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.envs.boyan_chain().reset()[0].tolist()
    [1.0, 0.0, 0.0, 0.0]
    """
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
    """Make the random walk, a prediction task on a row of states.

    An episode starts in the middle of the states 1 to `n`, and its one action moves left or right
    with equal probability. Reaching state 0 pays −1, reaching state ``n + 1`` pays 1, and both
    terminate it.

    Parameters
    ----------
    n : int, default 19
        The number of states that are not terminal.
    max_episode_steps : int or None, default None
        The step at which an episode is truncated. None sets no limit.

    Returns
    -------
    FiniteMDP
        The environment, for use with ``OneHot(n + 2)``.

    References
    ----------
    Sutton and Barto (2018). Reinforcement Learning: An Introduction, 2nd edition, §7.1.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.envs.random_walk(5).reset()
    (3, {})
    """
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
    """Make Baird's counterexample, on which off-policy TD with linear features diverges.

    It has seven states, observed as eight features, and no rewards or terminal states. The dashed
    action (0) leads to one of the first six states at random, and the solid action (1) to the
    seventh. An episode starts in any state with equal probability.

    Parameters
    ----------
    max_episode_steps : int or None, default None
        The step at which an episode is truncated. None sets no limit.

    Returns
    -------
    FiniteMDP
        The environment, for use with ``DenseInput(8)``.

    References
    ----------
    Sutton and Barto (2018). Reinforcement Learning: An Introduction, 2nd edition, §11.2.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.baird()
    >>> obs, info = env.reset()
    >>> env.step(1)[0].tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 2.0]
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
    """Make the chain walk, a control task on a row of states.

    The actions move left (0) and right (1), but go the other way one time in ten. A move past
    either end stays there. The paper's chain never ends; here the time limit and a uniformly random
    start spread the samples over it.

    Parameters
    ----------
    n : int
        The number of states, at least 2. They are numbered from 0.
    rewarded : array-like of int
        The states from which any step pays 1. Other steps pay 0.
    max_episode_steps : int or None, default 50
        The step at which an episode is truncated. None sets no limit.

    Returns
    -------
    FiniteMDP
        The environment.

    References
    ----------
    Lagoudakis and Parr (2003). Least-squares policy iteration. JMLR 4, §9.1.

    Examples
    --------
    >>> import fastvfa as fv
    >>> fv.envs.chain_walk(4, rewarded=[1, 2]).transitions[1, 1].tolist()
    [0.1, 0.0, 0.9, 0.0]
    """
    n = _read_states(n, 2)
    states = np.arange(n)
    left, right = (np.eye(n)[np.clip(states + move, 0, n - 1)] for move in (-1, 1))
    transitions = np.stack([0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right], axis=1)
    paying = _core.read_integers(rewarded, "rewarded")
    if not np.isin(paying, states).all():
        raise ValueError(
            f"rewarded is {paying.tolist()}; expected states from 0 to {len(states) - 1}"
        )
    rewards = np.isin(states, paying)[:, None] * np.ones(2)
    return FiniteMDP(
        transitions, rewards, start=np.full(n, 1 / n), max_episode_steps=max_episode_steps
    )


def _read_states(n: object, least: int) -> int:
    count = at_least(n, least, "n")
    _core.require_memory(64.0 * count * count, "the tables", "lower n")
    return count


class NoisyPendulum(NativeEnv):
    """Balance an inverted pendulum on a cart, with noisy pushes.

    The observation is the angle from upright and the angular velocity. The actions 0, 1 and 2 push
    with −50, 0 and 50 N, plus uniform noise of up to ±10 N. Falling past the horizontal pays −1 and
    terminates the episode, and every other step pays 0.

    Parameters
    ----------
    max_episode_steps : int or None, default 3000
        The step at which an episode is truncated. None sets no limit.

    References
    ----------
    Lagoudakis and Parr (2003). Least-squares policy iteration. JMLR 4, §9.2.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.NoisyPendulum()
    >>> fv.evaluate(lambda obs: 2, env, episodes=3, seed=0).returns.tolist()
    [-1.0, -1.0, -1.0]
    """

    def __init__(self, *, max_episode_steps: int | None = 3000) -> None:
        high = np.array([math.pi, math.inf])
        super().__init__(
            _core.noisy_pendulum(), Box(-high, high, dtype=np.float64), 3, max_episode_steps
        )
