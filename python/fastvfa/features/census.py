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

# An episode that takes up more than this share of a log is long enough to count as several.
LONG_EPISODE = 1 / 40

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Census:
    """The distinct states of a log, in sorted order. Each array has a row for each."""

    states: Floats
    visits: Integers  # the number of transitions that start there
    rewards: Floats  # the sum of their rewards
    onward: Floats  # the sum of their next states, with the state itself after a termination
    first: Integers  # the numbers of the episode and the transition of the first visit, or NEVER
    last: Integers  # the same of the last visit, or −1

    def share_in_one_episode(self, dimensions: list[int]) -> float:
        """Return the share of transitions whose values in these dimensions no other episode has."""
        _, group = distinct_rows(self.states.reshape(len(self.states), -1)[:, dimensions])
        first, last = np.full_like(self.first, NEVER), np.full_like(self.last, -1)
        np.minimum.at(first, group, self.first)
        np.maximum.at(last, group, self.last)
        (episodes, transitions), total = (last - first)[group].T, self.visits.sum()
        return float(
            self.visits[(episodes == 0) & (transitions < LONG_EPISODE * total)].sum() / total
        )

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
    for obs, next_obs, reward, when in _blocks(chunks):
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
        for at, numbers in enumerate(when):
            np.minimum.at(census.first[:, at], starts, numbers)
            np.maximum.at(census.last[:, at], starts, numbers)
    return census


def _blocks(chunks: Iterable[Transitions]) -> Iterator[tuple[Floats, Floats, Floats, Integers]]:
    """Yield observations, next observations, rewards, and the episodes' and transitions' numbers.

    A termination stays in its state.
    """
    size, n_ended, n_read = FIRST_BLOCK, 0, 0
    for data in chunks:
        first = 0
        while first < len(data):
            rows = slice(first, first + size)
            obs, going = data.obs[rows], ~data.terminated[rows]
            next_obs = np.array(obs, np.float64)
            next_obs[going] = data.next_obs[rows][going]
            reward = data.reward[rows].reshape(len(obs), -1).sum(axis=1)
            ends = ~going | data.truncated[rows]
            # A transition that does not follow on from the one before starts an episode too.
            ends[:-1] |= (next_obs[:-1] != obs[1:]).any(axis=tuple(range(1, obs.ndim)))
            when = np.array([n_ended + ends.cumsum() - ends, n_read + np.arange(len(obs))])
            yield obs.astype(np.float64, copy=False), next_obs, reward, when
            n_ended, n_read = n_ended + int(ends.sum()), n_read + len(obs)
            first, size = first + size, min(2 * size, LARGEST_BLOCK)


def _with_states(census: Census | None, new: Floats) -> Census:
    """Return a census that also has these states, which it has not yet counted."""
    known = new[:0] if census is None else census.states
    states, places = distinct_rows(np.concatenate([known, new]))
    size = len(states)
    grown = Census(
        states,
        visits=np.zeros(size, np.int64),
        rewards=np.zeros(size),
        onward=np.zeros((size, new[0].size)),
        first=np.full((size, 2), NEVER),
        last=np.full((size, 2), -1),
    )
    for name in () if census is None else ("visits", "rewards", "onward", "first", "last"):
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
