"""A table with a learner's predictions added to each row."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers
from fastvfa.data.by_name import find_name, plain
from fastvfa.data.cell_values import has_parts
from fastvfa.data.encoded_columns import CategoryColumn, Flags
from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.tables.arrow import Array, Schema, Table, cast, common_type, import_arrow, take
from fastvfa.data.tables.cells import Kind, RawCells
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, one_row, open_database
from fastvfa.data.tables.decimals import DecimalMarks
from fastvfa.data.tables.outputs import write_table
from fastvfa.data.tables.source import File, rows_at_once
from fastvfa.data.tables.sources import open_files


@dataclass(frozen=True)
class Model:
    """What is needed of a learner to add its predictions to a table."""

    encoding: ObsEncoding
    #: Gives the columns to add, from observations, which of them are doubtful, and any masks.
    predict: Callable[[Floats, Flags, Flags | None], dict[str, NDArray[Any]]]
    #: Moves observations to ones that it can take, and marks each cell that it moves as unknown.
    #: It is None for a learner that knows no value to stand in for an empty cell.
    keep_within: Callable[[Floats, Flags], Floats] | None
    masks: list[str]  # in the order of the actions
    needs_masks: bool  # or else they are used only if the table has them


def write_predictions(
    model: Model, source: str, out: IO[bytes], ending: str, decimal: str | None, encoding: str
) -> None:
    """Write the table `source` to `out`, with the model's columns and any `warning` added.

    `ending` gives the format. Every row is predicted before the first is written, so that an error
    leaves no partial result.
    """
    pa, marks = import_arrow(), DecimalMarks(decimal)
    columns = Columns(model.encoding.columns, mask=model.masks or None)
    with open_database() as database:
        sources = list(open_files(database, source, columns, encoding))
        has_masks = any(find_name(name, one.names) for name in model.masks for one in sources)
        columns = columns if model.needs_masks or has_masks else replace(columns, mask=None)
        for file, opened in enumerate(sources):
            added = _predict_all(database, model, file, opened, columns, marks)
        warned = f"FROM predicted WHERE p{len(added) - 1} IS NOT NULL LIMIT 1"
        if not database.execute(warned).fetchall():
            added.pop()
            database.execute(f"ALTER TABLE predicted DROP COLUMN p{len(added)}")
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
    database: Database, model: Model, file: int, source: File, columns: Columns, marks: DecimalMarks
) -> list[str]:
    """Add the source's predictions to the table `predicted` as p0, p1, …; return their names."""
    kinds: list[Kind] = [
        "category" if isinstance(part, CategoryColumn) else "vector" if part.elements else "number"
        for part in model.encoding._parts
    ]
    converted = RawCells(database, source, columns, marks, kinds).converted(kinds)
    selected = ", ".join(f"{sql} AS {role}" for role, sql in converted.items())
    (count,) = one_row(database, "SELECT count(*) FROM raw")
    if not count:
        raise ValueError(f"{source.label} has no rows")
    step = rows_at_once(len(model.encoding.names))
    for first in range(0, count, step):
        within = f"rowid >= {first} AND rowid < {first + step}"
        query = f"SELECT row, {selected} FROM raw WHERE {within}"
        rows, *cells = database.execute(query).fetchnumpy().values()
        added = _predict_rows(model, source.label, rows, cells)
        chunk = {f"p{at}": column for at, column in enumerate(added.values())} | {"row": rows}
        database.register("chunk", import_arrow().table(chunk))
        into = "INSERT INTO predicted" if file or first else "CREATE TABLE predicted AS"
        database.execute(f"{into} SELECT *, {file} AS file FROM chunk")
    return list(added)


def _predict_rows(model: Model, label: str, rows: Integers, cells: list[Any]) -> dict[str, Array]:
    """Return the columns to add, given those of the observation and then any of the mask."""
    pa, encoding, count = import_arrow(), model.encoding, len(model.encoding.columns)
    obs, unknown = encoding._encode_columns(cells[:count], lambda at: f"{label}, row {rows[at]}")
    usable = np.ones(len(rows), bool) if model.keep_within else ~unknown.any(axis=1)
    obs = model.keep_within(obs, unknown) if model.keep_within else obs
    notes, mask = _unknown_cells(encoding, cells, unknown), None
    if cells[count:]:
        flags = np.ma.column_stack(cells[count:])
        # An action is not taken unless it is known to be allowed.
        mask = np.ma.filled(flags, 0) == 1
        for row, at in np.argwhere(np.ma.getmaskarray(flags)).tolist():
            notes.setdefault(row, []).append(f"column {model.masks[at]!r} is empty")
        for row in np.flatnonzero(~mask.any(axis=1)).tolist():
            notes.setdefault(row, []).append("no action is allowed")
        usable &= mask.any(axis=1)
    try:
        doubtful = np.asarray(unknown[usable].any(axis=1))
        added = model.predict(obs[usable], doubtful, None if mask is None else mask[usable])
    except ValueError as error:
        # The learner names a position in this chunk, so name the table's row and column.
        place, _, cause = str(error).removeprefix("row ").partition(": ")
        if not place.isdigit():
            raise
        for d, name in enumerate(encoding.names):
            cause = cause.replace(f"dimension {d} of the observation", f"column {name!r}")
        raise ValueError(f"{label}, row {rows[usable][int(place)]}: {cause}") from None
    # With from_pandas, a NaN becomes an empty cell. So does each cell of a row that was left out.
    places = pa.array(np.cumsum(usable) - 1, mask=~usable)
    arrays = {name: pa.array(x, from_pandas=True).take(places) for name, x in added.items()}
    if "supported" in arrays:
        arrays["supported"] = arrays["supported"].fill_null(False)
    warning = np.full(len(rows), None)
    warning[list(notes)] = ["; ".join(causes) for causes in notes.values()]
    return arrays | {"warning": pa.array(warning, pa.large_string())}


def _unknown_cells(encoding: ObsEncoding, cells: list[Any], unknown: Flags) -> dict[int, list[str]]:
    """For each row that has unknown cells, say what is wrong with them."""
    notes: dict[int, list[str]] = {}
    describe = functools.cache(encoding._describe)
    for at in np.flatnonzero(unknown.any(axis=0)).tolist():
        rows = np.flatnonzero(unknown[:, at])
        for row, cell in zip(rows.tolist(), cells[at][rows].tolist(), strict=True):
            note = encoding._describe(at, cell) if has_parts(cell) else describe(at, cell)
            notes.setdefault(row, []).append(note)
    return notes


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
    counts = (Counter(map(plain, own)) for own in all_names)
    rivals = {name for count in counts for name in count if count[name] > 1}
    first: dict[str, str] = {}
    return [
        [n if plain(n) in rivals else first.setdefault(plain(n), n) for n in own]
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
