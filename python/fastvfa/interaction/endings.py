"""What an environment says about how its episodes end."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from fastvfa.envs.compiled import CompiledEnv
from fastvfa.envs.finite_mdp import FiniteMDP, ListedMDP
from fastvfa.envs.native import NativeEnv
from fastvfa.envs.vector import NativeVectorEnv
from fastvfa.interaction.session import EnvSession


def time_limit(session: EnvSession) -> int:
    """Return the step at which the environment truncates an episode, or 0 if it declares none."""
    return max(map(_own_limit, [session.env, *_copies(session)]))


def can_terminate(session: EnvSession) -> bool | None:
    """Tell whether the task has a terminal state, or return None if it does not say."""
    env = innermost(session)
    if isinstance(env, ListedMDP):
        return bool(env._settings["outcomes"][:, 3].any())
    if isinstance(env, FiniteMDP):
        return len(env._settings["terminal"]) > 0
    if isinstance(env, NativeEnv) and not isinstance(env, CompiledEnv):
        return True
    # A threshold is for the return of an episode, which must therefore end.
    if getattr(env.spec, "reward_threshold", None) is not None:
        return True
    return _lists_a_termination(getattr(env, "P", None)) or None


def innermost(session: EnvSession) -> Any:
    """Return the environment inside all wrappers, or the first copy of a vector environment."""
    return next(iter(_copies(session)), session.env).unwrapped


def _copies(session: EnvSession) -> list[Any]:
    vector = session.env.unwrapped
    if isinstance(vector, NativeVectorEnv):
        return vector._envs[:1]
    copies = getattr(vector, "envs", None) if session.is_vector else None
    return (
        [env for env in copies if isinstance(env, gymnasium.Env)]
        if isinstance(copies, Sequence)
        else []
    )


def _own_limit(env: Any) -> int:
    limits = [getattr(env.spec or env.unwrapped, "max_episode_steps", None) or 0]
    while isinstance(env, gymnasium.Wrapper):  # a TimeLimit has no spec if its environment has none
        limits.append(vars(env).get("_max_episode_steps", 0))
        env = env.env
    return int(max(limits))


def _lists_a_termination(table: object) -> bool:
    """Read a toy-text table of (chance, next state, reward, terminated) by state and action."""
    try:
        return isinstance(table, Mapping) and any(
            outcome[3]
            for state in table.values()
            for listed in state.values()
            for outcome in listed
        )
    except AttributeError, LookupError, TypeError, ValueError:  # `P` means something else there
        return False
