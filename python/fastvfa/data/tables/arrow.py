"""Arrow's columns, in types that every version of DuckDB reads without loss."""

import json
from typing import Any

import numpy as np

from fastvfa._arguments import Integers, import_extra
from fastvfa.data.tables.database import Database, types_of

type Array = Any
type Schema = Any
type Table = Any

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def import_arrow(part: str | None = None) -> Any:
    """pyarrow, or one of its modules."""
    pa = import_extra("pyarrow", "tables")
    return import_extra(f"pyarrow.{part}", "tables") if part else pa


def register(database: Database, name: str, columns: dict[str, Array]) -> dict[str, str]:
    """Make `columns` the view `name`. Returns the type that each has there."""
    table = import_arrow().table({cell: readable(column) for cell, column in columns.items()})
    return types_of(database.register(name, table), name)


def readable(column: Array) -> Array:
    """The column itself, or as text if DuckDB would lose some of it or refuse its type."""
    pa, compute = import_arrow(), import_arrow("compute")
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        # Arrow cannot decode every type of value, but can once the values are readable.
        chunks = getattr(column, "chunks", [column]) or [pa.nulls(0, kind)]
        return pa.chunked_array([readable(c.dictionary).take(c.indices) for c in chunks])
    if types.is_run_end_encoded(kind):
        return readable(compute.run_end_decode(column))
    if types.is_float16(kind):
        return column.cast(pa.float32())
    if types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if types.is_timestamp(kind) and kind.tz and kind.unit == "ns":
        in_utc = column.cast(pa.timestamp("ns")).cast(pa.string())
        return compute.binary_join_element_wise(in_utc, "+00", "")
    if types.is_duration(kind):
        return _as_clock(column)
    if _is_plain(kind):
        return column
    as_text = (types.is_null, types.is_string_view, types.is_decimal, types.is_time)
    if any(check(kind) for check in as_text):
        return column.cast(pa.large_string())
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name != "arrow.uuid":
        return readable(column.cast(kind.storage_type))
    return _as_json(column)


def take(table: Table, rows: Integers) -> Table:
    """The given rows, by slices, as Arrow's own `take` refuses types such as Polars' text."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
    slices = [table.slice(run[0], len(run)) for run in runs if len(run)]
    return import_arrow().concat_tables(slices or [table.slice(0, 0)]).combine_chunks()


def common_type(kinds: list[Any]) -> Any:
    """The narrowest type that holds all of `kinds`, which is text if they are too different."""
    pa = import_arrow()
    schemas = [pa.schema([("cell", kind)]) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.large_string()


def cast(column: Array, kind: Any) -> Array:
    """The column in a type that `common_type` chose."""
    pa = import_arrow()
    if column.type == kind:
        return column
    if kind == pa.large_string():
        column = _as_json(column) if pa.types.is_nested(column.type) else readable(column)
    return column.cast(kind)


def _is_plain(kind: Any) -> bool:
    """Whether DuckDB takes the type as it is."""
    pa = import_arrow()
    types = pa.types
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _is_plain(kind.value_type)
    if types.is_timestamp(kind):
        return not kind.tz or kind.unit != "ns"
    if types.is_time(kind):
        return bool(kind.unit != "ns")
    checks = (
        *(types.is_boolean, types.is_integer, types.is_float32, types.is_float64),
        *(types.is_decimal128, types.is_date, types.is_string, types.is_large_string),
        *(types.is_binary, types.is_large_binary, types.is_fixed_size_binary, types.is_interval),
    )
    return any(check(kind) for check in checks)


def _as_json(column: Array) -> Array:
    """A column of any type as text: JSON for the cells that hold others."""
    pa = import_arrow()
    encoder = json.JSONEncoder(ensure_ascii=False, default=str)
    write = encoder.encode if pa.types.is_nested(column.type) else str
    texts = [None if cell is None else write(cell) for cell in column.to_pylist()]
    return pa.array(texts, pa.large_string())


def _as_clock(durations: Array) -> Array:
    """Durations as text such as -27:03:00.000000005, which DuckDB and pandas both read."""
    pa, compute, unit = import_arrow(), import_arrow("compute"), durations.type.unit
    ticks, hour = durations.cast(pa.int64()), 3600 * PER_SECOND[unit]
    size = compute.abs(ticks)
    hours = compute.divide(size, hour)
    rest = compute.subtract(size, compute.multiply(hours, hour)).cast(pa.timestamp(unit))
    return compute.binary_join_element_wise(
        compute.if_else(compute.less(ticks, 0), "-", ""),
        compute.utf8_lpad(hours.cast(pa.string()), 2, "0"),
        compute.utf8_slice_codeunits(rest.cast(pa.string()), len("1970-01-01 00")),
        "",
    )
