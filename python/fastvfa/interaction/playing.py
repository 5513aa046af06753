"""Acting without learning: scoring an agent, and collecting transitions."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, at_least, generator_words, read_seed
from fastvfa.data import Transitions
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.python_actors import playing_actor
from fastvfa.interaction.session import EnvOrId, EnvSession

#: An agent, or a function from an observation to an action.
Policy: TypeAlias = _core.Learner | Callable[[Any], Any]

# A greedy policy can walk in circles for ever where no time limit stops it.
LONGEST_UNLIMITED_EPISODE = 10_000


@dataclass(frozen=True)
class Evaluation:
    """Undiscounted returns of greedy episodes. `cut_short` of them were stopped at `max_steps`."""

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
    """Play `episodes` greedily. The agent, its generator included, is left untouched.

    Episodes stop after `max_steps`: by default the environment's time limit or 10,000, whichever
    is larger.
    """
    if not (_is_agent(agent) or (callable(agent) and not isinstance(agent, type))):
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
    """Record `steps` transitions. A last episode that is still open is marked truncated.

    `policy` is an agent, which acts ε-greedily and is left untouched; a function from an
    observation to an action; or None for random legal actions. A vector environment's rows come
    one sub-environment after another.
    """
    if not (policy is None or _is_agent(policy) or callable(policy)):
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
    return Transitions(
        obs=column("obs", *space.shape).astype(space.dtype, copy=False),
        action=column("action") + session.action_start,
        reward=column("reward"),
        next_obs=column("next_obs", *space.shape).astype(space.dtype, copy=False),
        terminated=terminated,
        truncated=column("truncated").view(bool) | (is_last & ~terminated),
        next_mask=column("next_mask", -1).view(bool) if played["next_mask"].size else None,
    )


def _is_agent(policy: object) -> bool:
    return isinstance(policy, _core.Learner) and hasattr(policy, "act")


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
    # On the environment's own random stream, the actions would follow its noise.
    generator = generator_words(np.random.SeedSequence(seed).spawn(1)[0])
    with playing_actor(policy, not record, generator) as actor:
        envs = session.for_loop(seed, in_python=actor is not None)
        return _core.play(envs, agent, actor, generator, budget, not record, record, shape)
