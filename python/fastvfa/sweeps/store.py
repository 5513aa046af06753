"""Finished runs, kept in a folder so that a sweep that is killed can resume."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastvfa import __version__
from fastvfa._arguments import Floats, import_extra
from fastvfa._description import describe
from fastvfa.interaction.playing import collect
from fastvfa.interaction.stage import Stage
from fastvfa.sweeps.job import Job


class Store:
    """A run is filed under all that decides its result, so a changed sweep reuses only its own."""

    def __init__(
        self, database: sqlite3.Connection, job: Job, points: list[dict[str, Any]]
    ) -> None:
        self._database = database
        digest = import_extra("joblib", "sweep").hash
        with job.open_env() as env, Stage(env) as stage:
            # What its own attributes and code do not show may show in what it does.
            world = describe(stage.env), collect(stage.env, steps=500, seed=0)._columns()
        shared = digest((__version__, describe(job.agent_class), world, job.steps, job.episodes))
        self._keys = [digest((shared, describe(dict(sorted(point.items()))))) for point in points]

    def get(self, point: int, seed: int) -> Floats | None:
        query = "SELECT result FROM runs WHERE settings = ? AND seed = ?"
        row = self._database.execute(query, (self._keys[point], seed)).fetchone()
        return None if row is None else np.frombuffer(row[0], "<f8")

    def put(self, point: int, seed: int, result: Floats) -> None:
        row = self._keys[point], seed, result.astype("<f8").tobytes()
        self._database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", row)


@contextmanager
def open_store(
    folder: str | os.PathLike[str], job: Job, points: list[dict[str, Any]]
) -> Iterator[Store]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, "runs.sqlite")
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous "
                "= NORMAL;"
                "CREATE TABLE IF NOT EXISTS runs (settings, seed, result, PRIMARY KEY (settings, "
                "seed))"
            )
            yield Store(database, job, points)
    except sqlite3.Error as error:
        raise ValueError(f"cannot keep the sweep's runs in {path}: {error}") from error
