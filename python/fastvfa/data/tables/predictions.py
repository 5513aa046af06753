"""A table with a learner's predictions added to each row."""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastvfa.data.tables import cells
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, identifier, literal, open_database
from fastvfa.data.tables.sources import Source, check_not_a_source, open_sources
from fastvfa.saving.atomic import replacing

Predict: TypeAlias = Callable[[NDArray[Any]], dict[str, NDArray[Any]]]

CHUNK_ROWS = 500_000


def write_predictions(
    predict: Predict,
    obs_names: list[str],
    source: str,
    out: str | None,
    decimal: str | None,
    encoding: str,
) -> None:
    """`predict` turns observations into new columns. No `out` means CSV on standard output."""
    check_not_a_source(out, source)
    marks = cells.DecimalMarks(decimal)
    with open_database() as database:
        for file, opened in enumerate(open_sources(database, source, obs_names, encoding)):
            cells.load_raw(database, opened)
            added = _predict_all(database, predict, opened, Columns(obs_names), marks)
            own = [
                f"c{at} AS {identifier(name or f'column{at}')}"
                for at, name in enumerate(opened.names, 1)
            ]
            taken = {name.casefold() for name in opened.names}
            added = [f"predicted_{name}" if name.casefold() in taken else name for name in added]
            new = [f"p{at} AS {identifier(name)}" for at, name in enumerate(added)]
            joined = (
                f"SELECT {', '.join(own + new)} FROM raw JOIN predicted USING (row) ORDER BY row"
            )
            database.execute(
                f"{'INSERT INTO result BY NAME' if file else 'CREATE TABLE result AS'} {joined}"
            )
        # The table's own cells stay as they were written, so the new ones must match them.
        comma_separator = opened.separator if marks.is_comma else None
        if out is not None:
            with replacing(out) as scratch:
                _write(
                    database, scratch, out.lower().endswith((".parquet", ".pq")), comma_separator
                )
            return
        with tempfile.TemporaryDirectory() as folder:
            _write(database, Path(folder, "result.csv"), False, comma_separator)
            with Path(folder, "result.csv").open(encoding="utf-8") as text:
                shutil.copyfileobj(text, sys.stdout)


def _predict_all(
    database: Database,
    predict: Predict,
    source: Source,
    columns: Columns,
    marks: cells.DecimalMarks,
) -> list[str]:
    """Fills `predicted` with columns p0, p1, …, and returns their names."""
    selected = ", ".join(
        f"{sql} AS {role}"
        for role, sql in cells.converted(database, source, columns, marks).items()
    )
    (count,) = database.execute("SELECT count(*) FROM raw").fetchone()
    if not count:
        raise ValueError(f"{source.label} has no rows")
    for first in range(0, count, CHUNK_ROWS):
        got = database.execute(
            f"SELECT row, {selected} FROM raw WHERE rowid >= {first} AND rowid < "
            f"{first + CHUNK_ROWS}"
        ).fetchnumpy()
        rows, obs = got.pop("row"), np.ma.column_stack(list(got.values()))
        for at, dimension in np.argwhere(np.ma.getmaskarray(obs))[:1]:
            raise ValueError(
                f"{source.label}, row {rows[at]}, column {columns.obs[dimension]!r}: the cell is "
                "empty"
            )
        try:
            added = predict(obs.data)
        except ValueError as error:
            at, _, cause = str(error).removeprefix("row ").partition(": ")
            cause = re.sub(
                r"dimension (\d+) of the observation",
                lambda m: f"column {columns.obs[int(m[1])]!r}",
                cause,
            )
            raise ValueError(
                f"{source.label}, row {rows[int(at)]}: {cause}" if at.isdigit() else str(error)
            ) from None
        database.register(
            "chunk", {"row": rows, **{f"p{at}": column for at, column in enumerate(added.values())}}
        )
        database.execute(
            f"{'INSERT INTO predicted' if first else 'CREATE OR REPLACE TABLE predicted AS'} "
            "FROM chunk"
        )
    return list(added)


def _write(database: Database, path: Path, parquet: bool, comma_separator: str | None) -> None:
    """With a `comma_separator`, a CSV has that between its cells and commas in its numbers."""
    selected, options = "*", "FORMAT parquet"
    if not parquet:
        result, columns = database.table("result"), []
        for name, kind in zip(result.columns, result.types, strict=True):
            cell = f"{identifier(name)}::VARCHAR"
            if comma_separator and str(kind) == "DOUBLE":
                cell = f"replace({cell}, '.', ',')"
            # A spreadsheet would run text that starts like a formula, unless an apostrophe leads.
            columns.append(f"{_as_text(cell)} AS {identifier(_header(name))}")
        selected = ", ".join(columns)
        options = f"FORMAT csv, HEADER, DELIMITER {literal(comma_separator or ',')}"
    database.execute(
        f"COPY (SELECT {selected} FROM result) TO {literal(str(path))} ({options}, USE_TMP_FILE "
        "false)"
    )


def _as_text(cell: str) -> str:
    formula = (
        rf"regexp_matches({cell}, '^[-+=@\t\r]') AND NOT regexp_full_match({cell}, "
        r"'[-+][0-9.,]+([eE][-+]?\d+)?')"
    )
    return f"CASE WHEN {formula} THEN '''' || {cell} ELSE {cell} END"


def _header(name: str) -> str:
    return "'" + name if name.startswith(tuple("-+=@\t\r")) else name
