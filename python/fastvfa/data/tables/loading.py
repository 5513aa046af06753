"""Reading all the files of a log into one table."""

import copy
from typing import Any

from fastvfa.data.cell_values import MISSING
from fastvfa.data.tables.cells import IF_NAMES, NUMBER_SHAPE, Kind, RawCells
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, literal, stacked, types_of
from fastvfa.data.tables.decimals import DecimalMarks
from fastvfa.data.tables.rows import Rows
from fastvfa.data.tables.sources import count_sources, open_sources

MOST_RARE_CATEGORIES = 100

# Quantities that are not plain numbers: money, percentages, decimals with a unit, dates and times.
AMOUNT = (
    r"[-+−(]?(\p{Sc}.*\d|\d.*[\p{Sc}%])\)?|[-+−]?\d+[.,]\d+\s*[\pL°][^\d]{0,6}"
    r"|(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|-?\d+:\d\d:\d\d).*"
)


class Loaded:
    """The view `cells` of the table `stored`. Its rowid follows the files and their rows."""

    def __init__(
        self, database: Database, source: Any, columns: Columns, marks: DecimalMarks, encoding: str
    ) -> None:
        self._database, self._columns = database, columns
        self._declared = {*columns.categorical_positions}
        self._labels: list[str] = []  # of the files
        self._labels_as_text = False
        self.kinds: list[Kind] = [
            "category" if at in self._declared else "number" for at in range(len(columns.obs))
        ]
        while not self._fill(source, copy.copy(marks), encoding):
            database.execute("DROP TABLE stored; DROP TABLE raw")
        self.rows = Rows(database, "cells", self._labels)
        self._check_categories()

    def _fill(self, source: Any, marks: DecimalMarks, encoding: str) -> bool:
        """Return False on finding that the earlier files must be read again, to agree with one."""
        database, columns, self._labels = self._database, self._columns, []
        is_only_file = count_sources(source) == 1
        for file, opened in enumerate(open_sources(database, source, columns, encoding)):
            self._labels.append(opened.label)
            before = list(self.kinds)
            raw = RawCells(database, opened, columns, marks, before)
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
            sql |= raw.converted(self.kinds, self._labels_as_text)
            selected = ", ".join(f"{value} AS {role}" for role, value in sql.items())
            selected = f"{file} AS file, row, {selected}"
            if is_only_file and not raw.has_numbers_as_text(self.kinds):
                database.execute(
                    "ALTER TABLE raw RENAME TO stored; "
                    f"CREATE VIEW cells AS SELECT rowid, {selected} FROM stored"
                )
                return True
            query = f"SELECT {selected} FROM raw"
            if file and not self._labels_as_text and self._label_types_differ(query):
                self._labels_as_text = True
                return False
            into = "INSERT INTO stored" if file else "CREATE TABLE stored AS"
            database.execute(f"{into} {query}; DROP TABLE raw")
        database.execute("CREATE VIEW cells AS SELECT rowid, * FROM stored")
        return True

    def _label_types_differ(self, query: str) -> bool:
        earlier, own = (types_of(self._database, rows) for rows in ("stored", f"({query})"))
        return any(earlier[role] != own[role] for role in self._columns.labels())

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
                    f"{self.rows.describe(place)}, column {columns.all()[role]!r}: cannot read "
                    f"{cell[:80]!r}; expected a finite number{IF_NAMES}"
                )
            if values > MOST_RARE_CATEGORIES and 2 * values > rows / (1 + bool(columns.next_obs)):
                raise ValueError(
                    f"column {columns.all()[role]!r} has {values:,} different texts, such as "
                    f"{cell[:80]!r}, which repeat too seldom to learn from; leave it out of "
                    f"obs{IF_NAMES}"
                )
