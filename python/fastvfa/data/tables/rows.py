"""Reading the rows of a table in the database by their places, which are its rowids."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastvfa._arguments import Integers
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.tables.arrow import Array, import_arrow
from fastvfa.data.tables.database import Database, one_row


def fetch(database: Database, query: str) -> list[Any]:
    """The columns of a result as NumPy arrays, which are masked where a cell is empty."""
    return list(database.sql(query).fetchnumpy().values())


class Rows:
    """A table with a column for each role, whose `file` and `row` say where each row came from."""

    def __init__(self, database: Database, table: str, labels: list[str]) -> None:
        self.database, self.table, self.labels = database, table, labels
        (self.count,) = one_row(self.database, f"SELECT count(*) FROM {table}")

    def between(self, selected: list[str], first: int, end: int) -> list[Any]:
        return fetch(self.database, self._select(selected, first, end)) if selected else []

    def coded(self, selected: list[str], first: int, end: int) -> list[Array]:
        """Like `between`, but as Arrow dictionaries, so that no cell becomes a Python object."""
        if not selected:
            return []
        import_arrow("compute")
        table = self.database.sql(self._select(selected, first, end)).to_arrow_table()
        return [x.combine_chunks().dictionary_encode(null_encoding="encode") for x in table.columns]

    def _select(self, selected: list[str], first: int, end: int) -> str:
        within = f"rowid >= {first} AND rowid < {end}"
        return f"SELECT {', '.join(selected)} FROM {self.table} WHERE {within}"

    def places(self, condition: str) -> Integers:
        """The places of the rows that meet a condition."""
        (found,) = fetch(self.database, f"SELECT rowid FROM {self.table} WHERE {condition}")
        return np.asarray(found)

    def flags(self, condition: str) -> Flags:
        """For each row, whether it meets a condition."""
        flags = np.zeros(self.count, bool)
        flags[self.places(condition)] = True
        return flags

    def with_gaps(self, roles: Iterable[str]) -> list[str]:
        """Those of the columns that have an empty cell."""
        roles = list(roles)
        counts = ", ".join(["count(*)", *(f"count({role})" for role in roles)])
        _, *filled = one_row(self.database, f"SELECT {counts} FROM {self.table}")
        return [role for role, count in zip(roles, filled, strict=True) if count < self.count]

    def require_filled(self, needed: Mapping[str, Flags | None], names: dict[str, str]) -> None:
        """Refuse the first empty cell of the source in the rows that each column flags, or any."""
        faults = []
        for order, role in enumerate(self.with_gaps(needed)):
            query = f"SELECT rowid, file, row FROM {self.table} WHERE {role} IS NULL"
            empty = np.column_stack(fetch(self.database, query))
            if (rows := needed[role]) is not None:
                empty = empty[rows[empty[:, 0]]]
            for place, file, row in empty[np.lexsort((empty[:, 2], empty[:, 1]))[:1]].tolist():
                faults.append((file, row, order, place, role))
        if faults:
            *_, place, role = min(faults)
            raise ValueError(f"{self.describe(place)}, column {names[role]!r}: the cell is empty")

    def describe(self, place: int) -> str:
        file, row = one_row(
            self.database, f"SELECT file, row FROM {self.table} WHERE rowid = {place}"
        )
        return f"{self.labels[file]}, row {row}"
