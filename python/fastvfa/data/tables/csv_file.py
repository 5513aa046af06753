"""A CSV file: its header, its separator and the layout of its rows."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from fastvfa import _core
from fastvfa.data.tables.arrow import Schema, Table
from fastvfa.data.tables.cells import could_be_number, first_row
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, file_arguments, literal, one_row, types_of
from fastvfa.data.tables.parsing import Parser
from fastvfa.data.tables.source import (
    LINES_BEFORE_HEADER,
    File,
    Reader,
    all_empty,
    header_score,
    stream_rows,
    text_schema,
)

SEPARATORS = ",;\t|"
MOST_ROW_BYTES = 128_000_000
BLOCK_BYTES = 128_000

# This takes any mix of line breaks. If DuckDB were left to find that the first is CR LF, it would
# drop the character after each later CR that stands alone.
LENIENT = r"strict_mode = false, new_line = '\n'"


class CsvFile(File):
    """Every cell is first read as text, with one spare column to show a row that is too long.

    DuckDB's sniffer is off. It takes a title for the header, drops the rows above one that is too
    long, and reads 1.200 as a fraction beside 1,5, all without a word.
    """

    separator: str

    def __init__(
        self,
        database: Database,
        path: str,
        partitions: dict[str, Any],
        wanted: set[str],
        encoding: str,
    ) -> None:
        self._has_quote, has_short_rows = _look_over(path, encoding)
        # DuckDB holds a few buffers at once, each of which must fit the longest row. It fills a
        # whole one to read a single row, and small ones stay in the cache.
        size = int(min(MOST_ROW_BYTES, _core.memory_limit() / 64))
        if has_short_rows:
            size = min(size, 8 * BLOCK_BYTES)
        # Its parallel reader can lose a row between two buffers.
        self._file = (
            f"{file_arguments(path)}, auto_detect = false, header = false, parallel = false, "
            f"encoding = {literal(encoding)}, max_line_size = {size}, buffer_size = {size}"
        )
        # No separator and no quote, so that each row is one line, even an empty one.
        lines = database.execute(
            f"FROM read_csv({self._file}, columns = {{'line': 'VARCHAR'}}, "
            f"delim = chr(1), quote = '', escape = '', {LENIENT}) "
            f"LIMIT {LINES_BEFORE_HEADER}"
        ).fetchall()
        self._skip, self.separator, header = _find_header([line or "" for (line,) in lines], wanted)
        if not header:
            raise ValueError(f"{path} is empty")
        super().__init__(path, [name.strip() for name in header], partitions)
        self._cells = [f"c{at}" for at in range(1, len(header) + 1)]
        self._joined = f"concat_ws(chr(1), {', '.join(self._cells)})"

    def _query(self, options: str = LENIENT) -> str:
        """SQL for the rows below the header."""
        columns = dict.fromkeys([*self._cells, "spare"], "VARCHAR")
        return self._rows(columns, f"null_padding = true, {options}")

    def _rows(self, columns: dict[str, str], options: str) -> str:
        return (
            f"read_csv({self._file}, columns = {columns}, skip = {self._skip}, delim = "
            f"{literal(self.separator)}, quote = '\"', escape = '\"', nullstr = chr(1), {options})"
        )

    def _typed(self, numbers: set[str]) -> Reader:
        """A reader that fails unless every row is as wide as the header, and has these numbers."""
        columns = {cell: "DOUBLE" if cell in numbers else "VARCHAR" for cell in self._cells}
        return Reader(self._rows(columns, "strict_mode = true"), ["false AS empty"])

    def _load(
        self, database: Database, positions: list[int], columns: Columns, parser: Parser
    ) -> None:
        text = Reader(self._query(), self._facts(max(positions, default=1)))
        # The check for stray quotes needs each row as it was written. And a strict reader skips the
        # whole file, without a word, if a title's line break is not that of the header.
        typed = None if self._has_quote or self._skip > 1 else self._typed
        self._copy_into_raw(database, text, positions, parser, typed)
        if self._has_quote and first_row(database, "suspect IS NOT NULL") is not None:
            self._check_quotes(database, columns)
        if "extra_cells" in types_of(database, "raw"):  # The typed reader checks them itself.
            self._check_widths(database)

    def _facts(self, usually_filled: int) -> list[str]:
        """SQL for what the checks need of a row, given the position of a cell that is in use."""
        count, cells = len(self._cells), [*self._cells, "spare"]
        # DuckDB pads a short row with NULL, and gives an empty cell as ''. Any row that is two or
        # more cells short is wrong, so its exact width does not matter.
        last = [*enumerate(cells, 1 - count)][:-4:-1]
        extras = " ".join(f"WHEN {cell} IS NOT NULL THEN {extra}" for extra, cell in last)
        overfull = f"spare IS NOT NULL AND NOT {all_empty(['spare'])}"
        facts = [
            f"(CASE WHEN {overfull} THEN 2 {extras} ELSE -3 END)::TINYINT AS extra_cells",
            # Most rows show at once that they are not empty, so their cells need not be joined.
            f"CASE WHEN c{usually_filled} BETWEEN '!' AND '~' THEN false ELSE "
            f"{all_empty(cells)} END AS empty",
        ]
        if not self._has_quote:
            return facts
        # A row is suspect if one of its cells holds a line with enough separators to be a row.
        separator, joined = self.separator, self._joined
        row_inside = rf"[\r\n]([^\r\n\x01{separator}]*[{separator}]){{{min(count, 50) - 1}}}"
        suspect = f"CASE WHEN regexp_matches({joined}, '{row_inside}') THEN {joined} END AS suspect"
        return [*facts, suspect]

    def _check_quotes(self, database: Database, columns: Columns) -> None:
        """Refuse a stray quote, which would silently turn the rows below it into one cell.

        A cell of several lines is accepted if it is quoted correctly, unless every line would be
        a valid row without the quotes. That is what the rows between two stray quotes look like.
        """
        count = len(self._cells)
        by_the_rules = self._query("strict_mode = true, ignore_errors = true")
        # The other rows show which columns hold numbers, since an observation may be text.
        numbers = [
            at
            for at in map(self.position, columns.numbers().values())
            if at <= count
            and not first_row(
                database, f"suspect IS NULL AND NOT {could_be_number(f'c{at}::VARCHAR')}"
            )
        ]
        is_row = " AND ".join(
            [f"len(cells) = {count}"] + [could_be_number(f"trim(cells[{at}])") for at in numbers]
        )
        (row,) = one_row(
            database,
            "WITH lines AS (SELECT row, string_split(replace(unnest(regexp_extract_all(suspect, "
            rf"'[^\r\n]+')), chr(1), '{self.separator}'), '{self.separator}') AS cells FROM raw) "
            f"SELECT min(row) FROM (SELECT row FROM lines GROUP BY row HAVING bool_and({is_row}) "
            f"UNION ALL SELECT row FROM raw ANTI JOIN (SELECT {self._joined} AS suspect FROM "
            f"{by_the_rules}) USING (suspect) WHERE suspect IS NOT NULL)",
        )
        if row is not None:
            raise ValueError(
                f"{self.label}, row {row}: a quote opens there and runs on into the rows below"
            )

    def _check_widths(self, database: Database) -> None:
        """Refuse a row of the wrong length, whose cells would land in the wrong columns."""
        # A separator may end every row, or only the header.
        query = "SELECT mode(extra_cells) FROM raw WHERE extra_cells < 2"
        expected = 0
        if first_row(database, "extra_cells != 0") is not None:
            (usual,) = one_row(database, query)
            named = -(not self._header[-1])
            expected = usual if usual in (named, named + 1) else 0
        if (row := first_row(database, f"extra_cells != {expected}")) is not None:
            raise ValueError(
                f"{self.label}, row {row}: it has more or fewer cells than the header; quote any "
                "that hold the separator, and keep the empty ones"
            )

    def _own_schema(self) -> Schema:
        return text_schema(self._header)

    def _own_tables(self, database: Database) -> Iterator[Table]:
        cells = ", ".join(f"nullif({cell}, '') AS {cell}" for cell in self._cells)
        return stream_rows(database, f"SELECT {cells} FROM {self._query()}", len(self._cells))


def _look_over(path: str, encoding: str) -> tuple[bool, bool]:
    """Return whether the file may have a quote, and whether no row can be over two blocks long."""
    if path.lower().endswith((".gz", ".zst")):
        return True, False
    # In another encoding, the byte of a line break may be part of some other character.
    has_short_rows = encoding == "utf-8"
    with open(path, "rb") as file:
        for block in iter(partial(file.read, BLOCK_BYTES), b""):
            if b'"' in block:
                return True, False
            has_short_rows &= b"\n" in block or len(block) < BLOCK_BYTES
    return False, has_short_rows


def _find_header(lines: list[str], wanted: set[str]) -> tuple[int, str, list[str]]:
    """The row with the most of the wanted names: its number, its separator and its cells."""
    candidates: list[tuple[int, str, list[str]]] = []
    for separator in SEPARATORS:
        rows = csv.reader(
            (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True
        )
        # `csv` refuses a very long cell. The header is then above it, or has another separator.
        with suppress(csv.Error):
            for number, cells in enumerate(rows, 1):
                candidates.append((number, separator, cells))
    return max(
        candidates,
        key=lambda found: (*header_score(found[2], wanted), -found[0]),
        default=(0, ",", []),
    )
