"""What a sweep found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, import_extra


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult:
    """Arrays have a row for each of `points` and a column for each seed.

    `scores` is the mean return during training, and `final` the greedy return after it. Both are
    −inf where the run diverged, and a score is NaN if no episode ended. `curves` has a third axis,
    for the mean return up to each of `curve_steps`.
    """

    points: list[dict[str, Any]]
    scores: Floats
    final: Floats
    curves: Floats
    curve_steps: Floats

    @property
    def diverged(self) -> NDArray[np.bool_]:
        return np.isneginf(self.scores)

    @property
    def best(self) -> dict[str, Any]:
        """The point with the best mean score. One that diverged on any seed comes last."""
        ended = ~np.isnan(self.scores).any()
        means = (self.scores if ended else self.final).mean(axis=1)
        return dict(self.points[np.lexsort((-means, self.diverged.sum(axis=1)))[0]])

    def to_table(self) -> list[dict[str, Any]]:
        """A row for each point, with 95% intervals over the seeds. `pandas.DataFrame` takes it."""
        columns = {"seeds": [self.scores.shape[1]] * len(self.points)}
        columns["diverged"] = self.diverged.sum(axis=1).tolist()
        for name, values in (("score", self.scores), ("final", self.final)):
            for suffix, column in zip(("", "_low", "_high"), mean_interval(values, 1), strict=True):
                columns[name + suffix] = column.tolist()
        return [
            point | {name: column[row] for name, column in columns.items()}
            for row, point in enumerate(self.points)
        ]

    def __repr__(self) -> str:
        points, seeds = self.scores.shape
        return f"<SweepResult: {points} settings × {seeds} seeds; best {self.best}>"


def mean_interval(values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """The mean, and Student's 95% interval for it, which is NaN for a single value."""
    count = values.shape[axis]
    quantile = import_extra("scipy.special", "sweep").stdtrit(count - 1, 0.975)
    with np.errstate(invalid="ignore"):
        mean = values.mean(axis=axis)
        half = quantile * values.std(axis=axis) / np.sqrt(max(count - 1, 1))
    return mean, mean - half, mean + half
