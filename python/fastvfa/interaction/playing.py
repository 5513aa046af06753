"""Acting without learning: scoring an agent, and collecting transitions."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, at_least, generator_words, read_seed
from fastvfa.data import Transitions
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.python_actors import python_chooser
from fastvfa.interaction.stage import EnvOrId, Stage
from fastvfa.interaction.vector_playing import VectorPlayer

if TYPE_CHECKING:
    from fastvfa.learners.agent import Agent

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
    agent: "Agent",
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
    if not _is_agent(agent):
        raise TypeError(f"agent must be an agent such as Sarsa, got {type(agent).__name__}")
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
    agent: "Agent", env_or_id: EnvOrId, episodes: int, seed: int | None, max_steps: int | None
) -> Evaluation:
    with Stage(env_or_id) as stage:
        longest = _time_limit(stage) if max_steps is None else at_least(max_steps, 1, "max_steps")
        budget = _core.Budget(episodes=episodes, episode_length=longest)
        played = _play(stage, agent, budget, seed, lambda player: player.score(episodes, longest))
    returns = played["returns"]
    mean, std = float(returns.mean()), float(returns.std())
    return Evaluation(mean, std, returns, played["lengths"], played["cut_short"])


def collect(
    env_or_id: EnvOrId,
    *,
    steps: int,
    policy: "Agent | Callable[[Any], int] | None" = None,
    seed: int | None = None,
) -> Transitions:
    """Record `steps` transitions. A last episode that is still open is marked truncated.

    `policy` is an agent, which acts ε-greedily and is left untouched; a function from an
    observation to an action; or None for random legal actions. A vector environment's rows come
    one sub-environment after another.
    """
    if not (policy is None or _is_agent(policy) or callable(policy)):
        raise TypeError(f"policy must be an agent, a function or None, got {type(policy).__name__}")
    with Stage(env_or_id) as stage:
        return record(stage, at_least(steps, 1, "steps"), policy, seed)


def record(stage: Stage, steps: int, policy: Any, seed: int | None) -> Transitions:
    space = flat_space(stage.observation_space)
    row_bytes = 32 * (math.prod(space.shape) + 2)
    _core.require_memory(steps * row_bytes, f"{steps} transitions", "collect fewer at a time")
    budget = _core.Budget(steps=steps)
    played = _play(stage, policy, budget, seed, lambda player: player.record(steps), space.shape)
    played["truncated"][-1] |= not played["terminated"][-1]
    masks = played["next_mask"]
    return Transitions(
        obs=played["obs"].reshape(steps, *space.shape).astype(space.dtype, copy=False),
        action=played["action"] + stage.action_start,
        reward=played["reward"],
        next_obs=played["next_obs"].reshape(steps, *space.shape).astype(space.dtype, copy=False),
        terminated=played["terminated"].view(bool),
        truncated=played["truncated"].view(bool),
        next_mask=masks.view(bool).reshape(steps, -1) if masks.size else None,
    )


def _is_agent(policy: object) -> bool:
    return isinstance(policy, _core.Learner) and hasattr(policy, "act")


def _time_limit(stage: Stage) -> int:
    inner = getattr(stage.env.unwrapped, "envs", []) if stage.is_vector else []
    return max(*map(_own_limit, [stage.env, *inner]), LONGEST_UNLIMITED_EPISODE)


def _own_limit(env: Any) -> int:
    limits = [getattr(env.spec or env.unwrapped, "max_episode_steps", None) or 0]
    while isinstance(env, gymnasium.Wrapper):  # a TimeLimit has no spec if its environment has none
        limits.append(vars(env).get("_max_episode_steps", 0))
        env = env.env
    return int(max(limits))


def _play(
    stage: Stage,
    policy: Any,
    budget: _core.Budget,
    seed: int | None,
    in_vector: Callable[[VectorPlayer], dict[str, Any]],
    record_shape: tuple[int, ...] | None = None,
) -> dict[str, Any]:
    agent, greedy = policy if _is_agent(policy) else None, record_shape is None
    if agent is not None:
        stage.check_fits(agent)
    seed = read_seed(seed)
    stage.take(seed)
    # On the environment's own random stream, the actions would follow its noise.
    own = np.random.SeedSequence(seed).spawn(1)[0]
    generator = generator_words(own)
    with python_chooser(policy, greedy, generator) as chooser:
        if stage.is_vector:
            return in_vector(VectorPlayer(stage, agent, chooser, greedy, seed, own))
        runner = stage.env if chooser else stage.runner
        return _core.play(runner, agent, chooser, seed, generator, budget, greedy, record_shape)
