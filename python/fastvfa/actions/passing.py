"""Actions of any space, which a Python function chooses and the core only passes along."""

import copy
import itertools
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from fastvfa._arguments import Integers, floats
from fastvfa.actions.levels import LARGEST_BOUND
from fastvfa.envs.spaces import part_keys

# The core's entries are 32-bit numbers.
MOST_TICKETS = 2**31 - 1


class PassedActions:
    """Gives the core a numbered ticket in place of each action. It has `ActionGrid`'s methods."""

    def __init__(self, space: spaces.Space[Any], keep: bool) -> None:
        """With `keep`, the actions stay here after they are taken, to be recorded."""
        self.space, self.branches, self.idle_entries = space, [MOST_TICKETS], [0]
        self._tickets = itertools.count()
        self._waiting: dict[int, Any] = {}
        self._taken: dict[int, Any] | None = {} if keep else None

    def entries_of(self, action: Any, name: str) -> list[int]:
        ticket = 1 + next(self._tickets) % (MOST_TICKETS - 1)
        self._waiting[ticket] = self._checked(action, name)
        return [ticket]

    def _checked(self, action: Any, name: str) -> Any:
        if not isinstance(self.space, spaces.Box):
            return copy.deepcopy(action)
        # Environments clip an action that is out of bounds, so that is allowed.
        given = floats(action, name)
        if given.size != self.space.low.size or not np.isfinite(given).all():
            raise ValueError(f"{name} is {reprlib.repr(action)}; expected one of {self.space}")
        return given.astype(self.space.dtype).reshape(self.space.shape)

    def listed_action(self, ticket: int) -> Any:
        # Ticket 0 is for a copy of the environment that is resetting, and so ignores its action.
        action = self._waiting.pop(ticket) if ticket else _seeded(self.space, 0).sample()
        if self._taken is not None:
            self._taken[ticket] = copy.copy(action)
        return action

    def actions_of(self, tickets: Integers) -> Any:
        actions = [*map(self.listed_action, tickets.ravel().tolist())]
        batch: Any = create_empty_array(self.space, len(actions))
        return concatenate(self.space, actions, batch)

    def entry_mask(self, mask: Any, name: str) -> None:
        """Drop the mask, since tickets have none."""

    def recorded(self, tickets: Integers) -> NDArray[Any] | None:
        """Return the actions with a row for each, or None if they are not arrays of numbers."""
        actions = [(self._taken or {})[ticket] for ticket in tickets.tolist()]
        if isinstance(self.space, spaces.Box):
            return np.array(actions).reshape(len(actions), *self.space.shape or (1,))
        if not self.space.is_np_flattenable or not _is_numeric(self.space):
            return None
        return np.array([_numbers_in(self.space, action) for action in actions])


def random_policy(space: spaces.Space[Any], generator: list[int]) -> Callable[[Any], Any]:
    """Return a function that draws as `space.sample` does, without using the space's generator."""
    rng = np.random.default_rng(generator)
    is_real = isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"
    if not (is_real and isinstance(space, spaces.Box) and _has_bounds(space)):
        own = _seeded(space, int(rng.integers(2**32)))
        return lambda obs: own.sample()

    # `Box.sample` takes longer than many environments' steps, so this draws a block at a time.
    def draws() -> Iterator[NDArray[Any]]:
        while True:
            yield from rng.uniform(space.low, space.high, (256, *space.shape))

    actions = draws()
    return lambda obs: next(actions)


def _has_bounds(box: spaces.Box) -> bool:
    return bool(np.abs(np.array([box.low, box.high], float)).max() < LARGEST_BOUND)


def _seeded(space: spaces.Space[Any], seed: int) -> spaces.Space[Any]:
    own = copy.deepcopy(space)
    own.seed(seed)
    return own


def _is_numeric(space: Any) -> bool:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return all(_is_numeric(space.spaces[key]) for key in part_keys(space))
    return space.shape is not None and space.dtype is not None and space.dtype.kind in "biuf"


def _numbers_in(space: Any, action: Any) -> NDArray[Any]:
    """Flatten a Tuple or Dict action in the order that observations are: by sorted keys."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return np.concatenate(
            [_numbers_in(space.spaces[key], action[key]) for key in part_keys(space)]
        )
    return np.ravel(action)
