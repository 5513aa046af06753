"""The data frames of pandas, Polars and Arrow."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fastvfa._arguments import Integers
from fastvfa.data.tables.arrow import Array, import_arrow, take
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.objects import from_objects
from fastvfa.data.tables.typed import TypedSource

# Reads one column, given its index, the rows to take (None for all) and whether it holds names.
type ReadColumn = Callable[[int, Integers | None, bool], Array]


def open_frame(frame: Any, columns: Columns) -> Frame:
    """The frame as a source. It is not changed, and none of its libraries is imported."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return Frame([*map(str, frame.columns)], partial(_of_pandas, frame), columns)
    if hasattr(frame, "lazy"):
        frame = frame.lazy().collect()
        return Frame(frame.columns, partial(_of_polars, frame), columns)
    if hasattr(frame, "__arrow_c_stream__"):
        table = frame if hasattr(frame, "column_names") else import_arrow().table(frame)
        return Frame(table.column_names, partial(_of_arrow, table), columns)
    raise TypeError(
        "source must be a path, a glob, or a pandas, Polars or Arrow table, got "
        f"{type(frame).__name__}"
    )


class Frame(TypedSource):
    """A table in memory, which is converted one column at a time."""

    def __init__(self, header: list[str], read_column: ReadColumn, columns: Columns) -> None:
        super().__init__("the table", header, {})
        self._read_column = read_column
        names = [columns.action, columns.episode]
        names += [n for at in columns.categorical_positions for n in columns.observed(at).values()]
        self._of_names = {self.position(name) for name in names if name}

    def _read(self, positions: list[int], rows: Integers | None = None) -> Iterator[list[Array]]:
        yield [self._read_column(at - 1, rows, at in self._of_names) for at in positions]


def _of_arrow(table: Any, index: int, rows: Integers | None, is_name: bool) -> Array:
    column = table.column(index)
    return column if rows is None else take(import_arrow().table({"c": column}), rows)["c"]


def _of_polars(frame: Any, index: int, rows: Integers | None, is_name: bool) -> Array:
    column = frame.to_series(index)
    column = column if rows is None else column.gather(rows)
    # Arrow has no such types.
    if str(column.dtype) == "Object" or "Int128" in str(column.dtype):
        return from_objects(column.to_list(), is_name)
    return column.to_arrow()


def _of_pandas(frame: Any, index: int, rows: Integers | None, is_name: bool) -> Array:
    return _of_series(frame.iloc[slice(None) if rows is None else rows, index], is_name)


def _of_series(column: Any, is_name: bool) -> Array:
    """A column of pandas, in which NaN and the like are empty cells."""
    pa, kind = import_arrow(), column.dtype.name
    if kind == "category":
        codes = column.cat.codes.to_numpy()
        categories = _of_series(column.cat.categories.to_series(), is_name)
        values = pa.concat_arrays(getattr(categories, "chunks", [categories]) or [pa.nulls(0)])
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    if kind.startswith("Sparse"):
        return _of_series(column.sparse.to_dense(), is_name)
    if kind.startswith("period"):
        column = column.dt.to_timestamp()
    elif kind == "float128":
        column = column.astype(float)
    elif kind.startswith("interval") or not (
        column.dtype.kind in "biufmM" or hasattr(column.array, "__arrow_array__")
    ):
        return from_objects(column.to_numpy(object, na_value=None, copy=True), is_name)
    return pa.array(column)
