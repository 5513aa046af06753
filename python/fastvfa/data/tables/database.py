"""A private DuckDB database that spills to a scratch folder and never uses the network."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from fastvfa import _core
from fastvfa._arguments import import_extra

Database: TypeAlias = Any


@contextmanager
def open_database() -> Iterator[Database]:
    duckdb = import_extra("duckdb", "tables")
    with tempfile.TemporaryDirectory(prefix="fastvfa-") as scratch:
        settings = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": scratch,
            "memory_limit": f"{int(_core.memory_limit() / 4e6)}MB",
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                yield database
            except duckdb.Error as error:
                raise ValueError(f"the table cannot be read: {summary(error)}") from error
            except RuntimeError as error:  # how DuckDB passes on Ctrl-C
                if isinstance(error.__cause__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise


def summary(error: Exception) -> str:
    """DuckDB's cause, without its advice about options that our callers do not have."""
    if "Invalid unicode" in str(error):
        return "it is not in UTF-8; set encoding to 'latin-1' or 'utf-16', or save it as UTF-8"
    return " ".join(str(error).split("Possible")[0].split("\nLINE")[0].split())[:400]


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
