"""Finished runs, kept in a folder so that a sweep that is killed or extended can reuse them.

No description of a sweep can cover every helper, file and library that its results depend on. But
runs are deterministic, so a point repeats one of its kept runs, and reuses the others only if that
comes out the same. A series is the runs of one point that were made under the same code.
"""

import inspect
import os
import sqlite3
import uuid
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastvfa._arguments import import_extra
from fastvfa.saving import Saveable
from fastvfa.sweeps.curves import CURVE_POINTS
from fastvfa.sweeps.grid import Point
from fastvfa.sweeps.job import Run
from fastvfa.sweeps.own_rules import RuleAgents


class Store:
    def __init__(self, database: sqlite3.Connection, points: list[Point]) -> None:
        self._database = database
        self._keys = [*map(_key, points)]
        self._counts = Counter(self._keys)
        self._series = [uuid.uuid4().hex for _ in points]

    def seed_to_repeat(self, point: int, seeds: Container[int]) -> int | None:
        """Choose a kept run to check the others by, or return None if the point has none.

        It is the run of the latest series with the highest score. That run is the likeliest to have
        reached the task's rewards, and so to reveal a change in them.
        """
        query = "SELECT seed, series, rowid FROM results WHERE point = ? ORDER BY score DESC, seed"
        kept = self._database.execute(query, (self._keys[point],))
        rows = [row for row in kept if row[0] in seeds]
        latest = max(rows, key=lambda row: row[2])[1] if rows else None
        return next((int(seed) for seed, series, _ in rows if series == latest), None)

    def runs_like(self, point: int, seed: int, repeated: Run) -> dict[int, Run]:
        """Return, by seed, the series that this run confirms. Later runs are added to it."""
        key = self._keys[point]
        query = (
            "SELECT series FROM results WHERE (point, seed, checksum) = (?, ?, ?) "
            "ORDER BY rowid DESC"
        )
        row, *others = self._database.execute(query, (key, seed, repeated.checksum)).fetchall() or [
            None
        ]
        # If points that no description tells apart, such as two lambdas, agree on this seed, there
        # is no knowing whose series is whose.
        if row is None or (others and self._counts[key] > 1):
            return {}
        self._series[point] = row[0]
        # An earlier release kept no score for a run that ended no episode, so that is run again.
        query = (
            "SELECT seed, scores, checksum FROM results "
            "WHERE point = ? AND series = ? AND score IS NOT NULL"
        )
        return {
            kept_seed: Run(np.frombuffer(scores, "<f8"), checksum)
            for kept_seed, scores, checksum in self._database.execute(query, (key, row[0]))
        }

    def put(self, point: int, seed: int, run: Run) -> None:
        place = self._keys[point], self._series[point], seed
        row = *place, float(run.scores[0]), run.scores.astype("<f8").tobytes(), run.checksum
        self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)", row)


def _key(point: Point) -> str:
    job = point.job
    parts: list[Any] = [job.learner, job.env, job.budget.size, job.final_episodes]
    # A default adds nothing, so that a plain sweep finds the runs of releases without these.
    extras = [job.budget.unit, len(job.budget.marks), job.score, job.policy, *job.labels.values()]
    if extras != ["steps", CURVE_POINTS, None, None]:
        parts += extras
    settings = sorted((name, _label(value)) for name, value in point.settings.items())
    return str(import_extra("joblib", "sweep").hash(([*map(_label, parts)], settings)))


def _label(value: Any) -> Any:
    """Describe a value in a way that is the same in every process. Code is described by name."""
    if isinstance(value, Saveable):
        return type(value).__name__, [*map(_label, value._settings.values())]
    if isinstance(value, list | tuple):
        return [*map(_label, value)]
    if value is None or isinstance(value, int | float | str | np.generic | np.ndarray):
        return repr(np.asarray(value).tolist())
    if isinstance(value, RuleAgents):
        return _label(value.rule)
    if isinstance(value, partial):
        return _label([value.func, value.args, sorted(value.keywords.items())])
    name = getattr(value, "__qualname__", type(value).__qualname__)
    return (name, parameters) if (parameters := _parameters(value)) else name


def _parameters(value: Any) -> list[Any]:
    """Describe the plain numbers and text that an object holds, or that a function has bound."""
    if inspect.isfunction(value):
        held = [*(value.__defaults__ or ()), *inspect.getclosurevars(value).nonlocals.values()]
    else:
        held = [] if isinstance(value, type) else [*getattr(value, "__dict__", {}).values()]
        held = [x for own in held for x in (own if isinstance(own, list | tuple) else [own])]
    return [_label(x) for x in held if isinstance(x, int | float | str | np.number)]


@contextmanager
def open_store(folder: str | os.PathLike[str], points: list[Point]) -> Iterator[Store]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, "runs.sqlite")
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous "
                "= NORMAL;"
                "CREATE TABLE IF NOT EXISTS results "
                "(point, series, seed, score, scores, checksum, PRIMARY KEY (point, series, seed))"
            )
            yield Store(database, points)
    except sqlite3.Error as error:
        raise ValueError(f"cannot keep the sweep's runs in {path}: {error}") from error
