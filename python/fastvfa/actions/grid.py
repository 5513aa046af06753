"""A finite grid of actions over a space with several or continuous dimensions."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Integers, floats
from fastvfa.actions.levels import Levels, levels_of

# Up to this many combinations are listed, so that each has a value of its own. That costs little,
# and can tell that two choices are good only together.
FEW_COMBINATIONS = 32


class ActionGrid:
    """Converts between an environment's actions and the core's entries.

    An entry is a column of the action values. If the grid is listed, it is one combination of the
    dimensions' levels, and an action has one entry. Otherwise it is one level of one dimension,
    and an action has an entry for each dimension. `cpp/bindings/actions.hpp` calls these methods.
    """

    def __init__(
        self, space: spaces.Space[Any], levels: Levels, most_listed: int = FEW_COMBINATIONS
    ) -> None:
        self.space, self.levels = space, levels_of(space, levels)
        self._shape = space.shape or ()
        self._counts = [len(values) for values in self.levels]
        self._starts = np.cumsum([0, *self._counts[:-1]])
        self._values: NDArray[Any] = np.concatenate(self.levels).astype(space.dtype)
        self.n_combinations = math.prod(self._counts)
        self.is_listed = self.n_combinations <= most_listed or len(self._counts) == 1
        #: The number of entries in each of the core's branches.
        self.branches = [self.n_combinations] if self.is_listed else self._counts
        if self.is_listed:
            # A mixed radix, in which the last dimension changes fastest.
            self._strides = self.n_combinations // np.cumprod(self._counts)
            numbers = np.arange(self.n_combinations)[:, None]
            self._combinations = self._starts + numbers // self._strides % self._counts
            self.listed: NDArray[Any] = self._values[self._combinations].reshape(-1, *self._shape)

    @property
    def idle_entries(self) -> list[int]:
        """The entries of some valid action."""
        return [0] if self.is_listed else self._starts.tolist()

    def listed_action(self, entry: int) -> NDArray[Any]:
        return self.listed[entry, ...].copy()

    def actions_of(self, entries: Integers) -> NDArray[Any]:
        """Return the actions for entries that have the branches along their last axis."""
        if self.is_listed:
            return self.listed[entries[..., 0]]
        return self._values[entries].reshape(entries.shape[:-1] + self._shape)

    def entries_of(self, action: Any, name: str) -> Integers:
        """Return one action's entries. In a Box, each number takes its nearest level."""
        given = floats(action, name)
        if given.size != len(self.levels):
            raise ValueError(f"{name} is {reprlib.repr(action)}; expected one of {self.space}")
        entries: Integers = self._entries(given.reshape(1, -1), name)[0]
        return entries

    def logged_entries(self, data: Any, name: str) -> Integers:
        """Return the entries of a log's `action` or `next_action`."""
        given = np.array(getattr(data, name), float)
        if math.prod(given.shape[1:]) != len(self.levels):
            raise ValueError(
                f"{name} has shape {given.shape}; expected one of {self.space} in each row"
            )
        rows = given.reshape(len(given), len(self.levels))
        if name == "next_action":  # after a termination, it may be any number
            rows[data.terminated] = self._values[self._starts]
        return self._entries(rows, name)

    def _entries(self, rows: NDArray[np.float64], name: str) -> Integers:
        if isinstance(self.space, spaces.Box):
            good = np.isfinite(rows)
            places = np.empty(rows.shape, np.int64)
            for at, values in enumerate(self.levels):
                middles = (values[:-1].astype(float) + values[1:]) / 2
                places[:, at] = np.searchsorted(middles, rows[:, at])
        else:
            offsets = rows - self._values[self._starts]
            good = (offsets >= 0) & (offsets < self._counts) & (offsets == np.floor(offsets))
            places = np.where(good, offsets, 0).astype(np.int64)
        if not good.all():
            row = int(np.argmin(good.all(axis=1)))
            where = f"row {row}: " * (len(rows) > 1)
            raise ValueError(f"{where}{name} is {rows[row].tolist()}; expected one of {self.space}")
        return places @ self._strides[:, None] if self.is_listed else self._starts + places

    def entry_mask(self, mask: Any, name: str) -> NDArray[np.bool_]:
        """Return which entries are legal, given which levels are in one state or in each of many.

        The levels' flags come end to end, as in sb3-contrib, or as a tuple with an array for each
        dimension, as Gymnasium's `MultiDiscrete.sample` takes them.
        """
        if isinstance(mask, tuple) and [np.shape(part) for part in mask] == [
            (count,) for count in self._counts
        ]:
            mask = np.concatenate(mask)
        flags = _core.read_flags(mask, name)
        if flags.shape[-1:] != self._values.shape:
            raise ValueError(
                f"{name} has shape {flags.shape}; expected a flag for each of the "
                f"{len(self._values)} levels of {self.space}, one dimension after another"
            )
        return flags[..., self._combinations].all(axis=-1) if self.is_listed else flags

    def level_mask(self, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Undo `entry_mask`."""
        if not self.is_listed or len(self.levels) == 1:
            return flags
        uses = np.zeros((self.n_combinations, len(self._values)), bool)
        np.put_along_axis(uses, self._combinations, True, axis=1)
        return flags @ uses


def same_actions(first: spaces.Space[Any], second: spaces.Space[Any]) -> bool:
    """Return whether an agent that was made for the first space can act in the second."""
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        own, theirs = (np.array([box.low, box.high], float) for box in (first, second))
        is_same_kind = np.can_cast(first.dtype, second.dtype, "same_kind")
        return (
            first.shape == second.shape
            and is_same_kind
            and np.allclose(own, theirs, rtol=1e-6, atol=0)
        )
    if isinstance(first, spaces.MultiDiscrete) and isinstance(second, spaces.MultiDiscrete):
        return np.array_equal([first.nvec, first.start], [second.nvec, second.start])
    return type(first) is type(second) and first.shape == second.shape
