"""A source's cells as numbers, flags and text, or an error that names the column and the row."""

import copy
import re
from collections.abc import Iterable
from itertools import compress
from typing import Literal, NoReturn

from fastvfa.data.cell_values import FALSE, MISSING, MISSING_LABEL, TRUE
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, is_integer, literal, one_row, stacked, types_of
from fastvfa.data.tables.decimals import DecimalMarks, number_in
from fastvfa.data.tables.parsing import EXACT, Parser
from fastvfa.data.tables.source import Source

#: What a column of the observation holds.
type Kind = Literal["number", "category", "vector"]

IF_NAMES = ", or if its values are names, add it to categorical="
# Most columns of text show it in their first rows, and need not be read further.
FIRST_FEW = "(FROM raw LIMIT 200)"
# These only tell the kinds apart. A cell that has the shape may still be refused when it is read.
NUMBER_SHAPE = r"(?i)[-+−]?([\d.,'’ _\x{a0}\x{202f}]*\d[.,]?(e[-+]?\d+)?|inf|infinity)"
VECTOR_SHAPE = r"(?s)([\w.]+\()?\[.*\]([^\]]*\))?|\(.*\d.*,.*\)|\{.*:.*\}"
NUMBER_LIST = re.compile(r"(BOOLEAN|FLOAT|DOUBLE|DECIMAL\(.*\)|\w*INT\w*)((\[\d*\])+)")
ORDERED_TYPE = re.compile(r"FLOAT|DOUBLE|DATE|TIMESTAMP[A-Z_ ]*")


class RawCells:
    """The wanted columns of one source, in the table `raw`.

    `kinds` says what the observation's columns are known to hold. Any "number" may prove not to be.
    """

    def __init__(
        self,
        database: Database,
        source: Source,
        columns: Columns,
        marks: DecimalMarks,
        kinds: list[Kind],
    ) -> None:
        self._database, self._source, self._columns, self._marks = database, source, columns, marks
        self._cells = {role: f"c{source.position(name)}" for role, name in columns.all().items()}
        parser = self._parser(kinds)
        source.load(database, columns, parser)
        self._mark, self._plain = parser.mark, parser.plain
        marks.proven = parser.mark or marks.proven
        types = types_of(database, "raw")
        self._types = {role: types[cell] for role, cell in self._cells.items()}
        # Most columns hold only plain numbers. They are quick to read, and need no other check.
        roles, self._irregular = [*columns.numbers(), *columns.flags()], set[str]()
        roles = [role for role in roles if self._cells[role] not in self._plain]
        texts = [role for role in roles if self._types[role] == "VARCHAR"]
        for rows, some in ((FIRST_FEW, texts), ("raw", roles)):
            if some := [role for role in some if role not in self._irregular]:
                tests = ", ".join(map(self._is_irregular, some))
                self._irregular.update(
                    compress(some, one_row(database, f"SELECT {tests} FROM {rows}"))
                )

    def _parser(self, kinds: list[Kind]) -> Parser:
        columns = self._columns

        def cells(roles: Iterable[str]) -> set[str]:
            return {self._cells[role] for role in roles}

        observed = [cells(columns.observed(at)) for at in range(len(kinds))]
        texts = [own for own, kind in zip(observed, kinds, strict=True) if kind != "number"]
        flags = cells(columns.flags())
        others = cells(columns.labels()).union(*texts, flags & cells(columns.numbers()))
        return Parser(self._marks, observed, flags, others)

    def _is_irregular(self, role: str) -> str:
        cell, kind = self._cells[role], self._types[role]
        if kind == "DOUBLE" or is_integer(kind):  # DuckDB counts NaN as the greatest number.
            return f"max(abs({cell}::DOUBLE)) >= {EXACT}"
        return f"count({cell}) > coalesce(count_if(abs(TRY_CAST({cell} AS DOUBLE)) < {EXACT}), 0)"

    def has_numbers_as_text(self, kinds: list[Kind]) -> bool:
        """Whether what `converted` gives is too slow to be run more than once."""
        roles = [*self._numbers(kinds), *self._columns.flags()]
        return any(self._types[role] == "VARCHAR" for role in roles)

    def _numbers(self, kinds: list[Kind]) -> list[str]:
        columns = self._columns
        others = {r for at, x in enumerate(kinds) if x != "number" for r in columns.observed(at)}
        return [role for role in columns.numbers() if role not in others]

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
        for rows in (FIRST_FEW, "raw"):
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

    def converted(self, kinds: list[Kind], labels_as_text: bool = False) -> dict[str, str]:
        """For each column, SQL that reads it from `raw`. An empty cell is NULL.

        Categories and printed vectors stay text, and so do labels that have no better type. Beside
        an action is `action_mark`, the decimal mark of any number that it spells.
        """
        columns = self._columns
        observed = {role: kind for at, kind in enumerate(kinds) for role in columns.observed(at)}
        texts = {role: c for role, c in self._cells.items() if self._types[role] == "VARCHAR"}
        numbers = [texts[role] for role in self._numbers(kinds) if role in texts]
        mark = self._mark or self._mark_of(self._marks, numbers)

        sql, unreadable, labels, flags = {}, {}, columns.labels(), columns.flags()
        for role, cell in self._cells.items():
            text, listed = f"{cell}::VARCHAR", NUMBER_LIST.fullmatch(self._types[role])
            if role in labels:
                sql[role] = self._label(role, labels_as_text)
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
                if cell not in self._plain and (role in flags or not is_plain):
                    fits = f"{number} IN (0, 1)" if role in flags else f"isfinite({number})"
                    unreadable[role] = (
                        f"CASE WHEN {fits} THEN false ELSE lower({text}) NOT IN {MISSING} END"
                    )
        self._check(unreadable)

        if "action" in texts:
            # Names such as 1.1 and 1.2 must not decide how the other columns are read.
            sql["action_mark"] = literal(self._mark_of(copy.copy(self._marks), [texts["action"]]))
        elif "action" in sql:
            sql["action_mark"] = "NULL::VARCHAR"
        return sql

    def _label(self, role: str, as_text: bool) -> str:
        """SQL for an action, an episode or a time."""
        cell, kind = self._cells[role], self._types[role]
        if not as_text and is_integer(kind):
            return cell
        if not as_text and role == "time" and ORDERED_TYPE.fullmatch(kind):
            return f"nullif({cell}, 'nan')" if kind in ("FLOAT", "DOUBLE") else cell
        text = f"{cell}::VARCHAR"
        label = _tidy(text) if role == "episode" and kind == "VARCHAR" else text
        longest = max(map(len, MISSING_LABEL))
        return (
            f"CASE WHEN strlen({text}) > {longest} OR lower({text}) NOT IN {MISSING_LABEL} "
            f"THEN {label} END"
        )

    def _mark_of(self, marks: DecimalMarks, cells: list[str]) -> str:
        return marks.of(self._database, cells, self._source.separator, self._refuse)

    def _check(self, unreadable: dict[str, str]) -> None:
        """Refuse the first cell that cannot be read, given SQL that finds those of each column."""
        each = ", ".join(f"min(CASE WHEN {bad} THEN row END)" for bad in unreadable.values())
        firsts = one_row(self._database, f"SELECT {each} FROM raw") if each else ()
        if failures := [(row, role) for row, role in zip(firsts, unreadable, strict=True) if row]:
            row, role = min(failures)
            expected = "true or false" if role in self._columns.flags() else "a finite number"
            expected += " of the steps that gamma is for" * (role == "elapsed")
            # Only a log has a reward. A model that predicts already knows its kinds of column.
            expected += IF_NAMES * bool(role.startswith(("obs", "next")) and self._columns.reward)
            self._refuse(row, self._cells[role], f"expected {expected}")

    def _refuse(self, row: int, cell: str, advice: str) -> NoReturn:
        source, query = self._source, f"SELECT {cell}::VARCHAR FROM raw WHERE row = {row}"
        (text,) = one_row(self._database, query)
        raise ValueError(
            f"{source.label}, row {row}, column {source.names[int(cell[1:]) - 1]!r}: cannot read "
            f"{text[:80]!r}; {advice}"
        )


def _tidy(text: str) -> str:
    """SQL for what `by_name.tidy` does, as a log may have too many episodes to do it in Python."""
    joined = f"replace(nfc_normalize({text}), chr(8203), '')"
    spaced = rf"trim(regexp_replace({joined}, '[\s\pZ]+', ' ', 'g'))"
    return f"CASE WHEN regexp_matches({text}, '[^!-~]') THEN {spaced} ELSE {text} END"


def could_be_number(cell: str) -> str:
    """SQL for whether a text is a number with either decimal mark, a flag or a missing value."""
    readings = ", ".join(_number_or_flag(cell, mark) for mark in ".,")
    return f"(coalesce({readings}) IS NOT NULL OR lower({cell}) IN {MISSING})"


def _number_or_flag(cell: str, mark: str) -> str:
    words = f"CASE WHEN lower({cell}) IN {TRUE} THEN 1 WHEN lower({cell}) IN {FALSE} THEN 0 END"
    return f"coalesce({number_in(cell, mark)}, {words})"


def first_row(database: Database, condition: str) -> int | None:
    """The number of the first row of `raw` that meets `condition`, if one does."""
    row: int | None = one_row(database, f"SELECT min(row) FROM raw WHERE {condition}")[0]
    return row
