"""Recording the transitions of a policy."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import at_least
from fastvfa.actions import ActionGrid, PassedActions
from fastvfa.data import Transitions
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.misfits import check_recorded
from fastvfa.interaction.rollouts import Policy, is_agent, is_function, play
from fastvfa.interaction.session import EnvOrId, EnvSession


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
    env_or_id : str, gymnasium.Env, gymnasium.vector.VectorEnv or callable
        An environment with any action space, its id, or a function that makes it.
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
        that is still open at the end is marked as truncated. The actions are the environment's own.
        Those of a Tuple or Dict space are flattened as observations are, and those that are not
        numbers are left out.

    Examples
    --------
    >>> import fastvfa as fv
    >>> data = fv.collect("MountainCar-v0", steps=3, policy=lambda obs: 2, seed=0)
    >>> data.action.tolist(), data.truncated.tolist()
    ([2, 2, 2], [False, False, True])
    """
    if not (policy is None or is_agent(policy) or is_function(policy)):
        raise TypeError(f"policy must be an agent, a function or None, got {type(policy).__name__}")
    with EnvSession(env_or_id) as session:
        return record(session, at_least(steps, 1, "steps"), policy, seed)


def record(session: EnvSession, steps: int, policy: Any, seed: int | None) -> Transitions:
    space = flat_space(session.observation_space)
    row_bytes = 32 * (math.prod(space.shape) + 2)
    _core.require_memory(steps * row_bytes, f"{steps} transitions", "collect fewer at a time")
    played = play(session, policy, _core.Budget(steps=steps), seed, record=True)
    order = np.argsort(played["env"], kind="stable") if session.size > 1 else slice(None)

    def column(name: str, *shape: int) -> NDArray[Any]:
        rows: NDArray[Any] = played[name].reshape(steps, *shape)[order]
        return rows

    terminated, is_last = column("terminated").view(bool), np.diff(column("env"), append=-1) != 0
    obs, next_obs = column("obs", *space.shape), column("next_obs", *space.shape)
    check_recorded(session.observation_space, obs)
    check_recorded(session.observation_space, next_obs, unread=terminated)
    masks = column("next_mask", -1).view(bool) if played["next_mask"].size else None
    entries = column("action", len(session.branches))
    match session.grid:
        case ActionGrid() as grid:
            action: Any = grid.actions_of(entries).reshape(steps, *grid.space.shape or (1,))
            masks = None if masks is None else grid.level_mask(masks)
        case PassedActions() as passed:
            action = passed.recorded(entries[:, 0])
        case _:
            action = entries[:, 0] + session.action_start
    return Transitions(
        obs=obs.astype(space.dtype, copy=False),
        action=action,
        reward=column("reward"),
        next_obs=next_obs.astype(space.dtype, copy=False),
        terminated=terminated,
        truncated=column("truncated").view(bool) | (is_last & ~terminated),
        next_mask=masks,
        obs_layout=session.layout,
    )
