"""A source's cells as numbers, flags and text, or an error that names the column and the row."""

import copy
import re
from collections.abc import Iterable
from typing import Literal, NoReturn

from fastvfa._arguments import one_of
from fastvfa.data.cell_values import FALSE, MISSING, MISSING_LABEL, TRUE
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, literal
from fastvfa.data.tables.source import Source

#: What a column of the observation holds.
type Kind = Literal["number", "category", "vector"]

IF_NAMES = ", or if its values are names, add it to categorical="
EXACT = "9e15"  # a double holds every whole number below this
# These only tell the kinds apart. A cell that has the shape may still be refused when it is read.
NUMBER_SHAPE = r"(?i)[-+−]?([\d.,'’ _\x{a0}\x{202f}]*\d[.,]?(e[-+]?\d+)?|inf|infinity)"
VECTOR_SHAPE = r"(?s)([\w.]+\()?\[.*\]([^\]]*\))?|\(.*\d.*,.*\)|\{.*:.*\}"
NUMBER_LIST = re.compile(r"(BOOLEAN|FLOAT|DOUBLE|DECIMAL\(.*\)|\w*INT\w*)((\[\d*\])+)")


class RawCells:
    """The wanted columns of one source, in the table `raw`."""

    def __init__(self, database: Database, source: Source, columns: Columns) -> None:
        source.load(database, columns)
        self._database, self._source, self._columns = database, source, columns
        self._cells = {role: f"c{source.position(name)}" for role, name in columns.all().items()}
        raw = database.table("raw")
        types = dict(zip(raw.columns, map(str, raw.types), strict=True))
        self._types = {role: types[cell] for role, cell in self._cells.items()}
        # Most columns hold only plain numbers. They are quick to read, and need no other check.
        roles = [*columns.numbers(), *columns.flags()]
        odd = ", ".join(
            f"count({cell}) > coalesce(count_if(abs(TRY_CAST({cell} AS DOUBLE)) < {EXACT}), 0)"
            for cell in map(self._cells.get, roles)
        )
        found = database.execute(f"SELECT {odd} FROM raw").fetchone()
        self._irregular = {role for role, is_odd in zip(roles, found, strict=True) if is_odd}

    def kinds(self, positions: Iterable[int]) -> dict[int, Kind]:
        """Return which of these columns of the observation hold categories or vectors here."""
        columns, kinds, texts = self._columns, dict[int, Kind](), {}
        observed = {role: at for at in positions for role in columns.observed(at)}
        irregular = {role: at for role, at in observed.items() if role in self._irregular}
        for role, at in irregular.items():
            if self._types[role].endswith("]"):
                kinds[at] = "vector"
            elif self._types[role] in ("VARCHAR", "BLOB", "UUID"):
                texts[role] = f"{self._cells[role]}::VARCHAR"
        is_text = (
            f"NOT regexp_full_match(cell, {literal(NUMBER_SHAPE)}) AND "
            f"lower(cell) NOT IN {TRUE + FALSE}"
        )
        # Most columns of text show it in their first rows, and need not be read further.
        for rows in ("(FROM raw LIMIT 200)", "raw"):
            if not (texts := {r: sql for r, sql in texts.items() if irregular[r] not in kinds}):
                break
            for role, share in self._database.execute(
                f"SELECT role, avg(regexp_full_match(cell, {literal(VECTOR_SHAPE)})::INT) FROM "
                f"{stacked(texts, rows)} WHERE lower(cell) NOT IN {MISSING} GROUP BY role "
                f"HAVING bool_or({is_text}) ORDER BY role"
            ).fetchall():
                is_vector = share > 0.5 and not self.is_declared_categorical(irregular[role])
                kinds[irregular[role]] = "vector" if is_vector else "category"
        return kinds

    def check_ids(self, positions: Iterable[int]) -> None:
        """Refuse whole numbers in these columns that differ, but are the same as doubles."""
        roles = [f"obs{at}" for at in positions if f"obs{at}" in self._irregular]
        if not (texts := {role: f"{self._cells[role]}::VARCHAR" for role in roles}):
            return
        for role, first, second in self._database.execute(
            f"SELECT role, min(cell), max(cell) FROM {stacked(texts, 'raw')} WHERE "
            r"regexp_full_match(cell, '-?[1-9]\d{15,}') GROUP BY role, TRY_CAST(cell AS DOUBLE) "
            "HAVING min(cell) < max(cell) ORDER BY ALL LIMIT 1"
        ).fetchall():
            raise ValueError(
                f"{self._source.label}, column {self._columns.all()[role]!r}: {first} and {second} "
                f"are the same as float64; round them{IF_NAMES}"
            )

    def is_declared_categorical(self, at: int) -> bool:
        return self._source.position(self._columns.obs[at]) in self._source.categorical

    def converted(self, marks: DecimalMarks, kinds: list[Kind]) -> dict[str, str]:
        """For each column, SQL that reads it from `raw`. An empty cell is NULL.

        Categories and printed vectors stay text. So does an action, beside `action_value`: the
        number that it spells, if any.
        """
        database, source, columns = self._database, self._source, self._columns
        observed = {role: kind for at, kind in enumerate(kinds) for role in columns.observed(at)}
        numbers = [role for role in columns.numbers() if observed.get(role, "number") == "number"]
        texts = {role: c for role, c in self._cells.items() if self._types[role] == "VARCHAR"}
        mark = marks.of(database, source, [texts[role] for role in numbers if role in texts])

        sql, unreadable, labels, flags = {}, {}, columns.labels(), columns.flags()
        for role, cell in self._cells.items():
            text, listed = f"{cell}::VARCHAR", NUMBER_LIST.fullmatch(self._types[role])
            if role in labels:
                label = _tidy(text) if role == "episode" and role in texts else text
                sql[role] = f"CASE WHEN lower({text}) NOT IN {MISSING_LABEL} THEN {label} END"
            elif observed.get(role) == "vector" and listed:
                sql[role] = f"{cell}::DOUBLE{'[]' * listed[2].count('[')}"
            elif observed.get(role, "number") != "number":
                sql[role] = text
            else:
                is_plain = role not in self._irregular and (role not in texts or mark == ".")
                number = f"TRY_CAST({cell} AS DOUBLE)"
                if not is_plain:
                    number = _number_or_flag(cell, mark) if role in texts else number
                    number = f"nullif({number}, 'nan'::DOUBLE)"
                sql[role] = number
                if role in flags or not is_plain:
                    fits = f"{number} IN (0, 1)" if role in flags else f"isfinite({number})"
                    unreadable[role] = (
                        f"CASE WHEN {fits} THEN false ELSE lower({text}) NOT IN {MISSING} END"
                    )
        self._check(unreadable)

        if "action" in texts:
            # Names such as 1.1 and 1.2 must not decide how the other columns are read.
            own_mark = copy.copy(marks).of(database, source, [texts["action"]])
            sql["action_value"] = number_in(texts["action"], own_mark)
        elif "action" in sql:
            sql["action_value"] = "NULL::DOUBLE"
        return sql

    def _check(self, unreadable: dict[str, str]) -> None:
        """Refuse the first cell that cannot be read, given SQL that finds those of each column."""
        each = ", ".join(f"min(CASE WHEN {bad} THEN row END)" for bad in unreadable.values())
        firsts = self._database.execute(f"SELECT {each} FROM raw").fetchone() if each else ()
        if failures := [(row, role) for row, role in zip(firsts, unreadable, strict=True) if row]:
            row, role = min(failures)
            expected = "true or false" if role in self._columns.flags() else "a finite number"
            expected += " of the steps that gamma is for" * (role == "elapsed")
            # Only a log has a reward. A model that predicts already knows its kinds of column.
            expected += IF_NAMES * bool(role.startswith(("obs", "next")) and self._columns.reward)
            at = int(self._cells[role][1:])
            _refuse(self._database, self._source, row, at, f"expected {expected}")


def stacked(cells: dict[str, str], table: str, place: str = "row") -> str:
    """SQL for a table that has each of these cells in a row of its own: place, role and cell.

    One query of it is far quicker than one for each column, as DuckDB is slow to plan each.
    """
    return (
        f"(SELECT {place} AS place, unnest({[*cells]}) AS role, "
        f"unnest([{', '.join(cells.values())}]) AS cell FROM {table})"
    )


def _tidy(text: str) -> str:
    """SQL for what `by_name.tidy` does, as a log may have too many episodes to do it in Python."""
    joined = f"replace(nfc_normalize({text}), chr(8203), '')"
    spaced = rf"trim(regexp_replace({joined}, '[\s\pZ]+', ' ', 'g'))"
    return f"CASE WHEN regexp_matches({text}, '[^!-~]') THEN {spaced} ELSE {text} END"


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
        every = stacked({cell: cell for cell in cells}, "raw")
        for mark in ".,":
            decimal = literal(rf"[^{mark}\pL\p{{Sc}}]*\d[{mark}]\d+([eE][-+]?\d+)?")
            if database.execute(
                f"SELECT 1 FROM {every} WHERE contains(cell, '{mark}') AND "
                f"regexp_full_match(cell, {decimal}) AND NOT {_could_group('cell', mark)} LIMIT 1"
            ).fetchone():
                self._proven = mark
                return mark
        # 1,234 is ambiguous. So is 1.234 in a file with semicolons, which suggest decimal commas.
        unclear = _could_group("cell", ".," if source.separator == ";" else ",")
        query = f"SELECT place, role FROM {every} WHERE {unclear} ORDER BY ALL LIMIT 1"
        if not self._proven and (found := database.execute(query).fetchone()):
            advice = "it could have decimals or thousands, so set decimal to ',' or '.'"
            _refuse(database, source, found[0], int(found[1][1:]), advice)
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
