"""Counting the distinct states of a log, to see whether a table suits it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers
from fastvfa.data import Transitions
from fastvfa.features.lookup import Lookup

# Rows are matched against the known states this many at a time, and the first block is the
# smallest. So continuous data is given up on after little work.
FIRST_BLOCK, LARGEST_BLOCK = 2**13, 2**18

# With fewer levels than this, a log can hardly show whether their order matters.
LEAST_LEVELS_TO_TEST = 20


@dataclass(frozen=True)
class Census:
    """The distinct states of a log, in sorted order. Each array has a row for each."""

    states: Floats
    visits: Integers  # the number of transitions that start there
    rewards: Floats  # the sum of their rewards
    onward: Floats  # the sum of their next states, with the state itself after a termination

    def are_whole(self) -> bool:
        return bool((self.states == np.floor(self.states)).all())

    def ordered_dimensions(self, categorical: NDArray[np.bool_]) -> list[int]:
        """Return the dimensions that appear to be quantities, and not ids or other names."""
        numbers = np.flatnonzero(~categorical).tolist()
        return [d for d in numbers if _looks_measured(self._column(d)) or self.is_smooth_along(d)]

    def is_smooth_along(self, dimension: int) -> bool:
        """Return whether neighbouring values have similar rewards, or lead to similar values."""
        column = self._column(dimension)
        levels, level_of = np.unique(column, return_inverse=True)
        visits = np.bincount(level_of, self.visits)

        def means(sums: Floats) -> Floats:
            return np.bincount(level_of, sums)[visits > 0] / visits[visits > 0]

        # An id that never changes is its own next state, which says nothing about its neighbours.
        moves = means(self.onward[:, dimension] - column * self.visits)
        moving = np.abs(moves) > 1e-9 * np.abs(levels).max()
        arrivals = (levels[visits > 0] + moves)[moving]
        return _is_smooth(means(self.rewards)) or _is_smooth(arrivals)

    def _column(self, dimension: int) -> Floats:
        return self.states.reshape(len(self.states), -1)[:, dimension]


def _looks_measured(column: Floats) -> bool:
    """Return whether the numbers alone suggest a quantity."""
    levels = np.unique(column)
    if (levels != np.floor(levels)).any():
        return True
    # With too few levels to test, round steps as in 0, 5000 and 15000 are the only other sign.
    is_few = 2 < len(levels) < LEAST_LEVELS_TO_TEST and np.abs(levels).max() < 2**53
    return bool(is_few and np.gcd.reduce(np.diff(levels).astype(np.int64)) > 1)


def _is_smooth(series: Floats) -> bool:
    """Test whether neighbours in a series are alike, by von Neumann's ratio.

    The ratio is Σ (xᵢ₊₁ − xᵢ)² / Σ (xᵢ − x̄)². In a random order it is about 2, with a standard
    deviation of 2/√n. A smooth series must be three of those below 2, and also below 1.5.
    """
    if len(series) < LEAST_LEVELS_TO_TEST or np.ptp(series) <= 1e-9 * np.abs(series).max():
        return False
    ratio = np.square(np.diff(series)).sum() / np.square(series - series.mean()).sum()
    return bool(ratio < min(2 - 6 / np.sqrt(len(series)), 1.5))


def take_census(chunks: Iterable[Transitions], most_states: int) -> Census | None:
    """Count the states of a log that comes in chunks, or return None if there are too many.

    A state counts if a transition starts there, or leads there without terminating.
    """
    census, table = None, None
    for obs, next_obs, reward in _blocks(chunks):
        both = np.concatenate([obs, next_obs])
        index = np.zeros(len(both), int) if table is None else table.indices(both)[:, 0]
        if len(new := both[index == (0 if census is None else len(census.states))]):
            census = _with_states(census, new)
            if len(census.states) > most_states:
                return None
            table = Lookup(census.states)
            index = table.indices(both)[:, 0]
        assert census is not None
        starts, size = index[: len(obs)], len(census.states)
        census.visits[:] += np.bincount(starts, minlength=size)
        census.rewards[:] += np.bincount(starts, reward, size)
        for dimension, column in enumerate(next_obs.reshape(len(obs), -1).T):
            census.onward[:, dimension] += np.bincount(starts, column, size)
    return census


def _blocks(chunks: Iterable[Transitions]) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield observations, next observations and rewards. A termination stays in its state."""
    size = FIRST_BLOCK
    for data in chunks:
        first = 0
        while first < len(data):
            rows = slice(first, first + size)
            obs, going = data.obs[rows], ~data.terminated[rows]
            next_obs = np.array(obs, np.float64)
            next_obs[going] = data.next_obs[rows][going]
            reward = data.reward[rows].reshape(len(obs), -1).sum(axis=1)
            yield obs.astype(np.float64, copy=False), next_obs, reward
            first, size = first + size, min(2 * size, LARGEST_BLOCK)


def _with_states(census: Census | None, new: Floats) -> Census:
    """Return a census that also has these states, which it has not yet counted."""
    known = new[:0] if census is None else census.states
    states, places = distinct_rows(np.concatenate([known, new]))
    size = len(states)
    grown = Census(states, np.zeros(size, np.int64), np.zeros(size), np.zeros((size, new[0].size)))
    for name in () if census is None else ("visits", "rewards", "onward"):
        getattr(grown, name)[places[: len(known)]] = getattr(census, name)
    return grown


def distinct_rows(states: Floats) -> tuple[Floats, NDArray[Any]]:
    """Do as `np.unique(states, axis=0, return_inverse=True)`, which is many times slower."""
    rows = states.reshape(len(states), -1)
    order = np.lexsort(rows.T[::-1])
    is_first = np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1)]
    places = np.empty(len(rows), int)
    places[order] = np.cumsum(is_first) - 1
    return states[order[is_first]], places
