"""The observations of a log whose rows are in order, encoded a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, Integers
from fastvfa.data.cell_values import MISSING, CellError
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.loading import Loaded
from fastvfa.data.tables.source import rows_at_once
from fastvfa.data.tables.tallies import CategoryTally, NumberTally, usual_elements


class Observed:
    """Reads the tables `ordered` and `marked`, in both of which a row's rowid is its place."""

    def __init__(self, database: Database, columns: Columns, loaded: Loaded) -> None:
        self._database, self._columns, self._loaded = database, columns, loaded
        (self._rows,) = database.execute("SELECT count(*) FROM ordered").fetchone()
        kinds = enumerate(loaded.kinds)
        elements = [self._elements(at) if kind == "vector" else None for at, kind in kinds]
        self.rows_at_once = rows_at_once(sum(len(own or [""]) for own in elements))
        self.encoding = self._find_encoding(elements)

    def read(self, places: Integers, is_last: Flags) -> tuple[Floats, Floats]:
        """Return the observation and the next observation of the rows at these ascending places."""
        first, end = int(places[0]), int(places[-1]) + 2
        obs, _ = self._encoded("obs", first, end)
        if not self._columns.next_obs:
            return obs[places - first], obs[places - first + ~is_last]
        following, unknown = self._encoded("next", first, end)
        # Only a cell that follows a termination can be unknown, and it is never used.
        following = np.where(unknown[:, self.encoding.sources], obs, following)
        return obs[places - first], following[places - first]

    def jumps(self) -> Integers:
        """Return the places inside an episode whose next_obs is not the obs of the next row."""
        found = []
        for first, end in self._chunks():
            is_last = self._fetch("last", "marked", first, end + 1)[0]
            obs, following = self.read(np.arange(len(is_last)) + first, is_last)
            differs = (following[:-1] != obs[1:]).any(axis=1)
            found.append(first + np.flatnonzero(differs & ~is_last[:-1]))
        return np.concatenate(found)

    def _find_encoding(self, elements: list[list[str] | None]) -> ObsEncoding:
        tallies = [
            CategoryTally() if kind == "category" else NumberTally(self._rows, own)
            for kind, own in zip(self._loaded.kinds, elements, strict=True)
        ]
        for first, end in self._chunks():
            going = np.flatnonzero(~self._fetch("final", "marked", first, end)[0])
            parts = [("obs", np.arange(min(end, self._rows) - first)), ("next", going)]
            for role, rows in parts[: 1 + bool(self._columns.next_obs)]:
                for at, cells in enumerate(self._cells(role, first, end)):
                    try:
                        tallies[at].add(cells[rows])
                    except CellError as error:
                        raise self._located(error, f"{role}{at}", first + rows[error.row]) from None
        if all(isinstance(tally, NumberTally) and not tally.is_filled for tally in tallies):
            raise ValueError(f"every cell of the columns {self._columns.obs} is empty")
        named = zip(self._columns.obs, tallies, strict=True)
        layout = [{"name": name, **tally.layout()} for name, tally in named]
        scalar = self._columns.scalar and not elements[0]
        return ObsEncoding(layout, scalar=scalar)

    def _elements(self, at: int) -> list[str]:
        for role in self._columns.observed(at):
            filled = f"lower({role}::VARCHAR) NOT IN {MISSING}"
            query = f"SELECT rowid, {role} FROM ordered WHERE {filled} LIMIT 1000"
            if found := self._database.execute(query).fetchall():
                break
        try:
            return usual_elements([cell for _, cell in found])
        except CellError as error:
            raise self._located(error, role, found[0][0]) from None

    def _located(self, error: CellError, role: str, place: int) -> ValueError:
        row = self._loaded.describe_cell(place, "ordered")
        return ValueError(f"{row}, column {self._columns.all()[role]!r}: {error}")

    def _encoded(self, role: str, first: int, end: int) -> tuple[Floats, Flags]:
        encoding = self.encoding
        if role == "next":
            encoding = encoding._renamed(self._columns.next_obs or ())
        return encoding._encode_columns(
            self._cells(role, first, end),
            lambda row: self._loaded.describe_cell(first + row, "ordered"),
        )

    def _chunks(self) -> Iterator[tuple[int, int]]:
        for first in range(0, self._rows, self.rows_at_once):
            yield first, first + self.rows_at_once

    def _cells(self, role: str, first: int, end: int) -> list[Any]:
        return self._fetch(f"COLUMNS('^{role}')", "ordered", first, end)

    def _fetch(self, selected: str, table: str, first: int, end: int) -> list[Any]:
        query = f"SELECT {selected} FROM {table} WHERE rowid >= {first} AND rowid < {end}"
        return list(self._database.execute(query).fetchnumpy().values())
