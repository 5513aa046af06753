"""Handing a sweep's runs to joblib."""

import itertools
import os
import pickle
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, import_extra
from fastvfa.progress import progress_bar
from fastvfa.signals import cleanup_on_termination
from fastvfa.sweeps.grid import Point
from fastvfa.sweeps.job import Job, Run, portable
from fastvfa.sweeps.workers import Shared

# Where a backend returns only whole lists, it gets this many runs for each worker at a time.
WAVE = 8


@dataclass(frozen=True)
class Plan:
    """A sweep that has been checked, and can be run with any seeds."""

    points: list[Point]
    is_native: bool  # whether its runs learn in C++, and so can share a process
    n_jobs: int
    progress: bool | None

    def only(self, rows: list[int]) -> Plan:
        return replace(self, points=[self.points[row] for row in rows])

    def run(self, seeds: list[int], out: str | os.PathLike[str] | None = None) -> Floats:
        """Return each `Run.scores`, by point and seed, padded with NaN to the longer form."""
        shape = len(self.points), len(seeds), 3 + len(self.points[0].job.budget.marks)
        _core.require_memory(8.0 * np.prod(shape, dtype=float), "the results", "run fewer")
        table, missing = np.full(shape, np.nan), np.ones(shape[:2], bool)
        columns = {seed: column for column, seed in enumerate(seeds)}
        shared = Shared(is_kept=out is not None)

        with cleanup_on_termination(), ExitStack() as stack:
            stack.callback(shared.brake.apply)
            store, repeats = None, {}
            if out is not None:
                from fastvfa.sweeps.store import open_store

                store = stack.enter_context(open_store(out, self.points))
                repeats = {point: store.seed_to_repeat(point, columns) for point in range(shape[0])}
                repeats = {point: seed for point, seed in repeats.items() if seed is not None}
            bar = stack.enter_context(progress_bar(missing.size, "run", self.progress))

            def note(point: int, seed: int, run: Run) -> None:
                if (column := columns.get(seed)) is not None and missing[point, column]:
                    table[point, column, : len(run.scores)] = run.scores
                    missing[point, column] = False
                    if bar is not None:
                        bar.update()

            # A point that has kept runs repeats one first, which decides what others it needs.
            while missing.any():
                lacking = ((p, seeds[column]) for column, p in np.argwhere(missing.T).tolist())
                due = [(p, seed) for p, seed in lacking if repeats.get(p, seed) == seed]
                with closing(self._finished(due, shared)) as finished:
                    for point, seed, run in finished:
                        note(point, seed, run)
                        if store and repeats.pop(point, None) is not None:
                            for kept in store.runs_like(point, seed, run).items():
                                note(point, *kept)
                        if store:
                            store.put(point, seed, run)
        return table

    def _finished(
        self, runs: list[tuple[int, int]], shared: Shared
    ) -> Generator[tuple[int, int, Run]]:
        joblib = import_extra("joblib", "sweep")
        options = {
            "n_jobs": self.n_jobs,
            "prefer": "threads" if self.is_native else "processes",
            # joblib reuses its processes while these two stay the same, so each sweep changes them.
            # An earlier sweep's processes would still run the old version of an edited module.
            "initializer": str,
            "initargs": (shared.token,),
        }
        given = [(point.job, portable(point.settings), shared) for point in self.points]
        delayed = joblib.delayed(_run)
        calls = (delayed(*given[point], point, seed) for point, seed in runs)
        try:
            parallel = joblib.Parallel(**options, return_as="generator_unordered")
        except ValueError:  # as Ray's backend does
            parallel = joblib.Parallel(**options)
            while wave := list(
                itertools.islice(calls, WAVE * joblib.effective_n_jobs(self.n_jobs))
            ):
                yield from parallel(wave)
        else:
            yield from parallel(calls)


def _run(
    job: Job, settings: dict[str, Any], shared: Shared, point: int, seed: int
) -> tuple[int, int, Run]:
    return point, seed, job.run(settings, seed, shared)


class KeptPlan:
    """A result's plan. It never keeps the result from being pickled, or from being unpickled.

    A plan holds the user's functions, which may be lambdas or may not exist where the pickle is
    opened. So it travels as bytes from cloudpickle, which are read only if the plan is needed.
    """

    def __init__(self, plan: Plan | bytes | None, rows: list[int] | None = None) -> None:
        self._plan, self._rows = plan, rows

    def only(self, rows: list[int]) -> KeptPlan:
        return KeptPlan(self._plan, [self._rows[row] for row in rows] if self._rows else rows)

    def get(self) -> Plan:
        if isinstance(self._plan, bytes):
            self._plan = pickle.loads(self._plan)
        if not isinstance(self._plan, Plan):
            raise ValueError(
                "this result does not hold its learner and environment, as happens if they could "
                "not be pickled with it; call sweep with the settings and a list of new seeds"
            )
        return self._plan.only(self._rows) if self._rows else self._plan

    def __reduce__(self) -> tuple[type[KeptPlan], tuple[Any, ...]]:
        if not isinstance(self._plan, Plan):
            return KeptPlan, (self._plan, self._rows)
        points = [replace(point, settings=portable(point.settings)) for point in self._plan.points]
        try:
            dumps = import_extra("cloudpickle", "sweep").dumps
            return KeptPlan, (dumps(replace(self._plan, points=points)), self._rows)
        except Exception:
            return KeptPlan, (None,)
