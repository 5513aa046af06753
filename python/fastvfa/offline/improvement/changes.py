"""Describing how a policy differs from the logged practice."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers

# A quantity is described in about this many ranges, and so many categories are named.
N_RANGES = 12

# The report names this many actions, if their shares change by at least this much somewhere.
MOST_ACTIONS, LEAST_CHANGE = 4, 0.02

# A condition is not worth naming if the share ends as it does elsewhere, and began this near.
LIKE_PRACTICE = 0.1


@dataclass(frozen=True)
class Ranges:
    """One dimension of the observation, cut into ranges or categories."""

    name: str
    labels: list[str]  # of the category, or of the highest value in the range
    is_category: bool
    places: Integers  # which one each transition is in

    @classmethod
    def of(cls, name: str, values: Floats, categories: list[str] | None) -> Ranges:
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if categories is not None:
            commonest = np.sort(np.argsort(-counts, kind="stable")[:N_RANGES])
            labels = [categories[int(levels[at])] or "empty" for at in commonest]
            ranks = np.full(len(levels), len(commonest))
            ranks[commonest] = range(len(commonest))
            return cls(
                name, labels + ["a rarer one"] * (len(levels) > N_RANGES), True, ranks[places]
            )
        if len(levels) > N_RANGES:
            shares = np.arange(1, N_RANGES + 1) / N_RANGES
            levels = np.unique(np.quantile(values, shares, method="higher"))
        return cls(
            name,
            [f"{x:.15g}" if x % 1 == 0 else f"{x:.4g}" for x in levels],
            False,
            np.searchsorted(levels, values),
        )

    def means(self, per_action: Floats) -> Floats:
        sums = [np.bincount(self.places, column) for column in per_action.T]
        return np.asarray(np.column_stack(sums) / np.bincount(self.places)[:, None])

    def conditions(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Yield each condition in words, and which ranges meet it."""
        ranges = np.arange(len(self.labels))
        for at, label in enumerate(self.labels if len(self.labels) > 1 else []):
            if self.is_category:
                yield f"{self.name} is {label}", ranges == at
            elif self.name.endswith(" is empty"):
                yield self.name.replace(" is ", " is " if at else " is not "), ranges == at
            elif at < ranges[-1]:
                yield f"{self.name} is at most {label}", ranges <= at
                yield f"{self.name} is above {label}", ranges > at


@dataclass(frozen=True)
class Profile:
    """Each action's share, before and after, along the most useful dimension."""

    name: str
    labels: list[str]
    is_category: bool
    actions: list[str]
    logged: Floats  # ranges × actions
    improved: Floats


def describe_changes(
    dimensions: list[Ranges], actions: list[str], logged: Floats, improved: Floats
) -> Iterator[str]:
    """Yield a line for each action whose use changes most, with where it does so."""
    changes = improved - logged
    sizes = np.abs(changes).mean(axis=0)
    summaries = [(d, np.bincount(d.places), d.means(logged), d.means(improved)) for d in dimensions]
    for action in np.argsort(-sizes, kind="stable")[: min(MOST_ACTIONS, len(actions))]:
        before, after = logged[:, action].mean(), improved[:, action].mean()
        best, where = 0.0, ""
        for dimension, counts, logged_means, improved_means in summaries:
            for condition, meets in dimension.conditions():
                old, new = (
                    np.average(means[meets, action], weights=counts[meets])
                    for means in (logged_means, improved_means)
                )
                # This is the part of the change's sum of squares that the condition explains.
                share = counts[meets].sum() / counts.sum()
                explained = (new - old - (after - before)) ** 2 * share / (1 - share)
                is_larger = abs(new - old) > abs(after - before) + LEAST_CHANGE
                is_alike = abs(new - after) <= LEAST_CHANGE and abs(old - before) <= LIKE_PRACTICE
                if explained > best and is_larger and not is_alike:
                    best, where = explained, f"; where {condition}, from {old:.0%} to {new:.0%}"
        if where or abs(after - before) >= LEAST_CHANGE:
            yield f"  {actions[action]}: from {before:.0%} of the decisions to {after:.0%}{where}"
