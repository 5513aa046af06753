"""Reading the transition table of one of Gymnasium's toy-text environments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.spaces import Discrete

from fastvfa._arguments import floats, instance_of, integers
from fastvfa.envs.gymnasium_ids import make_gymnasium

# These wrappers leave the dynamics alone. Any other could make them differ from the table.
NEUTRAL = wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics


def read_table(env_or_id: str | gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """Return the keyword arguments of a `ListedMDP` that behaves as this environment does."""
    env: Any = make_gymnasium(env_or_id) if isinstance(env_or_id, str) else env_or_id
    name = type(
        instance_of(env, gymnasium.Env, "env", "a gymnasium.Env or its id").unwrapped
    ).__name__
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        elif not isinstance(env, NEUTRAL):
            raise ValueError(
                f"env is wrapped in {type(env).__name__}, which its table does not show"
            )
        env = env.env
    spaces = env.observation_space, env.action_space
    if not all(isinstance(space, Discrete) and space.start == 0 for space in spaces) or not (
        hasattr(env, "P") and hasattr(env, "initial_state_distrib")
    ):
        raise ValueError(
            f"{name} has no transition table; expected P and initial_state_distrib, over "
            "Discrete spaces"
        )
    for base in type(env).__mro__:
        overridden = any(
            getattr(type(env), m) is not getattr(base, m, None) for m in ("step", "reset")
        )
        if base.__module__.startswith("gymnasium.envs.") and overridden:
            raise ValueError(f"{name} overrides step or reset, which its table does not show")
    if getattr(env, "fickle_passenger", False):
        raise ValueError("a fickle passenger's changes of mind are not in the environment's table")

    states, actions = (range(space.n) for space in spaces)
    try:
        rows = [
            (state, action, next_state, ends, chance, reward)
            for state in states
            for action in actions
            for chance, next_state, reward, ends in env.P[state][action]
        ]
    except (LookupError, ValueError, TypeError) as error:
        raise ValueError(
            f"P[state][action] of {name} must list (chance, next state, reward, terminated): "
            f"{error!r}"
        ) from error
    table = floats(rows, "P").reshape(-1, 6)
    masked = hasattr(env, "action_mask")
    return {
        "outcomes": integers(table[:, :4], "P"),
        "chances": table[:, 4].copy(),
        "payoffs": table[:, 5].copy(),
        "start": floats(env.initial_state_distrib, "initial_state_distrib"),
        "n_actions": len(actions),
        "masks": np.array([env.action_mask(state) for state in states], bool) if masked else None,
        "max_episode_steps": min(limits, default=None),
    }
