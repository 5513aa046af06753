"""What a sweep found."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers, one_of
from fastvfa.sweeps.curves import Unit
from fastvfa.sweeps.dispatch import KeptPlan, Plan
from fastvfa.sweeps.grid import LABELS, read_seeds
from fastvfa.sweeps.intervals import Difference, mean_interval
from fastvfa.sweeps.scoring import measure_of

RETURN, RATE, MIXED = "return", "reward per step", "return or reward per step"

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@dataclass(frozen=True, repr=False, eq=False)
class SweepResult:
    """The scores and learning curves of every run of a `sweep`.

    A point is one combination of an environment, a learner and the settings in the grid. A run that
    diverged has the worst possible `scores` and `final`: −inf, or +inf if lower is better, or NaN
    if `lower_is_better` is None.

    Attributes
    ----------
    points : list of dict
        The settings of each point, after its labels under ``"env"`` and ``"learner"`` if those were
        dicts. The last setting in the grid changes fastest.
    scores : ndarray of shape (n_points, n_seeds)
        The mean return of the episodes during training, which is NaN if none ended. With a `score`,
        it is the mean of the curve.
    final : ndarray of shape (n_points, n_seeds)
        The mean greedy return after training, or the last `score`.
    curves : ndarray of shape (n_points, n_seeds, n_marks)
        The mean return of the episodes that ended since the mark before. Where none did, it repeats
        the previous value. It is NaN before the first, and for a run that diverged. With a `score`,
        it is the score at each mark, and NaN from where the run diverged.
    curve_steps : ndarray of shape (n_marks,)
        The number of steps or of episodes at each mark.
    measure : str
        What the scores are: ``"return"``, ``"RMS error"``, the name of the `score`, or
        ``"reward per step"`` if no episode ended in any run, during training or after it. If the
        environments differ in that, it is ``"return or reward per step"``.
    unit : {"steps", "episodes"}
        What `curve_steps` counts.
    lower_is_better : bool or None
        Which way the scores are ranked. It is None if a `score` was given without saying.
    seeds : tuple of int
        The seed of each column.
    earlier_seeds : tuple of int
        The seeds of the sweeps that this one retests.
    measures : tuple of str
        The measure of each point if the environments differ in it, and otherwise empty.
    plan : object
        The learners, environments and settings, which only `retest` reads.

    Notes
    -----
    In a continuing task, `scores`, `final` and `curves` are all rewards per step. A result can be
    pickled, and keeps its learners and environments for `retest` if cloudpickle can hold them.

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
    measure: str = RETURN
    unit: Unit = "steps"
    lower_is_better: bool | None = False
    seeds: tuple[int, ...] = ()
    earlier_seeds: tuple[int, ...] = ()
    measures: tuple[str, ...] = ()
    plan: KeptPlan = field(default=KeptPlan(None))

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """Which runs diverged, as booleans of shape (n_points, n_seeds).

        Those raised `DivergenceError`, or got a `score` that is not finite.
        """
        is_reward = self.measure in (RETURN, RATE, MIXED)
        return np.isneginf(self.scores) if is_reward else ~np.isfinite(self.scores)

    @property
    def best(self) -> dict[str, Any]:
        """The point with the best mean score, among those that diverged on the fewest seeds.

        If the scores are returns and any run ended no episode during training, `final` decides.
        Scores in different environments cannot be ranked together, so `select` one first. If
        `lower_is_better` is None, this takes the highest score and warns that it may be wrong.
        """
        first, *others = self._rankings()
        if others:
            raise ValueError(
                "scores in different environments cannot be ranked together; choose one, as in "
                f"result.select(env={self.points[0]['env']!r}).best"
            )
        return dict(self.points[first[0]])

    def select(self, **values: Any) -> SweepResult:
        """Keep the points that have these labels or settings.

        Parameters
        ----------
        **values
            A value for each of some keys of `points`.

        Returns
        -------
        SweepResult
            The result of those points alone.

        Examples
        --------
        >>> import fastvfa as fv
        >>> envs = {"short": "ChainWalk4-v0", "long": "ChainWalk20-v0"}
        >>> result = fv.sweep(fv.Sarsa, envs, grid={"epsilon": [0.1, 1.0]}, seeds=3, steps=5_000)
        >>> result.select(env="short").best
        {'env': 'short', 'epsilon': 0.1}
        """
        rows = self._rows(values)
        measures = [self.measures[row] for row in rows] if self.measures else [self.measure]
        return replace(
            self,
            points=[self.points[row] for row in rows],
            scores=self.scores[rows],
            final=self.final[rows],
            curves=self.curves[rows],
            plan=self.plan.only(rows),
            **_in_measures(measures),
        )

    def compare(self, a: Any, b: Any, *, final: bool = False) -> Difference:
        """Estimate one point's mean score minus another's, from their differences on each seed.

        The interval does not allow for having chosen the points by their scores. To compare the
        `best` with another point, `retest` the two and compare them there.

        Parameters
        ----------
        a, b : dict, str or int
            Each is a dict with enough of a point's entries to tell it from the others, a label that
            only one point has, or a position in `points`.
        final : bool, default False
            Whether to compare `final` in place of `scores`.

        Returns
        -------
        Difference
            That of `a` minus `b`, with its paired Student's 95% interval. If lower is better, a
            negative difference favours `a`.

        Raises
        ------
        ValueError
            If there is only one seed, or if a run of either point has no finite score.

        Examples
        --------
        >>> import fastvfa as fv
        >>> learners = {"TD": fv.TD, "LSTD": fv.LSTD}
        >>> settings = {"alpha": 0.1, "gamma": 1}
        >>> result = fv.sweep(learners, "RandomWalk19-v0", settings=settings, seeds=9, episodes=20)
        >>> result.compare("LSTD", "TD", final=True).high < 0
        True
        """
        rows = [self._row(a), self._row(b)]
        values = (self.final if final else self.scores)[rows]
        if self.measures and len({self.measures[row] for row in rows}) > 1:
            raise ValueError("one of these points has returns, and the other rewards per step")
        if values.shape[1] < 2:
            raise ValueError("this sweep has one seed, and an interval needs at least two")
        for row, own in zip(rows, values, strict=True):
            if count := self.diverged[row].sum():
                raise ValueError(f"{self.points[row]} diverged on {count} of {len(own)} seeds")
            if np.isnan(own).any():
                raise ValueError(f"a run of {self.points[row]} ended no episode; use final=True")
        return Difference(*map(float, mean_interval(values[0] - values[1], 0)))

    def retest(self, *points: Any, seeds: int | Sequence[int] | None = None) -> SweepResult:
        """Run the best point, or some others, again on seeds that this sweep did not use.

        The best of many points owes part of its score to luck, which new seeds do not share.

        Parameters
        ----------
        *points : dict, str or int
            The points to run, each given as for `compare`. The default is the best one in each
            environment.
        seeds : int, sequence of int or None, default None
            The new seeds, or a count of those that follow the largest one used so far. None is as
            many as this sweep had.

        Returns
        -------
        SweepResult
            The result of the new runs alone.

        Examples
        --------
        >>> import fastvfa as fv
        >>> grid = {"epsilon": [0.1, 1.0]}
        >>> result = fv.sweep(fv.Sarsa, "ChainWalk4-v0", grid=grid, seeds=3, steps=5_000, n_jobs=1)
        >>> again = result.retest()
        >>> again.points, again.seeds
        ([{'epsilon': 0.1}], (3, 4, 5))
        """
        plan, used = self.plan.get(), (*self.earlier_seeds, *self.seeds)
        fresh = read_seeds(len(self.seeds) if seeds is None else seeds, max(used) + 1)
        if repeated := sorted({*fresh} & {*used}):
            raise ValueError(f"seeds has {repeated}, which were used already; expected new ones")
        rows = [*dict.fromkeys(map(self._row, points))] or [own[0] for own in self._rankings()]
        return replace(run_plan(plan.only(rows), fresh, self.lower_is_better), earlier_seeds=used)

    def to_table(self) -> list[dict[str, Any]]:
        """Summarise each point over its seeds.

        Returns
        -------
        list of dict
            A row for each point, in a form that ``pandas.DataFrame`` takes. It has the point's
            labels and settings, with None for one that its learner does not take; the counts
            ``seeds`` and ``diverged``; the means ``score`` and ``final``; and their Student's 95%
            intervals, as ``score_low``, ``score_high``, ``final_low`` and ``final_high``. With one
            seed the intervals are NaN. If the scores are not returns, the column ``measure`` says
            so.
        """
        columns: dict[str, list[Any]] = {"seeds": [self.scores.shape[1]] * len(self.points)}
        columns["diverged"] = self.diverged.sum(axis=1).tolist()
        for name, values in (("score", self.scores), ("final", self.final)):
            for suffix, column in zip(("", "_low", "_high"), mean_interval(values, 1), strict=True):
                columns[name + suffix] = column.tolist()
        if self.measure != RETURN:
            columns["measure"] = [*self.measures] or [self.measure] * len(self.points)
        blank = dict.fromkeys(name for point in self.points for name in point)
        return [
            blank | point | {name: column[row] for name, column in columns.items()}
            for row, point in enumerate(self.points)
        ]

    def __repr__(self) -> str:
        points, seeds = self.scores.shape
        first, *others = self._rankings(warn=False)
        word = "highest" if self.lower_is_better is None else "best"
        by = "" if self.measure == RETURN else f" by {self.measure}"
        found = (
            f"{len(others) + 1} environments" if others else f"{word}{by} {self.points[first[0]]}"
        )
        return f"<SweepResult: {points} settings × {seeds} seeds; {found}>"

    def _rankings(self, warn: bool = True) -> list[Integers]:
        """Return the rows of each environment, the best first."""
        rankings, diverged = [], self.diverged
        for rows in _by_env(self.points):
            ended = not np.isnan(self.scores[rows][~diverged[rows]]).any()
            values = np.where(diverged[rows], 0, (self.scores if ended else self.final)[rows])
            losses = (values / values.shape[1]).sum(axis=1) * (1 if self.lower_is_better else -1)
            rankings.append(rows[np.lexsort((losses, diverged[rows].sum(axis=1)))])
        if warn and self.lower_is_better is None and not self._is_negated_error(rankings):
            warnings.warn(
                f"the highest {self.measure} was taken as the best, which is wrong for an error; "
                "give sweep lower_is_better=True or False, or set it on this result with "
                "dataclasses.replace",
                skip_file_prefixes=(_PACKAGE,),
            )
        return rankings

    def _is_negated_error(self, rankings: list[Integers]) -> bool:
        """Tell whether the score is never positive, and training raised it where it is highest."""
        curves = self.curves[[rows[0] for rows in rankings]]
        rises = (curves[..., -1] - curves[..., 0]).mean(axis=1) > 0
        return bool(rises.all() and not (self.curves > 0).any())

    def _rows(self, values: Mapping[str, Any]) -> list[int]:
        names = dict.fromkeys(name for point in self.points for name in point)
        for name in values:
            one_of(name, names, "a key of a point")
        rows = [
            row
            for row, point in enumerate(self.points)
            if all(name in point and _same(point[name], value) for name, value in values.items())
        ]
        if not rows:
            raise ValueError(f"no point has {dict(values)}")
        return rows

    def _row(self, given: Any) -> int:
        if isinstance(given, Mapping):
            rows = self._rows(given)
        elif isinstance(given, int | np.integer) and 0 <= given < len(self.points):
            return int(given)
        else:
            labels = ([point[name] for name in LABELS if name in point] for point in self.points)
            rows = [row for row, own in enumerate(labels) if any(_same(x, given) for x in own)]
        if len(rows) != 1:
            raise ValueError(
                f"{given!r} stands for {len(rows)} points; expected a dict such as "
                f"{self.points[rows[0] if rows else 0]}, a label of one point, or its position"
            )
        return rows[0]


def run_plan(
    plan: Plan,
    seeds: list[int],
    lower_is_better: bool | None,
    out: str | os.PathLike[str] | None = None,
) -> SweepResult:
    table, job = plan.run(seeds, out), plan.points[0].job
    points = [dict(point.shown) for point in plan.points]
    scores, final, curves = table[..., 0], table[..., 1], table[..., 2:-1]
    diverged = np.isneginf(scores)
    if job.score is not None:
        worst = np.nan if lower_is_better is None else np.inf if lower_is_better else -np.inf
        scores[diverged] = final[diverged] = worst
        measures = np.full(len(points), measure_of(job.score), object)
    else:
        # Only a run that ended no episode in training fills the last column, as `Run` explains.
        per_step, measures = ~np.isnan(table[..., -1]), np.full(len(points), RETURN, object)
        endless = per_step & ~np.isnan(final)
        for rows in _by_env(points):
            if endless[rows].any() and (endless | diverged)[rows].all():
                measures[rows], per_step[rows] = RATE, False
        scores[per_step] = curves[per_step] = np.nan
        final[per_step] = table[per_step, -1]
    return SweepResult(
        points,
        scores,
        final,
        curves,
        job.budget.marks.copy(),
        unit=job.budget.unit,
        lower_is_better=lower_is_better,
        seeds=tuple(seeds),
        plan=KeptPlan(plan),
        **_in_measures(measures.tolist()),
    )


def _in_measures(measures: list[str]) -> dict[str, Any]:
    if len({*measures}) == 1:
        return {"measure": measures[0], "measures": ()}
    return {"measure": MIXED, "measures": tuple(measures)}


def _by_env(points: list[dict[str, Any]]) -> list[Integers]:
    rows: dict[Any, list[int]] = {}
    for row, point in enumerate(points):
        rows.setdefault(point.get("env"), []).append(row)
    return [np.array(own) for own in rows.values()]


def _same(first: Any, second: Any) -> bool:
    """Compare settings. A computed float, as from `linspace`, equals the one that is typed."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-12)
    return first is second or np.array_equal(np.array(first, object), np.array(second, object))
