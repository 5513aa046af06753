"""Scoring a policy by playing it."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, at_least
from fastvfa.interaction.playing import Policy, is_agent, is_function, play
from fastvfa.interaction.session import EnvOrId, EnvSession

# Evaluation stops an episode here by default, since a greedy policy may otherwise loop for ever.
LONGEST_UNLIMITED_EPISODE = 10_000


@dataclass(frozen=True)
class Evaluation:
    """The returns of the episodes that `evaluate` played.

    Attributes
    ----------
    mean : float
        The mean of `returns`.
    std : float
        The standard deviation of `returns`, with no correction for the sample's size. It is the
        spread of single episodes, and not the standard error of `mean`.
    returns : ndarray of shape (episodes,)
        The undiscounted return of each episode.
    lengths : ndarray of shape (episodes,)
        The number of steps in each episode.
    cut_short : int
        How many episodes were stopped at `max_steps`.

    Examples
    --------
    >>> import fastvfa as fv
    >>> result = fv.evaluate(lambda obs: 1, "MountainCar-v0", episodes=2, max_steps=5)
    >>> result
    Evaluation(mean=-5.0, std=0.0)
    >>> result.lengths.tolist(), result.cut_short
    ([5, 5], 2)
    """

    mean: float
    std: float
    returns: Floats = field(repr=False)
    lengths: Integers = field(repr=False)
    cut_short: int = field(repr=False)


def evaluate(
    agent: Policy,
    env_or_id: EnvOrId,
    *,
    episodes: int = 100,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Score an agent's greedy policy, or a function, by playing episodes.

    The agent does not learn, and its random generator is left as it was. A vector environment
    plays in rounds of one episode for each copy, so that short episodes are not favoured.

    Parameters
    ----------
    agent : Agent, ImprovedPolicy or callable
        An agent, which acts greedily; a policy from `improve`, which follows its probabilities; or
        a function from one observation to an action.
    env_or_id : str, gymnasium.Env or gymnasium.vector.VectorEnv
        An environment with discrete actions, or its id.
    episodes : int, default 100
        The number of episodes.
    seed : int or None, default None
        The seed of the environment, and of the agent's choice between tied actions.
    max_steps : int or None, default None
        The step at which an episode is stopped and scored. None uses the environment's time limit
        or 10,000, whichever is larger.

    Returns
    -------
    Evaluation
        The undiscounted returns, with their mean and standard deviation.

    Warns
    -----
    UserWarning
        If `max_steps` is None and an episode had to be stopped.

    Examples
    --------
    >>> import fastvfa as fv
    >>> def push_with_the_motion(obs):
    ...     return 2 if obs[1] >= 0 else 0
    >>> fv.evaluate(push_with_the_motion, "MountainCar-v0", episodes=5, seed=0).mean > -200
    True
    """
    if not (is_agent(agent) or is_function(agent)):
        raise TypeError(
            f"agent must be an agent such as Sarsa, or a function, got {type(agent).__name__}"
        )
    played = score(agent, env_or_id, at_least(episodes, 1, "episodes"), seed, max_steps)
    if played.cut_short and max_steps is None:
        warnings.warn(
            f"{played.cut_short} of {episodes} episodes had not ended after "
            f"{played.lengths.max()} steps and were "
            "scored up to there; the policy may be going in circles",
            stacklevel=2,
        )
    return played


def score(
    agent: Policy, env_or_id: EnvOrId, episodes: int, seed: int | None, max_steps: int | None
) -> Evaluation:
    with EnvSession(env_or_id) as session:
        longest = _time_limit(session) if max_steps is None else at_least(max_steps, 1, "max_steps")
        budget = _core.Budget(episodes=episodes, episode_length=longest, in_rounds=True)
        played = play(session, agent, budget, seed, record=False)
    # Within each round of episodes, they are listed by environment and not as they ended.
    order = np.lexsort((played["envs"], np.arange(episodes) // session.size))
    returns, lengths = played["returns"][order], played["lengths"][order]
    mean, std = float(returns.mean()), float(returns.std())
    return Evaluation(mean, std, returns, lengths, played["cut_short"])


def _time_limit(session: EnvSession) -> int:
    inner = getattr(session.env.unwrapped, "envs", []) if session.is_vector else []
    return max(*map(_own_limit, [session.env, *inner]), LONGEST_UNLIMITED_EPISODE)


def _own_limit(env: Any) -> int:
    limits = [getattr(env.spec or env.unwrapped, "max_episode_steps", None) or 0]
    while isinstance(env, gymnasium.Wrapper):  # a TimeLimit has no spec if its environment has none
        limits.append(vars(env).get("_max_episode_steps", 0))
        env = env.env
    return int(max(limits))
