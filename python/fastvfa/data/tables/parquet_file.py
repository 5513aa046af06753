"""A Parquet file.

Arrow reads it, since DuckDB changes the names that differ only in letter case and, before version
2.0, drops the nanoseconds of times that have a zone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastvfa._arguments import Integers
from fastvfa.data.tables.arrow import Array, Schema, Table, import_arrow, take
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.source import File, rows_at_once
from fastvfa.data.tables.typed import TypedSource

PARQUET_ENDINGS = (".parquet", ".pq")
INTERVAL_MILLISECONDS = (30 * 86_400_000, 86_400_000, 1)  # in a month, a day and a millisecond


class ParquetFile(TypedSource, File):
    """It is open only while it is read, as a glob may match more files than can be open at once."""

    def __init__(self, path: str, partitions: dict[str, Any]) -> None:
        self._path = path
        with self._open() as file:
            self._stored = file.schema_arrow
            self._intervals = {c.path for c in file.schema if c.converted_type == "INTERVAL"}
        super().__init__(path, self._stored.names, partitions)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """The file, with Arrow's errors given its name."""
        pa = import_arrow()
        try:
            # Arrow would take a bare path such as s3://… for an address.
            with pa.OSFile(self._path) as stored:
                yield import_arrow("parquet").ParquetFile(stored, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self._path} cannot be read: {error}") from error

    def _read(self, positions: list[int], rows: Integers | None = None) -> Iterator[list[Array]]:
        names, first = [self._header[at - 1] for at in positions], 0
        for table in self._tables(None if len(names) == len(self._header) else names):
            if rows is not None:
                end = first + len(table)
                table, first = take(table, rows[(first <= rows) & (rows < end)] - first), end
            # A name such as a.b also brings the field b of a column a.
            yield table.columns if table.column_names == names else table.select(names).columns

    def _own_schema(self) -> Schema:
        pa = import_arrow()
        return self._with_durations(pa.Table.from_batches([], self._stored)).schema

    def _own_tables(self, database: Database) -> Iterator[Table]:
        return self._tables(None)

    def _tables(self, names: list[str] | None) -> Iterator[Table]:
        """The columns of those names, or all, in one or more parts."""
        with self._open() as file:
            if not file.metadata.num_rows:
                yield self._with_durations(file.read(names))
                return
            for batch in file.iter_batches(rows_at_once(len(names or self._header)), columns=names):
                yield self._with_durations(import_arrow().Table.from_batches([batch]))

    def _with_durations(self, table: Table) -> Table:
        """Arrow leaves Parquet's intervals as bytes: their months, days and milliseconds."""
        pa = import_arrow()
        for at, name in enumerate(table.column_names):
            if name in self._intervals:
                counts = [
                    cell and int(np.frombuffer(cell, "<u4") @ INTERVAL_MILLISECONDS)
                    for cell in table.column(at).to_pylist()
                ]
                table = table.set_column(at, name, pa.array(counts, pa.duration("ms")))
        return table
