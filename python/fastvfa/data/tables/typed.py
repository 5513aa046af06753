"""Sources whose columns have types, and reach DuckDB through Arrow."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from fastvfa._arguments import Integers
from fastvfa.data.tables.arrow import Array, import_arrow, register
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.parsing import Parser
from fastvfa.data.tables.source import Source, all_empty, trimmed


class TypedSource(Source):
    """Only the wanted columns are converted, so the types of the others do not matter."""

    @abstractmethod
    def _read(self, positions: list[int], rows: Integers | None = None) -> Iterator[list[Array]]:
        """The columns at `positions`, in one or more parts. `rows` count from 0, and ascend."""

    def _load(
        self, database: Database, positions: list[int], columns: Columns, parser: Parser
    ) -> None:
        # With only partitions wanted, some column is still needed to count the rows.
        positions, count = positions or [1], 0
        for part, arrays in enumerate(self._read(positions)):
            rows = import_arrow().array(np.arange(count, count := count + len(arrays[0])) + 1)
            wanted = {f"c{at}": x for at, x in zip(positions, arrays, strict=True)}
            is_dictionary = import_arrow().types.is_dictionary
            self.categorical |= {int(c[1:]) for c, x in wanted.items() if is_dictionary(x.type)}
            types = register(database, "part", {"row": rows} | wanted)
            texts = [cell for cell, kind in types.items() if kind == "VARCHAR"]
            into = "INSERT INTO raw" if part else "CREATE OR REPLACE TABLE raw AS"
            database.execute(f"{into} FROM {trimmed('part', texts)}")
        self._drop_empty_rows(database, positions)

    def _drop_empty_rows(self, database: Database, positions: list[int]) -> None:
        """Remove the rows of `raw` in which every cell of the source is empty.

        To save time, the other columns are read only in rows where the wanted ones are empty.
        """
        unfilled = " AND ".join(f"c{at} IS NULL" for at in positions)
        query = f"SELECT row FROM raw WHERE {unfilled} ORDER BY row"
        rows = database.execute(query).fetchnumpy()["row"]
        if not len(rows):
            return
        empty = []
        for arrays in self._read([*range(1, len(self._header) + 1)], rows - 1):
            cells = register(database, "part", {f"c{at}": x for at, x in enumerate(arrays)})
            query = f"SELECT {all_empty(cells)} AS empty FROM part"
            empty.append(database.execute(query).fetchnumpy()["empty"])
        database.register("empty", {"row": rows[np.concatenate(empty)]})
        database.execute(
            "CREATE OR REPLACE TABLE raw AS FROM raw ANTI JOIN empty USING (row) ORDER BY row"
        )
