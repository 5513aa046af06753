"""Numbers that are written with a decimal point or comma, and perhaps with grouped digits."""

from collections.abc import Callable
from typing import NoReturn

from fastvfa._arguments import one_of
from fastvfa.data.tables.database import Database, literal, one_row, stacked

#: Raises an error about a cell of `raw`, given its row, its column's name there, and advice.
type Refuse = Callable[[int, str, str], NoReturn]


class DecimalMarks:
    """Decides whether the decimal mark is a point or a comma, for each file in turn.

    Unless the user gave it, a cell such as 1,5 decides it, in this file or else an earlier one.
    """

    def __init__(self, given: str | None) -> None:
        self.given = None if given is None else one_of(given, (".", ","), "decimal")
        self.proven: str | None = None

    @property
    def is_comma(self) -> bool:
        return (self.given or self.proven) == ","

    def of(
        self, database: Database, cells: list[str], separator: str | None, refuse: Refuse
    ) -> str:
        """Return the mark of these columns of `raw`."""
        if self.given or not cells:
            return self.given or "."
        for mark in ".,":
            if is_shown(database, mark, cells):
                self.proven = mark
                return mark
        # 1,234 is ambiguous. So is 1.234 in a file with semicolons, which suggest decimal commas.
        unclear = _could_group("cell", ".," if separator == ";" else ",")
        query = f"SELECT place, role FROM {_every(cells)} WHERE {unclear} ORDER BY ALL LIMIT 1"
        if not self.proven and (found := one_row(database, query)):
            advice = "it could have decimals or thousands, so set decimal to ',' or '.'"
            refuse(found[0], found[1], advice)
        return self.proven or "."


def is_shown(database: Database, mark: str, cells: list[str]) -> bool:
    """Whether some number in these columns of `raw` can only have this decimal mark."""
    decimal = literal(rf"[^{mark}\pL\p{{Sc}}]*\d[{mark}]\d+([eE][-+]?\d+)?")
    return bool(
        one_row(
            database,
            f"SELECT 1 FROM {_every(cells)} WHERE contains(cell, '{mark}') AND "
            f"regexp_full_match(cell, {decimal}) AND NOT {_could_group('cell', mark)} LIMIT 1",
        )
    )


def _every(cells: list[str]) -> str:
    return stacked({cell: cell for cell in cells}, "raw")


def _could_group(cell: str, marks: str) -> str:
    return rf"regexp_full_match({cell}, '[-+−]?[1-9]\d{{0,2}}[{marks}]\d{{3}}')"


def number_in(cell: str, mark: str) -> str:
    """Return SQL that reads a text as a number with this decimal mark, or else gives NULL.

    Digits may be grouped by the other mark, by spaces or by apostrophes.
    """
    group = ".,"[mark == "."]
    tidy = f"replace({cell}, chr(8722), '-')"
    grouped = literal(rf"[-+]?[1-9]\d{{0,2}}([{group} '’\x{{a0}}\x{{202f}}]\d{{3}})+([{mark}]\d*)?")
    bare = f"regexp_replace({tidy}, {literal(f'[^-+0-9{mark}]')}, '', 'g')"
    plain = (
        f"CASE WHEN regexp_full_match({tidy}, {grouped}) THEN {bare} WHEN NOT contains({cell}, "
        f"'{group}') THEN {tidy} END"
    )
    slow = f"TRY_CAST(replace({plain}, ',', '.') AS DOUBLE)"
    return f"coalesce(TRY_CAST({cell} AS DOUBLE), {slow})" if mark == "." else slow
