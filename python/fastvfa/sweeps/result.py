"""What a sweep found."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats
from fastvfa.sweeps.job import CURVE_POINTS, Run, curve_steps

type Measure = Literal["return", "reward per step"]


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult:
    """The scores and learning curves of every run of a `sweep`.

    A point is one combination of the settings in the grid. In a continuing task, where no episode
    ends, `scores`, `final` and `curves` hold the reward per step in place of the mean return.

    Attributes
    ----------
    points : list of dict
        The settings of each point. The last setting in the grid changes fastest.
    scores : ndarray of shape (n_points, n_seeds)
        The mean return of the episodes during training. It is NaN if no episode ended, and −inf if
        the run diverged.
    final : ndarray of shape (n_points, n_seeds)
        The mean greedy return after training, or −inf if the run diverged.
    curves : ndarray of shape (n_points, n_seeds, 100)
        The mean return of the episodes that ended in each hundredth of the steps. Where none did,
        it repeats the previous value. It is NaN before the first, and for a run that diverged.
    curve_steps : ndarray of shape (100,)
        The step at which each hundredth ends.
    measure : {"return", "reward per step"}
        What the scores are. It is reward per step if no episode ended in any run, either during
        training or in the greedy episodes after it.

    Examples
    --------
    >>> import fastvfa as fv
    >>> grid = {"epsilon": [0.1, 1.0]}
    >>> result = fv.sweep(fv.Sarsa, "ChainWalk4-v0", grid=grid, seeds=3, steps=5_000, n_jobs=1)
    >>> result.best
    {'epsilon': 0.1}
    >>> [(row["epsilon"], row["diverged"]) for row in result.to_table()]
    [(0.1, 0), (1.0, 0)]
    """

    points: list[dict[str, Any]]
    scores: Floats
    final: Floats
    curves: Floats
    curve_steps: Floats
    measure: Measure = "return"

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """Which runs raised `DivergenceError`, as booleans of shape (n_points, n_seeds)."""
        return np.isneginf(self.scores)

    @property
    def best(self) -> dict[str, Any]:
        """The settings with the best mean score, among those that diverged on the fewest seeds.

        If the scores are returns and any run ended no episode during training, `final` decides.
        """
        ended = ~np.isnan(self.scores).any()
        means = (self.scores if ended else self.final).mean(axis=1)
        return dict(self.points[np.lexsort((-means, self.diverged.sum(axis=1)))[0]])

    def to_table(self) -> list[dict[str, Any]]:
        """Summarise each point over its seeds.

        Returns
        -------
        list of dict
            A row for each point, in a form that ``pandas.DataFrame`` takes. It has the point's
            settings; the counts ``seeds`` and ``diverged``; the means ``score`` and ``final``; and
            their Student's 95% intervals, as ``score_low``, ``score_high``, ``final_low`` and
            ``final_high``. With one seed the intervals are NaN. If the scores are not returns, the
            column ``measure`` says so.
        """
        columns: dict[str, list[Any]] = {"seeds": [self.scores.shape[1]] * len(self.points)}
        columns["diverged"] = self.diverged.sum(axis=1).tolist()
        for name, values in (("score", self.scores), ("final", self.final)):
            for suffix, column in zip(("", "_low", "_high"), mean_interval(values, 1), strict=True):
                columns[name + suffix] = column.tolist()
        if self.measure != "return":
            columns["measure"] = [self.measure] * len(self.points)
        return [
            point | {name: column[row] for name, column in columns.items()}
            for row, point in enumerate(self.points)
        ]

    def __repr__(self) -> str:
        points, seeds = self.scores.shape
        by = "" if self.measure == "return" else f" by {self.measure}"
        return f"<SweepResult: {points} settings × {seeds} seeds; best{by} {self.best}>"


class Results:
    """Gathers the runs of a sweep, and puts them all in one measure."""

    def __init__(self, points: list[dict[str, Any]], seeds: int) -> None:
        self._points = points
        self._scores = np.full((len(points), seeds, 3 + CURVE_POINTS), np.nan)
        self._per_step = np.zeros((len(points), seeds), bool)

    def put(self, point: int, seed: int, run: Run) -> None:
        self._scores[point, seed, : len(run.scores)] = run.scores
        self._per_step[point, seed] = run.is_per_step

    def finished(self, steps: int) -> SweepResult:
        per_step, table = self._per_step, self._scores
        scores, final, curves = table[..., 0], table[..., 1], table[..., 2:-1]
        endless = per_step & ~np.isnan(final)
        measure: Measure = "reward per step"
        if not (endless.any() and (endless | np.isneginf(scores)).all()):
            measure = "return"
            scores[per_step] = curves[per_step] = np.nan
            final[per_step] = table[per_step, -1]
        return SweepResult(self._points, scores, final, curves, curve_steps(steps), measure)


def mean_interval(values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean and the ends of Student's 95% interval, which are NaN for a single value."""
    from scipy.special import stdtrit  # slow to import, and most programs need no interval

    count = values.shape[axis]
    quantile = stdtrit(count - 1, 0.975)
    with np.errstate(invalid="ignore"):
        mean = values.mean(axis=axis)
        half = quantile * values.std(axis=axis) / np.sqrt(max(count - 1, 1))
    return mean, mean - half, mean + half
