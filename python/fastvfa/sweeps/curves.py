"""The length of a run, and its learning curve."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fastvfa._arguments import Floats, Integers
from fastvfa.interaction.history import History

type Unit = Literal["steps", "episodes"]

CURVE_POINTS = 100


@dataclass(frozen=True)
class Budget:
    """How long a run trains, and the marks at which its curve has a value."""

    size: int
    unit: Unit
    marks: Floats

    @classmethod
    def divided(cls, size: int, unit: Unit, parts: int, is_scored: bool) -> Self:
        if unit == "steps" and not is_scored:  # Returns can be sorted into bins of any width.
            return cls(size, unit, np.linspace(0, size, parts + 1)[1:])
        period = -(-size // parts)
        return cls(size, unit, np.array([*range(period, size, period), size], float))


def curve(ends: Integers, returns: Floats, marks: Floats) -> Floats:
    """Return the mean return of the episodes that ended between each mark and the one before.

    A mark at which no episode ended repeats the previous value, or is NaN if there is none.
    """
    bins = np.searchsorted(marks, ends)
    counts = np.bincount(bins, minlength=len(marks))
    means = np.bincount(bins, returns, len(marks)) / np.where(counts, counts, np.nan)
    filled: Floats = means[np.maximum.accumulate(np.where(counts, np.arange(len(marks)), 0))]
    return filled


def rate_curve(history: History, edges: Floats) -> Floats:
    """Return the reward per step between each edge and the next, or NaN outside the history.

    A window of the history that straddles an edge is shared in proportion to its steps.
    """
    steps, totals = history._cumulative()
    widths = np.diff(np.clip(edges, steps[0], steps[-1]))
    rates: Floats = np.diff(np.interp(edges, steps, totals)) / np.where(widths, widths, np.nan)
    return rates
