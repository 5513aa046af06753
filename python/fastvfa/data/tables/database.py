"""A private DuckDB database that spills to a scratch folder and never uses the network."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastvfa import _core
from fastvfa._arguments import import_extra
from fastvfa.data.tables.interrupts import restoring_interrupts
from fastvfa.signals import cleanup_on_termination

type Database = Any

# SQL for each column runs faster than SQL for a list of them, but past this many is slow to plan.
FEW_COLUMNS = 8


@contextmanager
def open_database() -> Iterator[Database]:
    duckdb = import_extra("duckdb", "tables")
    with cleanup_on_termination(), tempfile.TemporaryDirectory(prefix="fastvfa-") as scratch:
        settings = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # That optimizer turns a long IN list into a join, which loses the order of the rows.
            "disabled_optimizers": "in_clause",
            "temp_directory": scratch,
            "memory_limit": f"{int(_core.memory_limit() / 4e6)}MB",
        }
        with duckdb.connect(config=settings) as database, restoring_interrupts(database.interrupt):
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                yield database
            except duckdb.Error as error:
                raise ValueError(f"the table cannot be read: {summary(error)}") from error


def summary(error: Exception) -> str:
    """DuckDB's cause, without its advice about options that our callers do not have."""
    if "Invalid unicode" in str(error):
        return (
            "it is not in UTF-8; set encoding to 'latin-1' or 'utf-16', or save it as UTF-8. A "
            "file is read as CSV unless its name has the ending of Parquet, JSON or Excel"
        )
    if found := re.search(r"Maximum line size of (\d+)", str(error)):
        return f"it has a row of over {int(found[1]):,} bytes, or a quote that is never closed"
    return " ".join(str(error).split("Possible")[0].split("\nLINE")[0].split())[:400]


def file_arguments(path: str) -> str:
    """The arguments with which one of DuckDB's readers reads just this file."""
    # DuckDB treats a name as a glob, so escape it.
    return f"{literal(glob.escape(os.path.abspath(path)))}, hive_partitioning = false"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def one_row(database: Database, query: str) -> Any:
    """The only row of a result, or None. Unlike `fetchone`, it leaves no query unfinished."""
    return next(iter(database.execute(query).fetchall()), None)


def types_of(database: Database, table: str) -> dict[str, str]:
    """The name of the type of each column."""
    relation = database.sql(f"FROM {table}")
    return dict(zip(relation.columns, map(str, relation.types), strict=True))


def is_integer(kind: str) -> bool:
    return re.fullmatch(r"U?(TINY|SMALL|BIG)INT|U?INTEGER", kind) is not None


def stacked(cells: dict[str, str], table: str, place: str = "row") -> str:
    """SQL for a table that has each of these cells in a row of its own: place, role and cell."""
    if len(cells) <= FEW_COLUMNS:
        each = (
            f"SELECT {place} AS place, '{role}' AS role, {cell} AS cell FROM {table}"
            for role, cell in cells.items()
        )
        return f"({' UNION ALL '.join(each)})"
    return (
        f"(SELECT {place} AS place, unnest({[*cells]}) AS role, "
        f"unnest([{', '.join(cells.values())}]) AS cell FROM {table})"
    )
