"""An agent's actions: plain numbers, or the members of a space with several dimensions."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import instance_of, read_only
from fastvfa.actions import ActionGrid
from fastvfa.actions.grid import FEW_COMBINATIONS
from fastvfa.actions.levels import Levels
from fastvfa.data.actions import holds_numbers
from fastvfa.data.transitions import Transitions, with_numbered_actions
from fastvfa.features import ActionInput, Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners.interacting import Interacting
from fastvfa.saving import Setting

# The most combinations for a method that needs a value for each.
MOST_LISTED = 4_096

type ActionSpace = Space[Any] | None


class Acting(Interacting):
    """The part of an agent that knows its actions."""

    _uses_actions = True
    _must_list_actions: ClassVar[bool] = False
    _grid: ActionGrid | None
    n_actions = Setting[int]()
    action_start = Setting[int | None]()
    levels = Setting[Levels]()

    @property
    def action_space(self) -> Space[Any]:
        """The Gymnasium space of its actions, which is a `Discrete` if it was given `n_actions`."""
        if self._grid:
            return copy.deepcopy(self._grid.space)
        return Discrete(self.n_actions, start=self.action_start or 0)

    @property
    def listed_actions(self) -> NDArray[Any] | None:
        """The action that each of the `q_values` is for, or None if there are too many to list."""
        if not self._grid:
            return read_only(np.array(self._actions))
        return read_only(self._grid.listed.copy()) if self._grid.is_listed else None

    @property
    def action_levels(self) -> list[NDArray[Any]]:
        """The values that each dimension of an action can take.

        If there are too many combinations to list, `q_values` has a value for each of these, one
        dimension after another. An action's value is then the mean of its dimensions'.
        """
        return copy.deepcopy(self._grid.levels) if self._grid else [np.array(self._actions)]

    def _keep_spaces(
        self, features: Features, n_actions: int | None, space: ActionSpace, levels: Levels
    ) -> None:
        self._keep_features(features)
        self._keep_actions(n_actions, space, levels, isinstance(features, ActionInput))

    def _keep_actions(
        self, n_actions: int | None, space: ActionSpace, levels: Levels, must_list: bool = False
    ) -> None:
        if isinstance(n_actions, Space) and space is None:
            n_actions, space = None, n_actions
        if space is None and n_actions is None:
            raise TypeError(f"{type(self).__name__} needs n_actions or action_space")
        self._grid, first = None, None
        if space is not None and not isinstance(space, Discrete):
            instance_of(space, Space, "action_space", "a Gymnasium space")
            self._grid = self._grid_for(space, levels, must_list)
            count = sum(self._grid.branches)
        elif levels is not None:
            raise ValueError("levels applies only to a Box of actions, and these are discrete")
        elif space is not None:
            count, first, space = int(space.n), int(space.start), None
        else:
            count = _core.read_integer(n_actions, "n_actions")
        if n_actions is not None and _core.read_integer(n_actions, "n_actions") != count:
            raise ValueError("n_actions and action_space both give the actions; give only one")
        self._is_branched = bool(self._grid and not self._grid.is_listed)
        self._keep(
            n_actions=count, action_start=first, action_space=self._grid and self._grid.space
        )
        self._keep(levels=None if levels is None else np.array(levels, int).tolist())

    @classmethod
    def _grid_for(cls, space: Space[Any], levels: Levels, must_list: bool = False) -> ActionGrid:
        must_list |= cls._must_list_actions
        most = MOST_LISTED if must_list else FEW_COMBINATIONS
        grid = ActionGrid(copy.deepcopy(space), levels, most)
        if must_list and not grid.is_listed:
            subject = cls.__name__ if cls._must_list_actions else "an ActionInput"
            raise ValueError(
                f"{subject} needs a value for each combination of the actions' levels, and {space} "
                f"has more than {MOST_LISTED:,}; use fewer levels, or an agent such as Sarsa or DQN"
            )
        return grid

    @classmethod
    def _actions_for(cls, session: EnvSession, settings: dict[str, Any]) -> dict[str, Any]:
        if isinstance(session.action_space, Discrete):
            return {"n_actions": session.n_actions, "action_start": session.action_start}
        session.act_through(cls._grid_for(session.action_space, settings.get("levels")))
        return {"n_actions": None, "action_space": session.action_space}

    def _on_actions(self, make: Callable[[Any, int], _core.Rule]) -> _core.Rule:
        if not (self._grid and self._is_branched):
            return make(self.features, self.n_actions)
        inner = make(_core.branch_features(self.features, self._grid.branches), 1)
        return _core.branched(self.features, self._grid.branches, inner)

    def _set_up_actions(self, start: int | None) -> None:
        if self._grid and start is not None:
            raise ValueError("action_start applies only to n_actions; the space has its own start")
        if self._grid:
            self._set_action_grid(self._grid)
        if start is None:
            start = self.action_start
        if start is not None:
            self._start_actions_at(_core.read_integer(start, "action_start"))

    def _learn_rows(self, data: Transitions, from_scratch: bool) -> None:
        super()._learn_rows(self._with_own_actions(data), from_scratch)

    def _with_own_actions(self, data: Transitions) -> Transitions:
        instance_of(data, Transitions, "data", "a Transitions")
        if self._grid or data.action is None:
            return data
        if not holds_numbers(data.action):
            raise ValueError(
                f"data has continuous or vector actions of shape {data.action.shape[1:]}; make the "
                "agent with the environment's action_space= in place of n_actions"
            )
        return with_numbered_actions(data, "an agent needs")

    def _start_actions_at(self, start: int) -> None:
        self._set_action_start(start)
        self._keep(action_start=start)

    @property
    def _actions(self) -> range:
        if self._grid:
            raise ValueError(
                f"this needs an agent with numbered actions, but this acts in {self._grid.space}"
            )
        return range(self.action_start or 0, (self.action_start or 0) + self.n_actions)
