"""Recording the transitions of a policy."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa.actions import ActionGrid, PassedActions
from fastvfa.data import Transitions
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.misfits import check_recorded
from fastvfa.interaction.rollouts import Policy, check_policy, play
from fastvfa.interaction.run import Limits, budget_for, read_limits
from fastvfa.interaction.session import EnvOrId, EnvSession

# Episodes may never end. With no limit on the steps, they must not fill the memory meanwhile.
MOST_BYTES = 2**31


def collect(
    env_or_id: EnvOrId,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    policy: Policy | None = None,
    seed: int | None = None,
) -> Transitions:
    """Record transitions from an environment, without learning.

    Parameters
    ----------
    env_or_id : str, gymnasium.Env, gymnasium.vector.VectorEnv or callable
        An environment with any action space, its id, or a function that makes it.
    steps : int or None, default None
        The number of transitions, over all copies of a vector environment.
    episodes : int or None, default None
        The number of episodes to end. Give this, `steps` or both; the first to be reached stops it.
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
    >>> int(fv.collect("RandomWalk19-v0", episodes=10, seed=0).terminated.sum())
    10
    """
    check_policy(policy)
    with EnvSession(env_or_id) as session:
        return record(session, read_limits(steps, episodes, least=1), policy, seed)


def record(session: EnvSession, limits: Limits, policy: Any, seed: int | None) -> Transitions:
    space, (most, episodes) = flat_space(session.observation_space), limits
    row_bytes = 32 * (math.prod(space.shape) + 2)
    if most is not None:
        _core.require_memory(most * row_bytes, f"{most} transitions", "collect fewer at a time")
    else:
        most = max(MOST_BYTES // row_bytes, 1)
    played = play(session, policy, budget_for((most, episodes)), seed, record=True)
    steps = len(played["reward"])
    ended = int((played["terminated"] | played["truncated"]).sum())
    if limits[0] is None and ended != episodes:
        raise ValueError(
            f"only {ended:,} of {episodes:,} episodes had ended after {steps:,} steps; give steps "
            "too, or an environment with a time limit"
        )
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
