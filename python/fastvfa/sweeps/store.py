"""Finished runs, kept in a folder so that a sweep that is killed can resume."""

import functools
import inspect
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastvfa import __version__
from fastvfa._arguments import Floats, import_extra
from fastvfa.interaction.playing import collect
from fastvfa.sweeps.run import Job


class Store:
    """A run is filed under all that decides its result, so a changed sweep reuses only its own."""

    def __init__(
        self, database: sqlite3.Connection, job: Job, points: list[dict[str, Any]]
    ) -> None:
        self._database = database
        digest = import_extra("joblib", "sweep").hash
        with job.open_env() as env:
            # Code that a function calls, or an id names, shows in what the environment does.
            behaviour = collect(env, steps=500, seed=0)._columns()
        shared = (
            __version__,
            _describe(job.agent_class),
            _describe(job.env),
            behaviour,
            job.steps,
            job.episodes,
        )
        self._keys = [
            digest((digest(shared), {n: digest(x) for n, x in point.items()})) for point in points
        ]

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


def _describe(thing: Any) -> Any:
    """A function or class by its name, its text and the plain values that it captures."""
    if isinstance(thing, functools.partial):
        return _describe(thing.func), [*map(_describe, thing.args)], _describe(thing.keywords)
    if isinstance(thing, dict):
        return {str(name): _describe(value) for name, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [*map(_describe, thing)]
    if isinstance(thing, str | int | float | np.number | np.ndarray):
        return thing
    text, captured = "", {}
    with suppress(OSError, TypeError):
        text = inspect.getsource(thing)
    if inspect.isfunction(thing):
        found = inspect.getclosurevars(thing)
        captured = {**found.globals, **found.nonlocals, "": thing.__defaults__}
        captured = {
            n: x
            for n, x in captured.items()
            if isinstance(x, str | int | float | tuple | dict | np.ndarray)
        }
    return getattr(thing, "__qualname__", type(thing).__qualname__), text, _describe(captured)
