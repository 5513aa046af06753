"""Parsing the plain numbers of a text file while it is read, so that their text is never stored.

Storing and trimming text costs several times as much as reading it. So the first rows show which
columns hold only plain numbers, and those reach `raw` as the typed columns of Parquet do. Nothing
is refused here. If a later cell is not plain, the file is read again as text, for `cells`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastvfa.data.cell_values import FALSE, MISSING, TRUE
from fastvfa.data.tables.database import Database, one_row
from fastvfa.data.tables.decimals import DecimalMarks, is_shown

EXACT = "9e15"  # a double holds every whole number below this
LARGEST_INTEGER = 2**63 - 1


class Parse(NamedTuple):
    """SQL for a cell's value, which is `limit` if the cell is not plain."""

    value: str
    limit: str


#: Fills `raw` with every row, given SQL for the cells to parse, and those of them that seem to hold
#: only bare numbers, with no gap or word. A file's reader may parse those itself, which is quicker.
type CopyRows = Callable[[dict[str, str], set[str]], None]


class Parser:
    """Decides which of a file's cells to parse. They are named c1, c2, and so on.

    `numbers` holds groups, such as a column of obs and that of next_obs, which must all stay text
    if one does. `flags` may only be true or false. The text of `others` matters.
    """

    def __init__(
        self,
        marks: DecimalMarks,
        numbers: Sequence[set[str]],
        flags: set[str],
        others: set[str],
    ) -> None:
        self._marks, self._numbers, self._flags, self._others = marks, numbers, flags, others
        self.mark: str | None = None  # the decimal mark, if the parsed cells settle it
        self.plain: set[str] = set()  # the parsed numbers and flags, which need no further check

    def fill_raw(self, database: Database, cells: list[str], copy_rows: CopyRows) -> None:
        """Replace the first rows, which `raw` holds as text, with every row of these `cells`."""
        mark, parses = self._plain_numbers(database, {*cells} - self._flags - self._others)
        bare = _bare_numbers(database, [*parses]) if mark == "." else set()
        parses |= _fitting(
            database,
            {
                cell: _integer(cell) if cell in self._others else _flag(cell)
                for cell in cells
                if cell in self._others | self._flags
            },
        )
        copy_rows({cell: parse.value for cell, parse in parses.items()}, bare)
        stored = {cell: Parse(cell, parse.limit) for cell, parse in parses.items()}
        if len(_fitting(database, stored)) == len(stored):
            self.mark, self.plain = mark, parses.keys() - self._others
        else:
            copy_rows({}, set())

    def _plain_numbers(
        self, database: Database, cells: set[str]
    ) -> tuple[str | None, dict[str, Parse]]:
        """Return the decimal mark, if the first rows show it, and the cells that are plain."""
        given = self._marks.given
        for mark in [given] if given else [".", ",", None]:
            parses = _fitting(database, {cell: _number(cell, mark) for cell in sorted(cells)})
            while broken := [g for g in self._numbers if g - {*parses} and g & {*parses}]:
                parses = {cell: parse for cell, parse in parses.items() if cell not in broken[0]}
            if given or not mark or (parses and is_shown(database, mark, [*parses])):
                break
        return mark, parses


def _fitting(database: Database, parses: dict[str, Parse]) -> dict[str, Parse]:
    """Return those that find every cell of their column of `raw` to be plain."""
    if not parses:
        return {}
    tests = ", ".join(f"max(abs(({value})::DOUBLE)) >= {limit}" for value, limit in parses.values())
    failed = one_row(database, f"SELECT {tests} FROM raw")
    return {cell: parses[cell] for cell, fails in zip(parses, failed, strict=True) if not fails}


def _bare_numbers(database: Database, cells: list[str]) -> set[str]:
    """Return those whose column of `raw` has a number in every row."""
    tests = ["count(*)", *(f"count(TRY_CAST({cell} AS DOUBLE))" for cell in cells)]
    rows, *numbers = one_row(database, f"SELECT {', '.join(tests)} FROM raw")
    return {cell for cell, count in zip(cells, numbers, strict=True) if count == rows}


def _number(cell: str, mark: str | None) -> Parse:
    """Unless it is known to be the decimal mark, a point may group thousands."""
    text = f"replace({cell}, ',', '.')" if mark == "," else cell
    number = f"TRY_CAST({text} AS DOUBLE)"
    if mark != ".":
        number = f"CASE WHEN NOT contains({cell}, '.') THEN {number} END"
    return Parse(f"coalesce({number}, {_word(cell, EXACT)})", EXACT)


def _flag(cell: str) -> Parse:
    digits = f"WHEN {cell} = '0' THEN 0 WHEN {cell} = '1' THEN 1"
    return Parse(f"(CASE {digits} ELSE {_word(cell, '2')} END)::TINYINT", "2")


def _word(cell: str, limit: str) -> str:
    """SQL for the number that a word such as true or NA stands for."""
    words = [*FALSE, *TRUE, *MISSING]
    values = ["0"] * len(FALSE) + ["1"] * len(TRUE) + ["NULL"] * len(MISSING) + [limit]
    # If `lower` appeared twice, DuckDB would work it out beforehand, for every cell.
    position = f"coalesce(list_position({words}, lower({cell})), {len(values)})"
    return f"[{', '.join(values)}][{position}]"


def _integer(cell: str) -> Parse:
    """Only an integer that is printed as it was written, so that no spelling is lost."""
    integer = f"TRY_CAST({cell} AS BIGINT)"
    return Parse(
        f"CASE WHEN {integer}::VARCHAR = {cell} THEN {integer} WHEN {cell} != '' THEN "
        f"{LARGEST_INTEGER} END",
        str(LARGEST_INTEGER),
    )
