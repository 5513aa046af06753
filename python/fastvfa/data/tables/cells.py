"""A source's cells as numbers, flags and labels, or an error that names the column and the row."""

import copy
from typing import NoReturn

from fastvfa._arguments import one_of
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, literal
from fastvfa.data.tables.source import Source

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a")
MISSING_LABEL = ("na", "n/a", "nan", "null", "#n/a")  # "none" is a usual name for an action
TRUE, FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")


def converted(
    database: Database, source: Source, columns: Columns, marks: "DecimalMarks"
) -> dict[str, str]:
    """For each column, SQL that reads it from `raw`. An empty cell is NULL.

    An action is kept as its text, beside `action_value`: the number that it spells, if any.
    """
    where = {role: source.position(name) for role, name in columns.all().items()}
    raw = database.table("raw")
    types = dict(zip(raw.columns, map(str, raw.types), strict=True))
    texts = {role: f"c{at}" for role, at in where.items() if types[f"c{at}"] == "VARCHAR"}
    written = [texts[role] for role in columns.numbers() if role in texts]
    mark = marks.of(database, source, written)

    sql, unreadable = {}, {}
    for role, at in where.items():
        cell = f"c{at}"
        if role in columns.labels():
            text = f"{cell}::VARCHAR"
            sql[role] = f"CASE WHEN lower({text}) NOT IN {MISSING_LABEL} THEN {text} END"
            continue
        number = _number_or_flag(cell, mark) if role in texts else f"TRY_CAST({cell} AS DOUBLE)"
        sql[role] = f"nullif({number}, 'nan'::DOUBLE)"
        fits = f"{sql[role]} IN (0, 1)" if role in columns.flags() else f"isfinite({sql[role]})"
        unreadable[role] = (
            f"CASE WHEN {fits} THEN false ELSE lower({cell}::VARCHAR) NOT IN {MISSING} END"
        )

    if "action" in texts:
        # Names such as 1.1 and 1.2 must not decide how the other columns are read.
        own_mark = copy.copy(marks).of(database, source, [texts["action"]])
        sql["action_value"] = number_in(texts["action"], own_mark)
    elif "action" in where:
        sql["action_value"] = "NULL::DOUBLE"

    each = ", ".join(f"min(row) FILTER ({bad})" for bad in unreadable.values())
    firsts = zip(database.execute(f"SELECT {each} FROM raw").fetchone(), unreadable, strict=True)
    if failures := [(row, role) for row, role in firsts if row]:
        row, role = min(failures)
        expected = "true or false" if role in columns.flags() else "a finite number"
        _refuse(database, source, row, where[role], f"expected {expected}")
    return sql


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


def could_be_number(cell: str) -> str:
    """SQL for whether a text is a number with either decimal mark, a flag or a missing value."""
    readings = ", ".join(_number_or_flag(cell, mark) for mark in ".,")
    return f"(coalesce({readings}) IS NOT NULL OR lower({cell}) IN {MISSING})"


def _number_or_flag(cell: str, mark: str) -> str:
    words = f"CASE WHEN lower({cell}) IN {TRUE} THEN 1 WHEN lower({cell}) IN {FALSE} THEN 0 END"
    return f"coalesce({number_in(cell, mark)}, {words})"


class DecimalMarks:
    """Decides whether the decimal mark is a point or a comma, for each file in turn.

    Unless the user gave it, a cell such as 1,5 decides it, in this file or else an earlier one.
    """

    def __init__(self, given: str | None) -> None:
        self._given = None if given is None else one_of(given, (".", ","), "decimal")
        self._proven: str | None = None

    @property
    def is_comma(self) -> bool:
        return (self._given or self._proven) == ","

    def of(self, database: Database, source: Source, cells: list[str]) -> str:
        if self._given or not cells:
            return self._given or "."
        for mark in ".,":
            decimal = literal(rf"[^{mark}\pL\p{{Sc}}]*\d[{mark}]\d+([eE][-+]?\d+)?")
            proofs = (
                f"(regexp_full_match({c}, {decimal}) AND NOT {_could_group(c, mark)})"
                for c in cells
            )
            if database.execute(f"FROM raw WHERE {' OR '.join(proofs)} LIMIT 1").fetchone():
                self._proven = mark
                return mark
        # 1,234 is ambiguous. So is 1.234 in a file with semicolons, which suggest decimal commas.
        for cell in () if self._proven else cells:
            row = first_row(database, _could_group(cell, ".," if source.separator == ";" else ","))
            if row is not None:
                advice = "it could have decimals or thousands, so set decimal to ',' or '.'"
                _refuse(database, source, row, int(cell[1:]), advice)
        return self._proven or "."


def _could_group(cell: str, marks: str) -> str:
    return rf"regexp_full_match({cell}, '[-+−]?[1-9]\d{{0,2}}[{marks}]\d{{3}}')"


def first_row(database: Database, condition: str) -> int | None:
    """The number of the first row of `raw` that meets `condition`, if one does."""
    row: int | None = database.execute(f"SELECT min(row) FROM raw WHERE {condition}").fetchone()[0]
    return row


def _refuse(database: Database, source: Source, row: int, at: int, advice: str) -> NoReturn:
    (cell,) = database.execute(f"SELECT c{at}::VARCHAR FROM raw WHERE row = {row}").fetchone()
    raise ValueError(
        f"{source.label}, row {row}, column {source.names[at - 1]!r}: cannot read {cell[:80]!r}; "
        f"{advice}"
    )
