"""`from_table` on a million rows, beside DuckDB reading the same columns into NumPy."""

import functools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import fastvfa as fv
from case import case
from memory import Peak, forget_peak, in_new_process, megabytes
from timing import Work

FOLDER, ROWS = tempfile.TemporaryDirectory(), 1_000_000
STREAM = {"obs": ["a", "b"], "ends": "truncated"}
LOG = {"obs": [*"abcd"], "action": "move", "episode": "run", "time": "t", "terminated": "done"}


def log(rows=ROWS):
    import pandas as pd

    rng, (run, t) = np.random.default_rng(0), divmod(np.arange(rows), 200)
    numbers = {name: rng.random(rows).round(6) for name in (*"abcd", "reward")}
    moves, done = rng.integers(3, size=rows), (t == 199).astype(int)
    return pd.DataFrame({"run": run, "t": t, **numbers, "move": moves, "done": done})


def with_text():
    frame = log()
    return frame.assign(
        run="user" + frame["run"].astype(str),
        t=np.datetime64("2024-01-01T00") + frame["t"].to_numpy(),
        c=np.take(["basic", "pro", "team"], (3 * frame["c"]).astype(int), mode="clip"),
        d="store " + (40 * frame["d"]).astype(int).astype(str),
        move=np.take(["call", "mail", "wait"], frame["move"]),
    )


FILES = {
    "stream.csv": lambda: log()[["a", "b", "reward"]],
    "log.csv": log,
    "text.csv": with_text,
    "shuffled.csv": lambda: log().sample(frac=1, random_state=0),
    "log.parquet": log,
}


@functools.cache
def saved(file):
    import duckdb

    path = str(Path(FOLDER.name, file))
    duckdb.from_df(FILES[file]()).query("frame", f"COPY frame TO '{path}'")
    return path


def from_table(source, roles):
    """On one thread, like the baseline."""
    import duckdb

    def connect(config, connect=duckdb.connect):
        return connect(config=config | {"threads": 1})

    with mock.patch("duckdb.connect", connect):
        return fv.Transitions.from_table(source, **roles)


@case(
    "`from_table`, a CSV of 1 M rows of 3 numbers", "DuckDB", 0.5, file="stream.csv", roles=STREAM
)
@case("`from_table`, a CSV of 1 M rows in episodes, 9 columns", "DuckDB", 0.5, file="log.csv")
@case("`from_table`, that log with text and timestamps", "DuckDB", file="text.csv")
@case("`from_table`, that log shuffled", "DuckDB, unsorted", file="shuffled.csv")
@case("`from_table`, that log in Parquet", "DuckDB", file="log.parquet")
@case("`from_table`, that log in pandas", "DuckDB", file=None)
def reading(file, roles=LOG):
    import duckdb

    source, database = saved(file) if file else log(), duckdb.connect(config={"threads": 1})
    query = f"FROM '{source}'" if file else "FROM frame"
    if not file:
        database.register("frame", source)
    return (
        Work(ROWS, lambda: from_table(source, roles)),
        Work(ROWS, lambda: database.execute(query).fetchnumpy()),
    )


def peak_of(path, roles):
    from_table(log(400), LOG)  # The libraries' own memory does not grow with the table.
    before = forget_peak()
    data = from_table(path, roles)
    arrays = [column for column in vars(data).values() if isinstance(column, np.ndarray)]
    return Peak(megabytes("VmHWM") - before, sum(array.nbytes for array in arrays) / 1e6)


@case("`from_table`'s memory, 3 numbers", "its arrays", 3, file="stream.csv", roles=STREAM)
@case("`from_table`'s memory, 9 columns", "its arrays", 3, file="log.csv", roles=LOG)
def reading_memory(file, roles):
    return (in_new_process(peak_of, saved(file), roles),)
