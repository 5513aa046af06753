"""What every kind of file and data frame offers: columns that are found by name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from fastvfa._arguments import import_extra
from fastvfa.data.by_name import check_distinct, find_name, plain
from fastvfa.data.tables.arrow import Schema, Table, import_arrow
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import FEW_COLUMNS, Database, literal, one_row
from fastvfa.data.tables.parsing import Parser

LINES_BEFORE_HEADER = 100
FIRST_ROWS = 2048  # which show what a text file's columns hold
NUMBERS = re.compile(r"([-+−]?[\d.,]+([eE][-+]?\d+)?(\s+|$))+")
SPACES = " \t\xa0"


class Reader(NamedTuple):
    """SQL for a file's rows, and for facts about each. One of those says if the row is `empty`."""

    rows: str
    facts: list[str]


class Source(ABC):
    """One file or frame.

    DuckDB renames columns whose names differ only in letter case, so it never sees the user's
    names. Inside the database, a column is c1, c2, … by its position.
    """

    separator: str | None = None  # of a CSV file

    def __init__(self, label: str, header: list[str], partitions: dict[str, Any]) -> None:
        self.label = label  # for messages
        self._header = header
        own = set(map(plain, header))
        self._partitions = {n: value for n, value in partitions.items() if plain(n) not in own}
        self.names = [*header, *self._partitions]
        self.categorical: set[int] = set()  # the positions of loaded columns that have such a type

    def position(self, name: str) -> int:
        """Return the number, from 1, of the only column that matches `name`."""
        matches = find_name(name, self.names)
        if len(matches) != 1:
            how_many = "more than one column" if matches else "no column"
            hint = "" if matches else self._hint()
            raise ValueError(
                f"{self.label} has {how_many} {name!r}; its columns are {self.names}{hint}"
            )
        return matches[0] + 1

    def _hint(self) -> str:
        """Say why a column may be missing, if the header does not look like one."""
        hint = ""
        if any(map(NUMBERS.fullmatch, self._header)):
            hint += ". It seems to lack a header that names them"
        if self.separator and len(self._header) == 1:
            hint += ". Cells must be separated by commas, semicolons, tabs or bars"
        return hint

    def load(self, database: Database, columns: Columns, parser: Parser) -> None:
        """Fill the table `raw` with `columns` and `row`, which counts from 1 below the header.

        The rows are in order. Those with every cell empty, even in other columns, are left out.
        A file that has only text uses `parser`.
        """
        wanted = {self.position(name) for name in columns.all().values()}
        check_distinct({name: self.position(name) for name in columns.obs}, self.label)
        self._load(
            database, sorted(at for at in wanted if at <= len(self._header)), columns, parser
        )
        for at, value in enumerate(self._partitions.values(), len(self._header) + 1):
            if at in wanted:
                kind = "DOUBLE" if isinstance(value, float) else "VARCHAR"
                cell = "NULL" if value is None else literal(str(value))
                database.execute(f"ALTER TABLE raw ADD COLUMN c{at} {kind} DEFAULT {cell}")

    @abstractmethod
    def _load(
        self, database: Database, positions: list[int], columns: Columns, parser: Parser
    ) -> None:
        """Fill `raw` with the stored columns at these positions; `load` adds the partitions."""


class File(Source):
    """A source that can also give all its columns unchanged, to be copied into an output."""

    def _copy_into_raw(
        self,
        database: Database,
        text: Reader,
        positions: list[int],
        parser: Parser,
        typed: Callable[[set[str]], Reader] | None = None,
    ) -> None:
        """Fill `raw` with the cells at these positions, and with the reader's facts.

        `text` gives every cell as text. `typed` makes a quicker reader, which gives the named
        cells as numbers and fails on any row that is at all unusual.
        """
        cells = [f"c{at}" for at in positions]

        def copy(reader: Reader, parsed: dict[str, str], most: int | None = None) -> None:
            selected = ", ".join(cells + reader.facts)
            numbered = f"(SELECT row_number() OVER () AS row, {selected} FROM {reader.rows})"
            values = ", ".join(f"{value} AS {cell}" for cell, value in parsed.items())
            texts = [cell for cell in cells if cell not in parsed]
            database.execute(
                "DROP TABLE IF EXISTS raw; CREATE TABLE raw AS SELECT * EXCLUDE empty "
                f"{f'REPLACE ({values})' * bool(parsed)} FROM {trimmed(numbered, texts)} "
                f"WHERE NOT empty LIMIT {most or 'ALL'}"
            )

        def copy_rows(parsed: dict[str, str], bare: set[str]) -> None:
            if typed and bare:
                duckdb = import_extra("duckdb", "tables")
                with suppress(duckdb.ConversionException, duckdb.InvalidInputException):
                    return copy(typed(bare), parsed | {cell: cell for cell in bare})
            return copy(text, parsed)

        copy(text, {}, FIRST_ROWS)
        if one_row(database, "SELECT count(*) FROM raw")[0] == FIRST_ROWS:
            parser.fill_raw(database, cells, copy_rows)

    def schema(self) -> Schema:
        """The types of the columns that `tables` gives."""
        pa = import_arrow()
        partitions = [pa.field(name, pa.scalar(x).type) for name, x in self._partitions.items()]
        return pa.schema([*self._own_schema(), *partitions])

    def tables(self, database: Database) -> Iterator[Table]:
        """Every row and column, in order, a few rows at a time."""
        pa = import_arrow()
        for table in self._own_tables(database):
            partitions = [pa.repeat(value, len(table)) for value in self._partitions.values()]
            yield pa.table([*table.columns, *partitions], names=self.names)

    @abstractmethod
    def _own_schema(self) -> Schema:
        """Return the types of the stored columns, without those that folder names give."""

    @abstractmethod
    def _own_tables(self, database: Database) -> Iterator[Table]:
        """Yield the stored columns, without those that folder names give."""


def header_score(cells: list[str], wanted: set[str]) -> tuple[int, int]:
    """The header is the row with the most of the `plain` names wanted, and then the most cells."""
    return len(wanted.intersection(map(plain, cells))), len(cells)


def text_schema(names: list[str]) -> Schema:
    pa = import_arrow()
    return pa.schema([(name, pa.large_string()) for name in names])


def stream_rows(database: Database, query: str, columns: int) -> Iterator[Table]:
    """The result of a query with that many columns, a few rows at a time."""
    # It has a connection of its own, as any other query would end this one's stream of rows.
    with database.cursor() as reading:
        reading.execute("SET enable_progress_bar = false")
        yield from reading.sql(query).arrow(rows_at_once(columns))


def rows_at_once(columns: int) -> int:
    """How many rows of that many columns to hold in memory together."""
    return max(2_000_000 // max(columns, 4), 2048)


def trimmed(table: str, texts: list[str]) -> str:
    """SQL for a table whose `texts` have no outer spaces, and are NULL if nothing else is left."""
    if not texts:
        return table
    if len(texts) <= FEW_COLUMNS:
        replaced = ", ".join(f"{_trim(cell)} AS {cell}" for cell in texts)
        return f"(SELECT * REPLACE ({replaced}) FROM {table})"
    trim = f"lambda cell: {_trim('cell')}"
    listed = f"SELECT *, list_transform([{', '.join(texts)}], {trim}) AS texts FROM {table}"
    replaced = ", ".join(f"texts[{at}] AS {cell}" for at, cell in enumerate(texts, 1))
    return f"(SELECT * EXCLUDE texts REPLACE ({replaced}) FROM ({listed}))"


def _trim(cell: str) -> str:
    """DuckDB's trim is slow, so most cells skip it."""
    padded = " OR ".join(f"suffix({cell}, '{space}')" for space in SPACES)
    return (
        f"CASE WHEN {cell} BETWEEN '!' AND '~' AND NOT ({padded}) THEN {cell} "
        f"ELSE nullif(trim({cell}, '{SPACES}'), '') END"
    )


def all_empty(cells: Iterable[str]) -> str:
    """SQL for whether the cells, of any type, hold nothing but spaces."""
    texts = ", ".join(f"{cell}::VARCHAR" for cell in cells)
    return f"trim(concat('', {texts}), '{SPACES}') = ''"
