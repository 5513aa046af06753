"""A source's cells as numbers, flags and labels, or an error that names the column and the row."""

from typing import NoReturn

from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, literal
from fastvfa.data.tables.sources import Source

MISSING = "('', 'na', 'n/a', 'nan', 'null', 'none', '#n/a')"
TRUE, FALSE = "('true', 't', 'yes', 'y')", "('false', 'f', 'no', 'n')"


def load_raw(database: Database, source: Source) -> None:
    """Fill the table `raw` with c1, c2, … and `row`, which counts from 1 below the header."""
    cells = [
        f"nullif(trim(#{at}, ' ' || chr(9) || chr(160)), '')" if kind == "VARCHAR" else f"#{at}"
        for at, kind in enumerate(source.types, 1)
    ]
    named = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells, 1))
    filled = " OR ".join(f"c{at} IS NOT NULL" for at in range(1, len(cells) + 1))
    database.execute(
        f"CREATE OR REPLACE TABLE raw AS FROM (SELECT row_number() OVER () AS row, {named} FROM "
        f"{source.query}) WHERE {filled}"
    )
    if len(source.types) > len(source.names):
        # A cell past the header's last means that the row's cells have shifted.
        row = _first_row(database, f"c{len(source.types)} IS NOT NULL")
        if row is not None:
            raise ValueError(
                f"{source.label}, row {row}: it has more cells than the header; quote any that "
                "hold the separator"
            )


def converted(
    database: Database, source: Source, columns: Columns, decimal: str | None
) -> dict[str, str]:
    """For each column, SQL that reads it from `raw`. An empty cell is NULL."""
    where = {role: source.position(name) for role, name in columns.all().items()}
    texts = {role: f"c{at}" for role, at in where.items() if source.types[at - 1] == "VARCHAR"}
    written = [texts[role] for role in columns.numbers() if role in texts]
    mark = decimal or _decimal_mark(database, source, written)

    sql, unreadable = {}, {}
    for role, at in where.items():
        cell = f"c{at}"
        if role in columns.labels():
            sql[role] = f"{cell}::VARCHAR" if role in texts else f"nullif({cell}::VARCHAR, 'nan')"
            continue
        number = _number(cell, mark) if role in texts else f"TRY_CAST({cell} AS DOUBLE)"
        sql[role] = f"nullif({number}, 'nan'::DOUBLE)"
        fits = f"{sql[role]} IN (0, 1)" if role in columns.flags() else f"isfinite({sql[role]})"
        unreadable[role] = (
            f"CASE WHEN {fits} THEN false ELSE lower({cell}::VARCHAR) NOT IN {MISSING} END"
        )

    firsts = database.execute(
        f"SELECT {', '.join(f'min(row) FILTER ({bad})' for bad in unreadable.values())} FROM raw"
    ).fetchone()
    for row, role in sorted(
        (row, role) for row, role in zip(firsts, unreadable, strict=True) if row
    ):
        expected = "true or false" if role in columns.flags() else "a finite number"
        _refuse(database, source, row, where[role], f"expected {expected}")
    return sql


def _number(cell: str, mark: str) -> str:
    """Digits may be grouped by the other mark, by spaces or by apostrophes."""
    group = ".,"[mark == "."]
    tidy = f"replace({cell}, chr(8722), '-')"
    grouped = literal(rf"[-+]?[1-9]\d{{0,2}}([{group} '’\x{{a0}}\x{{202f}}]\d{{3}})+([{mark}]\d*)?")
    bare = f"regexp_replace({tidy}, {literal(f'[^-+0-9{mark}]')}, '', 'g')"
    plain = (
        f"CASE WHEN regexp_full_match({tidy}, {grouped}) THEN {bare} WHEN NOT contains({cell}, "
        f"'{group}') THEN {tidy} END"
    )
    words = f"CASE WHEN lower({cell}) IN {TRUE} THEN 1 WHEN lower({cell}) IN {FALSE} THEN 0 END"
    slow = f"TRY_CAST(replace({plain}, ',', '.') AS DOUBLE), {words}"
    return f"coalesce(TRY_CAST({cell} AS DOUBLE), {slow})" if mark == "." else f"coalesce({slow})"


def _decimal_mark(database: Database, source: Source, cells: list[str]) -> str:
    """The mark that some cell proves to be the decimal one. 1,234 alone proves nothing."""
    if not cells or _first_row(database, " OR ".join(f"contains({c}, ',')" for c in cells)) is None:
        return "."
    for mark in ".,":
        decimal = literal(rf"[^{mark}]*\d[{mark}]\d+([eE][-+]?\d+)?")
        could_group = literal(rf"\D?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
        proofs = (
            f"(regexp_full_match({c}, {decimal}) AND NOT regexp_full_match({c}, {could_group}))"
            for c in cells
        )
        if _first_row(database, " OR ".join(proofs)) is not None:
            return mark
    for cell in cells:
        row = _first_row(database, rf"regexp_full_match({cell}, '\D?\d+,\d{{3}}')")
        if row is not None:
            _refuse(
                database,
                source,
                row,
                int(cell[1:]),
                "its comma could be a decimal mark or a separator of thousands, so set decimal "
                "to ',' or '.'",
            )
    return "."


def _first_row(database: Database, condition: str) -> int | None:
    row: int | None = database.execute(f"SELECT min(row) FROM raw WHERE {condition}").fetchone()[0]
    return row


def _refuse(database: Database, source: Source, row: int, at: int, advice: str) -> NoReturn:
    (cell,) = database.execute(f"SELECT c{at}::VARCHAR FROM raw WHERE row = {row}").fetchone()
    raise ValueError(
        f"{source.label}, row {row}, column {source.names[at - 1]!r}: cannot read {cell[:80]!r}; "
        f"{advice}"
    )
