"""Gymnasium's environments, in the form that the core's loop steps.

`cpp/bindings/python_envs.cpp` is the other side of these classes.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa.actions import ActionGrid, PassedActions
from fastvfa.envs.layouts import Layout
from fastvfa.envs.spaces import flat_rows
from fastvfa.interaction.misfits import explain_unreadable

#: How the core's actions map to the environment's, unless those are plain numbers.
type Grid = ActionGrid | PassedActions | None

#: An observation and a mask for each environment. Where no environment has one, the masks are None.
type States = tuple[Any, Any]

#: The observations, rewards, terminated and truncated flags, and masks that follow a step.
type Outcomes = tuple[Any, Any, Any, Any, Any]


class GymnasiumEnv:
    """One environment. The core calls `env.step` itself, and reads the masks from its results."""

    def __init__(
        self, env: Any, actions: range, grid: Grid, seed: int | None, layout: Layout
    ) -> None:
        self.env, self.first_action, self.n_actions = env, actions.start, len(actions)
        self.grid, self.idle_entries = grid, grid.idle_entries if grid else [0]
        self.action_masks = _find_action_masks(env)
        self.layout, self._seed = layout, seed

    def explain(self, obs: Any, problem: str) -> str:
        """Return the message for an observation that the core could not read."""
        return explain_unreadable(self.env.observation_space, obs, problem)

    def reset(self) -> Any:
        """Start an episode. Only the first one is seeded."""
        seed, self._seed = self._seed, None
        return self.env.reset() if seed is None else self.env.reset(seed=seed)


class GymnasiumVector(GymnasiumEnv):
    """A vector environment, in any of Gymnasium's three autoreset modes.

    `reset` and `step` return the outcomes of the step, and the states of any episodes that began
    after it. In the next-step mode those states come as the outcomes of the following step.
    """

    def __init__(
        self, env: Any, actions: range, grid: Grid, seed: int | None, layout: Layout
    ) -> None:
        super().__init__(env, actions, grid, seed, layout)
        self.size: int = env.num_envs
        self.last_step: object = None  # The core keeps its place here between calls.
        self._space = env.single_observation_space
        self._has_parts = isinstance(self._space, spaces.Tuple | spaces.Dict)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode") or AutoresetMode.NEXT_STEP)
        self._mask_width = (
            sum(map(len, grid.levels)) if isinstance(grid, ActionGrid) else len(actions)
        )
        self._reads_masks = not isinstance(grid, PassedActions)
        self._batches: dict[bool, Any] = {}
        self._final_obs: dict[int, Any] = {}

    def reset(self) -> tuple[None, States]:
        """Start an episode in every environment."""
        obs, info = super().reset()
        return None, self._read(obs, info, is_first=True)

    def step(self, actions: Any) -> tuple[Outcomes, States | None]:
        """Take an action in every environment."""
        obs, reward, terminated, truncated, info = self.env.step(actions)
        rows, masks = self._read(obs, info, False, terminated)
        outcomes = rows, reward, terminated, truncated, masks
        if self._mode is AutoresetMode.NEXT_STEP:
            return outcomes, None
        self._final_obs = {}
        ended = _core.read_flags(terminated, "terminated") | _core.read_flags(
            truncated, "truncated"
        )
        if not ended.any():
            return outcomes, None
        if self._mode is AutoresetMode.DISABLED:
            # The reset may write over the arrays that the step returned.
            outcomes, self._batches[False] = copy.deepcopy((outcomes, obs))
            obs, info = self.env.reset(options={"reset_mask": ended})
            return outcomes, self._read(obs, info, is_first=True)
        self._batches[True] = obs
        last_rows, last_masks = self._final_states(rows, masks, ended, info)
        return (last_rows, reward, terminated, truncated, last_masks), (rows, masks)

    def observation(self, env: int, is_first: bool) -> Any:
        """Return one environment's latest observation, in the form that it gave it."""
        if not is_first and env in self._final_obs:
            return self._final_obs[env]
        batch = self._batches[is_first]
        if self._has_parts and not isinstance(batch, list):
            batch = self._batches[is_first] = [*iterate(batch_space(self._space, self.size), batch)]
        return batch[env]

    def _read(self, obs: Any, info: dict[str, Any], is_first: bool, over: Any = None) -> States:
        if not isinstance(info, dict):
            raise TypeError(
                f"info is a {type(info).__name__}; expected a dict, so leave out DictInfoToList"
            )
        self._batches[is_first] = obs
        masks = self._masks_in(info)
        if masks is None and isinstance(obs, dict):
            masks = obs.get("action_mask")
        if masks is None and self.action_masks and self._reads_masks:
            masks = self._ask_for_masks(self.action_masks, over)
        return flat_rows(self._space, obs) if self._has_parts else obs, masks

    def _ask_for_masks(self, method: Callable[[], Any], terminated: Any) -> Any:
        """An environment need not have a mask once it has terminated, so avoid asking for one."""
        is_reset = terminated is None or self._mode is AutoresetMode.SAME_STEP
        parts = getattr(self.env.unwrapped, "envs", None)
        if is_reset or not (parts and isinstance(method, partial) and np.any(terminated)):
            return method()
        return [
            np.ones(self._mask_width, bool) if is_over else part.get_wrapper_attr("action_masks")()
            for part, is_over in zip(parts, terminated, strict=True)
        ]

    def _masks_in(self, info: dict[str, Any]) -> NDArray[np.bool_] | None:
        if "action_mask" not in info or not self._reads_masks:
            return None
        given, masks = info["action_mask"], np.ones((self.size, self._mask_width), bool)
        # Gymnasium gathers lists into an array of objects, with None for those that gave none.
        present = info.get("_action_mask", slice(None))
        rows = given[present].tolist() if given.dtype == object else given[present]
        if given.dtype == object and self.grid:  # a tuple with an array for each dimension
            rows = [np.hstack(row) for row in rows]
        masks[present] = _core.read_flags(rows, "info['action_mask']")
        return masks

    def _final_states(
        self, rows: Any, masks: Any, ended: NDArray[np.bool_], info: dict[str, Any]
    ) -> States:
        """Replace the new episodes' states by the last ones of the episodes that ended."""
        if "final_obs" not in info:
            raise ValueError("the environments reset in the same step, but info has no final_obs")
        self._final_obs = {env: info["final_obs"][env] for env in np.flatnonzero(ended).tolist()}
        final = [*self._final_obs.values()]
        final_rows = _core.read_rows(final, "final_obs", self.layout)
        rows = np.array(rows, np.result_type(np.asarray(rows), final_rows))
        rows[ended] = final_rows.reshape(-1, *rows.shape[1:])

        in_info = self._masks_in(info.get("final_info", {}))
        final_masks = _core.action_masks_in(final) if in_info is None else in_info[ended]
        if (masks is None and final_masks is None) or not self._reads_masks:
            return rows, None
        merged = np.ones((self.size, self._mask_width), bool)
        merged[:] = True if masks is None else _core.read_flags(masks, "the action masks")
        merged[ended] = True if final_masks is None else final_masks
        return rows, merged


def _find_action_masks(env: Any) -> Callable[[], Any] | None:
    """Return the `action_masks` method that sb3-contrib's environments have, if there is one."""
    while not callable(method := getattr(env, "action_masks", None)):
        if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
            have_it = all(env.call("has_wrapper_attr", "action_masks"))
            return partial(env.call, "action_masks") if have_it else None
        # Below a wrapper that changes the actions, a mask would be for other actions.
        is_wrapper = isinstance(env, gymnasium.Wrapper | VectorWrapper)
        if not is_wrapper or env.action_space != env.env.action_space:
            return None
        env = env.env
    found: Callable[[], Any] = method
    return found
