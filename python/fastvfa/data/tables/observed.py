"""The observations of a log whose rows are in order, encoded a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, Integers
from fastvfa.data.cell_values import MISSING, CellError
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.tables.cells import Kind
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.rows import Rows
from fastvfa.data.tables.source import rows_at_once
from fastvfa.data.tables.tallies import CategoryTally, NumberTally, usual_elements


class Observed:
    """`final` flags the rows that terminate, whose next observations mean nothing."""

    def __init__(self, rows: Rows, columns: Columns, kinds: list[Kind], final: Flags) -> None:
        self._rows, self._columns, self._kinds = rows, columns, kinds
        elements = [self._elements(at) if x == "vector" else None for at, x in enumerate(kinds)]
        self.rows_at_once = rows_at_once(sum(len(own or [""]) for own in elements))
        self.encoding = self._find_encoding(elements, final)

    def read(self, places: Integers, is_last: Flags, obs: Floats, next_obs: Floats) -> None:
        """Write the observation and the next observation of the rows at these ascending places."""
        first, end = int(places[0]), int(places[-1]) + 2
        own, (values, _) = places - first, self._encoded("obs", first, end)
        # In its default mode, `take` would go through a buffer.
        values.take(own, axis=0, out=obs, mode="clip")
        if self._columns.next_obs:
            following, unknown = self._encoded("next", first, end)
            # Only a cell that follows a termination can be unknown, and it is never used.
            if unknown.any():
                following = np.where(unknown[:, self.encoding.sources], values, following)
            following.take(own, axis=0, out=next_obs, mode="clip")
        else:
            values.take(own + ~is_last, axis=0, out=next_obs, mode="clip")

    def pairs(self, places: Integers, is_last: Flags) -> Floats:
        """Return what `read` writes, as two matrices."""
        both = np.empty((2, len(places), len(self.encoding.names)))
        self.read(places, is_last, *both)
        return both

    def jumps(self, last: Flags) -> Integers:
        """Return the places inside an episode whose next_obs is not the obs of the next row."""
        found = []
        for first, end in self._chunks():
            is_last = last[first : end + 1]
            obs, following = self.pairs(np.arange(len(is_last)) + first, is_last)
            differs = (following[:-1] != obs[1:]).any(axis=1)
            found.append(first + np.flatnonzero(differs & ~is_last[:-1]))
        return np.concatenate(found)

    def _find_encoding(self, elements: list[list[str] | None], final: Flags) -> ObsEncoding:
        tallies = [
            CategoryTally() if kind == "category" else NumberTally(self._rows.count, own)
            for kind, own in zip(self._kinds, elements, strict=True)
        ]
        for first, end in self._chunks():
            for role in ("obs", "next") if self._columns.next_obs else ("obs",):
                going = np.flatnonzero(~final[first:end]) if role == "next" else None
                for at, cells in enumerate(self._cells(role, first, end)):
                    try:
                        tallies[at].add(cells if going is None else cells.take(going))
                    except CellError as error:
                        row = error.row if going is None else going[error.row]
                        raise self._located(error, f"{role}{at}", first + row) from None
        if all(isinstance(tally, NumberTally) and not tally.is_filled for tally in tallies):
            raise ValueError(f"every cell of the columns {self._columns.obs} is empty")
        named = zip(self._columns.obs, tallies, strict=True)
        layout = [{"name": name, **tally.layout()} for name, tally in named]
        scalar = self._columns.scalar and not elements[0]
        return ObsEncoding(layout, scalar=scalar)

    def _elements(self, at: int) -> list[str]:
        for role in self._columns.observed(at):
            filled = f"lower({role}::VARCHAR) NOT IN {MISSING}"
            query = f"SELECT rowid, {role} FROM {self._rows.table} WHERE {filled} LIMIT 1000"
            if found := self._rows.database.execute(query).fetchall():
                break
        try:
            return usual_elements([cell for _, cell in found])
        except CellError as error:
            raise self._located(error, role, found[0][0]) from None

    def _located(self, error: CellError, role: str, place: int) -> ValueError:
        row = self._rows.describe(place)
        return ValueError(f"{row}, column {self._columns.all()[role]!r}: {error}")

    def _encoded(self, role: str, first: int, end: int) -> tuple[Floats, Flags]:
        encoding = self.encoding
        if role == "next":
            encoding = encoding._renamed(self._columns.next_obs or ())
        return encoding._encode_columns(
            self._cells(role, first, end),
            lambda row: self._rows.describe(first + row),
        )

    def _chunks(self) -> Iterator[tuple[int, int]]:
        for first in range(0, self._rows.count, self.rows_at_once):
            yield first, first + self.rows_at_once

    def _cells(self, role: str, first: int, end: int) -> list[Any]:
        roles = [f"{role}{at}" for at in range(len(self._kinds))]
        names = [x for x, kind in zip(roles, self._kinds, strict=True) if kind == "category"]
        cells = dict(zip(names, self._rows.coded(names, first, end), strict=True))
        others = [x for x in roles if x not in cells]
        cells.update(zip(others, self._rows.between(others, first, end), strict=True))
        return [cells[x] for x in roles]
