"""A table with a learner's predictions added to each row."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastvfa.data.tables import cells
from fastvfa.data.tables.arrow import Schema, Table, cast, common_type, import_arrow, take
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, open_database
from fastvfa.data.tables.outputs import write_table
from fastvfa.data.tables.source import File
from fastvfa.data.tables.sources import open_files

Predict: TypeAlias = Callable[[NDArray[Any]], dict[str, NDArray[Any]]]

CHUNK_ROWS = 500_000


def write_predictions(
    predict: Predict,
    obs_names: list[str],
    source: str,
    out: IO[bytes],
    ending: str,
    decimal: str | None,
    encoding: str,
) -> None:
    """Write the table `source` to `out`, with the columns that `predict` makes of its observations.

    `ending` gives the format. Every row is predicted before the first is written, so that an error
    leaves no partial result.
    """
    pa, marks, columns = import_arrow(), cells.DecimalMarks(decimal), Columns(obs_names)
    with open_database() as database:
        sources = list(open_files(database, source, columns, encoding))
        for file, opened in enumerate(sources):
            added = _predict_all(database, predict, file, opened, columns, marks)
        names = _output_names(sources)
        fields = _merged_fields(sources, names)
        taken = {field.name.casefold() for field in fields}
        for name, field in zip(added, _predicted(database, "false").schema, strict=False):
            while name.casefold() in taken:
                name = f"predicted_{name}"
            fields.append(field.with_name(name))
        schema = pa.schema(fields)
        tables = (
            table
            for file, opened in enumerate(sources)
            for table in _joined(database, file, opened, names[file], schema)
        )
        # The table's own cells stay as they were written, so the new ones must match them.
        comma_separator = sources[-1].separator if marks.is_comma else None
        write_table(database, schema, tables, out, ending, comma_separator)


def _predict_all(
    database: Database,
    predict: Predict,
    file: int,
    source: File,
    columns: Columns,
    marks: cells.DecimalMarks,
) -> list[str]:
    """Add the source's predictions to the table `predicted` as p0, p1, …; return their names."""
    source.load(database, columns)
    converted = cells.converted(database, source, columns, marks)
    selected, pa = ", ".join(f"{sql} AS {role}" for role, sql in converted.items()), import_arrow()
    (count,) = database.execute("SELECT count(*) FROM raw").fetchone()
    if not count:
        raise ValueError(f"{source.label} has no rows")
    for first in range(0, count, CHUNK_ROWS):
        within = f"rowid >= {first} AND rowid < {first + CHUNK_ROWS}"
        got = database.execute(f"SELECT row, {selected} FROM raw WHERE {within}").fetchnumpy()
        rows, obs = got.pop("row"), np.ma.column_stack(list(got.values()))
        for at, dimension in np.argwhere(np.ma.getmaskarray(obs))[:1]:
            cell = f"{source.label}, row {rows[at]}, column {columns.obs[dimension]!r}"
            raise ValueError(f"{cell}: the cell is empty")
        try:
            added = predict(obs.data)
        except ValueError as error:
            # The learner names a position in this chunk, so name the table's row and column.
            at, _, cause = str(error).removeprefix("row ").partition(": ")
            if not at.isdigit():
                raise
            for d, name in enumerate(columns.obs):
                cause = cause.replace(f"dimension {d} of the observation", f"column {name!r}")
            raise ValueError(f"{source.label}, row {rows[int(at)]}: {cause}") from None
        chunk = {f"p{at}": column for at, column in enumerate(added.values())} | {"row": rows}
        # With from_pandas, a NaN becomes an empty cell.
        arrays = {name: pa.array(column, from_pandas=True) for name, column in chunk.items()}
        database.register("chunk", pa.table(arrays))
        into = "INSERT INTO predicted" if file or first else "CREATE TABLE predicted AS"
        database.execute(f"{into} SELECT *, {file} AS file FROM chunk")
    return list(added)


def _predicted(database: Database, condition: str) -> Table:
    """The rows of `predicted` that meet `condition`, in order, with `row` as the last column."""
    query = f"SELECT * EXCLUDE file FROM predicted WHERE {condition} ORDER BY row"
    return import_arrow().table(database.sql(query))


def _output_names(sources: list[File]) -> list[list[str]]:
    """For each source, a different name for each column.

    Files may spell a column in different letter cases, unless some file has both spellings.
    """
    all_names = []
    for source in sources:
        names: dict[str, None] = {}
        own = set(source.names)
        for at, name in enumerate(source.names, 1):
            unique, repeats = name or f"column{at}", 0
            while unique in names or (unique != name and unique in own):
                repeats += 1
                unique = f"{name or f'column{at}'}_{repeats}"
            names[unique] = None
        all_names.append(list(names))
    counts = (Counter(map(str.casefold, own)) for own in all_names)
    rivals = {name for count in counts for name in count if count[name] > 1}
    first: dict[str, str] = {}
    return [
        [n if n.casefold() in rivals else first.setdefault(n.casefold(), n) for n in own]
        for own in all_names
    ]


def _merged_fields(sources: list[File], names: list[list[str]]) -> list[Any]:
    """Every column that any source has, with a type that holds its cells from them all."""
    found: dict[str, list[Any]] = {}
    for source, own in zip(sources, names, strict=True):
        for name, field in zip(own, source.schema(), strict=True):
            found.setdefault(name, []).append(field.with_name(name).with_nullable(True))
    return [
        fields[0].with_type(common_type([field.type for field in fields]))
        for fields in found.values()
    ]


def _joined(
    database: Database, file: int, source: File, names: list[str], schema: Schema
) -> Iterator[Table]:
    """A source's rows, less the empty ones, beside their predictions."""
    pa, first = import_arrow(), 1
    for table in source.tables(database):
        end = first + len(table)
        rows = f"file = {file} AND row >= {first} AND row < {end}"
        *added, row = _predicted(database, rows).columns
        if len(row) < len(table):
            table = take(table, row.to_numpy() - first)
        first = end
        own = dict(zip(names, table.columns, strict=True))
        columns = [
            cast(own[field.name], field.type)
            if field.name in own
            else pa.nulls(len(row), field.type)
            for field in list(schema)[: -len(added)]
        ]
        yield pa.table(columns + added, schema=schema)
