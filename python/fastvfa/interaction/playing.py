"""Acting without learning: scoring an agent, and collecting transitions."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, at_least, generator_words, read_seed
from fastvfa.data import Transitions
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.misfits import blaming_the_space, check_recorded
from fastvfa.interaction.python_actors import StochasticPolicy, playing_actor
from fastvfa.interaction.session import EnvOrId, EnvSession

#: An agent, a policy from `improve`, or a function from an observation to an action.
type Policy = _core.Learner | StochasticPolicy | Callable[[Any], Any]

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
    if not (_is_agent(agent) or _is_function(agent)):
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
        played = _play(session, agent, budget, seed, record=False)
    # Within each round of episodes, they are listed by environment and not as they ended.
    order = np.lexsort((played["envs"], np.arange(episodes) // session.size))
    returns, lengths = played["returns"][order], played["lengths"][order]
    mean, std = float(returns.mean()), float(returns.std())
    return Evaluation(mean, std, returns, lengths, played["cut_short"])


def collect(
    env_or_id: EnvOrId,
    *,
    steps: int,
    policy: Policy | None = None,
    seed: int | None = None,
) -> Transitions:
    """Record transitions from an environment, without learning.

    Parameters
    ----------
    env_or_id : str, gymnasium.Env or gymnasium.vector.VectorEnv
        An environment with discrete actions, or its id.
    steps : int
        The number of transitions, over all copies of a vector environment.
    policy : Agent, ImprovedPolicy, callable or None, default None
        An agent, which follows its own exploration policy and is left unchanged; a policy from
        `improve`; a function from one observation to an action; or None for uniformly random legal
        actions.
    seed : int or None, default None
        The seed of the environment, and of the agent's or the random choices.

    Returns
    -------
    Transitions
        The transitions in order, with a vector environment's one copy after another. An episode
        that is still open at the end is marked as truncated.

    Examples
    --------
    >>> import fastvfa as fv
    >>> data = fv.collect("MountainCar-v0", steps=3, policy=lambda obs: 2, seed=0)
    >>> data.action.tolist(), data.truncated.tolist()
    ([2, 2, 2], [False, False, True])
    """
    if not (policy is None or _is_agent(policy) or _is_function(policy)):
        raise TypeError(f"policy must be an agent, a function or None, got {type(policy).__name__}")
    with EnvSession(env_or_id) as session:
        return record(session, at_least(steps, 1, "steps"), policy, seed)


def record(session: EnvSession, steps: int, policy: Any, seed: int | None) -> Transitions:
    space = flat_space(session.observation_space)
    row_bytes = 32 * (math.prod(space.shape) + 2)
    _core.require_memory(steps * row_bytes, f"{steps} transitions", "collect fewer at a time")
    played = _play(session, policy, _core.Budget(steps=steps), seed, record=True)
    order = np.argsort(played["env"], kind="stable") if session.size > 1 else slice(None)

    def column(name: str, *shape: int) -> NDArray[Any]:
        rows: NDArray[Any] = played[name].reshape(steps, *shape)[order]
        return rows

    terminated, is_last = column("terminated").view(bool), np.diff(column("env"), append=-1) != 0
    obs, next_obs = column("obs", *space.shape), column("next_obs", *space.shape)
    check_recorded(session.observation_space, obs)
    check_recorded(session.observation_space, next_obs, unread=terminated)
    return Transitions(
        obs=obs.astype(space.dtype, copy=False),
        action=column("action") + session.action_start,
        reward=column("reward"),
        next_obs=next_obs.astype(space.dtype, copy=False),
        terminated=terminated,
        truncated=column("truncated").view(bool) | (is_last & ~terminated),
        next_mask=column("next_mask", -1).view(bool) if played["next_mask"].size else None,
        obs_layout=session.layout,
    )


def _is_agent(policy: object) -> bool:
    return isinstance(policy, _core.Learner) and hasattr(policy, "act")


def _is_function(policy: object) -> bool:
    is_plain = callable(policy) and not isinstance(policy, type)
    return is_plain or isinstance(policy, StochasticPolicy)


def _time_limit(session: EnvSession) -> int:
    inner = getattr(session.env.unwrapped, "envs", []) if session.is_vector else []
    return max(*map(_own_limit, [session.env, *inner]), LONGEST_UNLIMITED_EPISODE)


def _own_limit(env: Any) -> int:
    limits = [getattr(env.spec or env.unwrapped, "max_episode_steps", None) or 0]
    while isinstance(env, gymnasium.Wrapper):  # a TimeLimit has no spec if its environment has none
        limits.append(vars(env).get("_max_episode_steps", 0))
        env = env.env
    return int(max(limits))


def _play(
    session: EnvSession, policy: Any, budget: _core.Budget, seed: int | None, record: bool
) -> dict[str, Any]:
    """Run the loop. An agent explores if its transitions are recorded, and is otherwise greedy."""
    agent = policy if _is_agent(policy) else None
    if agent is not None:
        session.check_fits(agent)
    shape = flat_space(session.observation_space).shape if agent is None else ()
    seed = read_seed(seed)
    session.start(seed)
    # Actions get their own random stream, or they would correlate with the environment's noise.
    generator = generator_words(np.random.SeedSequence(seed).spawn(1)[0])
    with playing_actor(policy, not record, generator) as actor:
        envs = session.for_loop(seed, in_python=actor is not None)
        with blaming_the_space(session.observation_space):
            return _core.play(envs, agent, actor, generator, budget, not record, record, shape)
