"""Reading all the files of a log into one table."""

import copy
from typing import Any

from fastvfa.data.cell_values import MISSING
from fastvfa.data.tables.cells import IF_NAMES, NUMBER_SHAPE, DecimalMarks, Kind, RawCells, stacked
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, literal
from fastvfa.data.tables.sources import open_sources

MOST_RARE_CATEGORIES = 100

# Quantities that are not plain numbers: money, percentages, decimals with a unit, dates and times.
AMOUNT = (
    r"[-+−(]?(\p{Sc}.*\d|\d.*[\p{Sc}%])\)?|[-+−]?\d+[.,]\d+\s*[\pL°][^\d]{0,6}"
    r"|(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|-?\d+:\d\d:\d\d).*"
)


class Loaded:
    """The table `cells`, whose rowid follows the order of the files and their rows."""

    def __init__(
        self, database: Database, source: Any, columns: Columns, marks: DecimalMarks, encoding: str
    ) -> None:
        self._database, self._columns = database, columns
        self._declared = {*columns.categorical_positions}
        self.labels: list[str] = []  # of the files
        self.kinds: list[Kind] = [
            "category" if at in self._declared else "number" for at in range(len(columns.obs))
        ]
        while not self._fill(source, copy.copy(marks), encoding):
            database.execute("DROP TABLE cells; DROP TABLE raw")
        self._check_categories()

    def _fill(self, source: Any, marks: DecimalMarks, encoding: str) -> bool:
        """Return False on finding text in a column that the earlier files gave as numbers."""
        database, columns, self.labels = self._database, self._columns, []
        for file, opened in enumerate(open_sources(database, source, columns, encoding)):
            self.labels.append(opened.label)
            raw, before = RawCells(database, opened, columns), list(self.kinds)
            for at, kind in raw.kinds(at for at, x in enumerate(before) if x == "number").items():
                self.kinds[at] = kind
            self._declared |= {
                at
                for at, kind in enumerate(self.kinds)
                if kind == "category" and raw.is_declared_categorical(at)
            }
            if file and self.kinds != before:
                return False
            raw.check_ids(at for at, kind in enumerate(self.kinds) if kind == "number")
            # With neither an episode column nor a time column, each file is one episode.
            episode = "''" if columns.time else f"'{file}'"
            sql = {"episode": episode, "terminated": "0", "truncated": "0"}
            sql |= raw.converted(marks, self.kinds)
            selected = ", ".join(f"{value} AS {role}" for role, value in sql.items())
            into = "INSERT INTO cells" if file else "CREATE TABLE cells AS"
            query = f"SELECT {file} AS file, row, {selected} FROM raw"
            database.execute(f"{into} {query}; DROP TABLE raw")
        return True

    def describe(self, file: int, row: int) -> str:
        return f"{self.labels[file]}, row {row}"

    def describe_cell(self, rowid: int, table: str = "cells") -> str:
        query = f"SELECT file, row FROM {table} WHERE rowid = {rowid}"
        return self.describe(*self._database.execute(query).fetchone())

    def _check_categories(self) -> None:
        """Refuse a column that holds some text, but is unlikely to be one of categories."""
        columns = self._columns
        guessed = [at for at, kind in enumerate(self.kinds) if kind == "category"]
        roles = {r: r for at in guessed if at not in self._declared for r in columns.observed(at)}
        if not roles:
            return
        counts = (
            "SELECT role, cell, count(*) AS n, min(place) AS first FROM "
            f"{stacked(roles, 'cells', 'rowid')} GROUP BY ALL"
        )
        # A column is counted together with that of the next observation.
        tallies = self._database.execute(
            "SELECT sum(n), count(*), sum(n * is_number::INT), count_if(is_number), "
            "sum(n * is_amount::INT), min((first, role, cell)) FILTER (NOT is_number) FROM ("
            "SELECT ltrim(role, 'obsnext')::INT AS position, cell, sum(n) AS n, "
            "min(first) AS first, arg_min(role, first) AS role, "
            f"regexp_full_match(cell, {literal(NUMBER_SHAPE)}) AS is_number, "
            f"regexp_full_match(cell, {literal(AMOUNT)}) AS is_amount FROM ({counts}) "
            f"WHERE lower(cell) NOT IN {MISSING} GROUP BY 1, 2) GROUP BY position ORDER BY position"
        ).fetchall()
        for rows, values, numbers, different_numbers, amounts, (place, role, cell) in tallies:
            # The second test finds numbers among which one mark, such as a dash, fills most cells.
            if 2 * max(numbers, amounts) >= rows or 3 * different_numbers > 2 * values:
                raise ValueError(
                    f"{self.describe_cell(place)}, column {columns.all()[role]!r}: cannot read "
                    f"{cell[:80]!r}; expected a finite number{IF_NAMES}"
                )
            if values > MOST_RARE_CATEGORIES and 2 * values > rows / (1 + bool(columns.next_obs)):
                raise ValueError(
                    f"column {columns.all()[role]!r} has {values:,} different texts, such as "
                    f"{cell[:80]!r}, which repeat too seldom to learn from; leave it out of "
                    f"obs{IF_NAMES}"
                )
