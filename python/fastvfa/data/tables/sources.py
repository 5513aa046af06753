"""Files and data frames, each as a relation with the user's own columns."""

import csv
import glob
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from fastvfa.data.tables.database import Database, literal

SEPARATORS = ",;\t|"
LINES_BEFORE_HEADER = 100


@dataclass(frozen=True)
class Source:
    label: str  # for messages
    query: str
    names: list[str]  # of its columns, which the query gives by position: #1, #2, …
    types: list[str]
    separator: str | None = None  # of a CSV file, whose query has one spare column

    def position(self, name: str) -> int:
        """An exact match, or else one that differs only in letter case or outer spaces."""
        matches = [at for at, own in enumerate(self.names, 1) if own == name]
        matches = matches or [
            at for at, own in enumerate(self.names, 1) if _plain(own) == _plain(name)
        ]
        if len(matches) != 1:
            how_many = "more than one column" if matches else "no column"
            raise ValueError(f"{self.label} has {how_many} {name!r}; its columns are {self.names}")
        return matches[0]


def open_sources(
    database: Database, source: Any, wanted: Collection[str], encoding: str
) -> Iterator[Source]:
    if isinstance(source, str | os.PathLike):
        for path in _paths(os.fspath(source)):
            # DuckDB would read a file's own name as a pattern again.
            exact = literal(glob.escape(os.path.abspath(path)))
            if path.lower().endswith((".parquet", ".pq")):
                yield _typed(database, path, f"read_parquet({exact})")
            else:
                yield _csv(database, path, exact, wanted, encoding)
    elif hasattr(source, "__arrow_c_stream__") or hasattr(source, "columns"):
        database.register("frame", _with_known_types(source))
        yield _typed(database, "the table", "frame")
    else:
        raise TypeError(
            "source must be a path, a glob, or a pandas, Polars or Arrow table, got "
            f"{type(source).__name__}"
        )


def check_not_a_source(out: str | None, source: str) -> None:
    if out and os.path.exists(out) and any(os.path.samefile(out, p) for p in _paths(source)):
        raise ValueError(f"{out} is the table being read; write the result elsewhere")


def natural_order(text: str) -> list[tuple[str, int]]:
    """Puts part-9 before part-10."""
    return [(words, int(digits or -1)) for words, digits in re.findall(r"(\D*)(\d*)", text)]


def _paths(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    found = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    paths = sorted(filter(os.path.isfile, found), key=natural_order)
    if not paths:
        raise FileNotFoundError(f"no file matches {pattern}")
    return paths


def _with_known_types(frame: Any) -> Any:
    """DuckDB refuses a whole pandas frame for one column, even unused, of a type that it lacks."""
    if not hasattr(frame, "isetitem"):
        return frame
    frame = frame.copy(deep=False)
    for at, (_, column) in enumerate([*frame.items()]):
        kind = str(getattr(column.dtype, "categories", column).dtype)
        if kind.startswith("period"):
            frame.isetitem(at, column.astype(kind).dt.to_timestamp())
        elif kind.startswith("Sparse"):
            frame.isetitem(at, column.sparse.to_dense())
        elif kind.startswith(("interval", "complex")):
            frame.isetitem(at, column.astype("string"))
    return frame


def _typed(database: Database, label: str, query: str) -> Source:
    relation = database.sql(f"FROM {query}")
    return Source(label, query, relation.columns, [str(kind) for kind in relation.types])


def _csv(
    database: Database, path: str, exact: str, wanted: Collection[str], encoding: str
) -> Source:
    """The header is the line with the most of the wanted names, which also gives the separator."""
    common = f"{exact}, auto_detect = false, header = false, encoding = {literal(encoding)}"
    # No separator and no quote, so that each row is one line, even an empty one.
    as_lines = (
        "columns = {'line': 'VARCHAR'}, delim = chr(1), quote = '', escape = '', strict_mode = "
        "false"
    )
    lines = database.execute(
        f"FROM read_csv({common}, {as_lines}) LIMIT {LINES_BEFORE_HEADER}"
    ).fetchall()
    plain = set(map(_plain, wanted))
    candidates = [
        (
            skip,
            separator,
            next(csv.reader([line or ""], delimiter=separator, skipinitialspace=True), []),
        )
        for skip, (line,) in enumerate(lines, 1)
        for separator in SEPARATORS
    ]
    if not any(names for *_, names in candidates):
        raise ValueError(f"{path} is empty")
    skip, separator, names = max(
        candidates, key=lambda c: (len(plain & set(map(_plain, c[2]))), len(c[2]))
    )
    columns = ", ".join(f"'c{at}': 'VARCHAR'" for at in range(len(names) + 1))
    query = (
        f"read_csv({common}, columns = {{{columns}}}, skip = {skip}, delim = {literal(separator)}, "
        "quote = '\"', escape = '\"', null_padding = true, parallel = false, strict_mode = false, "
        "nullstr = chr(1))"
    )
    return Source(
        path, query, [name.strip() for name in names], ["VARCHAR"] * (len(names) + 1), separator
    )


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()
