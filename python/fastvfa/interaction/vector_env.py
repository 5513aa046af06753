"""A Gymnasium vector environment, with its three ways of resetting made one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, floats
from fastvfa.envs.spaces import flat_rows
from fastvfa.interaction.stage import Stage

Flags: TypeAlias = NDArray[np.bool_]


@dataclass(slots=True)
class Tick:
    """What one call gave. Each array has a row for every environment."""

    # These took a step, with this outcome.
    stepped: Flags
    reward: Floats
    terminated: Flags
    truncated: Flags
    next_obs: NDArray[Any]
    next_masks: Flags | None

    # These began an episode. Every environment that is in one is now here.
    began: Flags
    obs: NDArray[Any]
    masks: Flags | None

    @property
    def ended(self) -> Flags:
        return self.terminated | self.truncated

    @property
    def acting(self) -> Flags:
        """Those whose next action counts."""
        return self.began | (self.stepped & ~self.ended)


class Pool:
    def __init__(self, stage: Stage) -> None:
        self._env, self._space, self._n_actions = (
            stage.env,
            stage.observation_space,
            stage.n_actions,
        )
        self.size: int = stage.env.num_envs
        # Gymnasium 1.1 to 1.3 share the metadata between instances, so it comes second.
        mode = getattr(stage.env.unwrapped, "autoreset_mode", None)
        self._mode = AutoresetMode(
            mode or stage.env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        )
        self._resetting = np.zeros(self.size, bool)

    def reset(self, seed: int | None) -> Tick:
        self._given, info = self._env.reset() if seed is None else self._env.reset(seed=seed)
        obs, masks, none = self._rows(self._given), self._masks(info), np.zeros(self.size, bool)
        self._resetting = none
        return Tick(none, np.zeros(self.size), none, none, obs, masks, ~none, obs, masks)

    def step(self, actions: Integers) -> Tick:
        self._given, reward, terminated, truncated, info = self._env.step(actions.copy())
        obs, masks, stepped = self._rows(self._given), self._masks(info), ~self._resetting
        flags = _core.read_flags(terminated, "terminated"), _core.read_flags(truncated, "truncated")
        outcome = floats(reward, "reward"), flags[0] & stepped, flags[1] & stepped
        tick = Tick(stepped, *outcome, obs, masks, self._resetting, obs, masks)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = tick.ended
        elif tick.ended.any():
            tick.began = tick.ended
            if self._mode is AutoresetMode.SAME_STEP:
                self._find_last_states(tick, info)
            else:
                self._given, info = self._env.reset(options={"reset_mask": tick.ended})
                tick.obs = _merged(tick.began, self._rows(self._given), obs)
                tick.masks = self._merged_masks(tick.began, self._masks(info), masks)
        return tick

    def observations(self) -> Iterator[Any]:
        """One by one, as the environments gave them."""
        return iterate(batch_space(self._space, self.size), self._given)

    def _find_last_states(self, tick: Tick, info: dict[str, Any]) -> None:
        if "final_obs" not in info:
            raise ValueError("the environments reset in the same step, but info has no final_obs")
        last = _core.read_rows(
            [info["final_obs"][env] for env in np.flatnonzero(tick.began)], "final_obs"
        )
        tick.next_obs = tick.obs.astype(np.result_type(tick.obs, last))
        tick.next_obs[tick.began] = last.reshape(-1, *tick.obs.shape[1:])
        last_masks = self._masks(info.get("final_info", {}))
        tick.next_masks = self._merged_masks(tick.began, last_masks, tick.masks)

    def _rows(self, obs: Any) -> NDArray[Any]:
        """A copy, since the environments may write over theirs."""
        if isinstance(self._space, spaces.Tuple | spaces.Dict):
            return flat_rows(self._space, obs)
        rows = np.array(_core.read_real_array(obs, "the environments' observations"))
        if rows.shape[:1] != (self.size,):
            raise ValueError(
                f"the environments gave observations of shape {rows.shape}; expected {self.size} "
                "rows"
            )
        return rows

    def _masks(self, info: dict[str, Any]) -> Flags | None:
        if not isinstance(info, dict):
            raise TypeError(
                f"info is a {type(info).__name__}; expected a dict, so leave out DictInfoToList"
            )
        if "action_mask" not in info:
            return None
        given, masks = info["action_mask"], np.ones((self.size, self._n_actions), bool)
        # Gymnasium gathers lists into an array of objects, with None for those that gave none.
        present = info.get("_action_mask", slice(None))
        rows = given[present].tolist() if given.dtype == object else given[present]
        masks[present] = _core.read_flags(rows, "info['action_mask']")
        return masks

    def _merged_masks(self, chosen: Flags, new: Flags | None, old: Flags | None) -> Flags | None:
        if new is None and old is None:
            return None
        legal = np.ones((self.size, self._n_actions), bool)
        return _merged(chosen, legal if new is None else new, legal if old is None else old)


def _merged(chosen: Flags, new: NDArray[Any], old: NDArray[Any]) -> NDArray[Any]:
    return np.where(chosen, new.T, old.T).T
