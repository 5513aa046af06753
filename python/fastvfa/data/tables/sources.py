"""What a user's path, glob or data frame stands for."""

import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from fastvfa.data.by_name import plain
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.csv_file import CsvFile
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.excel_file import EXCEL_ENDINGS, ExcelFile
from fastvfa.data.tables.frames import open_frame
from fastvfa.data.tables.json_file import JSON_ENDINGS, JsonFile
from fastvfa.data.tables.parquet_file import PARQUET_ENDINGS, ParquetFile
from fastvfa.data.tables.partitions import partition_columns
from fastvfa.data.tables.source import File, Source


def open_sources(
    database: Database, source: Any, columns: Columns, encoding: str
) -> Iterator[Source]:
    """Each file of a path or glob, or else the one data frame."""
    if isinstance(source, str | os.PathLike):
        return open_files(database, os.fspath(source), columns, encoding)
    return iter([open_frame(source, columns)])


def count_sources(source: Any) -> int:
    return len(matching_files(os.fspath(source))) if isinstance(source, str | os.PathLike) else 1


def open_files(database: Database, pattern: str, columns: Columns, encoding: str) -> Iterator[File]:
    """Each file of a path or glob. It is a CSV file, unless its ending says otherwise."""
    paths, wanted = matching_files(pattern), {*map(plain, columns.all().values())}
    for path, partitions in zip(paths, partition_columns(pattern, paths, columns), strict=True):
        if path.lower().endswith(PARQUET_ENDINGS):
            yield ParquetFile(path, partitions)
        elif path.lower().endswith(JSON_ENDINGS):
            yield JsonFile(database, path, partitions)
        elif path.lower().endswith(EXCEL_ENDINGS):
            yield ExcelFile(path, partitions, wanted)
        else:
            yield CsvFile(database, path, partitions, wanted, encoding)


def natural_order(text: str) -> list[tuple[str, int]]:
    """Return a sort key that puts part-9 before part-10."""
    return [(words, int(digits or -1)) for words, digits in re.findall(r"(\D*)(\d*)", text)]


def matching_files(pattern: str) -> list[str]:
    """The file of that name, or else the files that match it as a glob, in natural order."""
    pattern = os.path.expanduser(pattern)
    found = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    paths = sorted(filter(os.path.isfile, found), key=natural_order)
    if not paths:
        raise FileNotFoundError(f"no file matches {pattern}")
    return paths
