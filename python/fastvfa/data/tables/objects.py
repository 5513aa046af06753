"""Columns of Python objects, which may be of several types.

DuckDB would choose a type from a sample of the cells and force the rest into it, and Arrow would
choose one from the first cells.
"""

import datetime
import json
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastvfa.data.cell_values import as_list, has_parts
from fastvfa.data.tables.arrow import Array, import_arrow

NUMBERS = (Real, Decimal, np.bool_)


def from_objects(objects: Iterable[Any], is_name: bool) -> Array:
    """Numbers where that loses nothing, and otherwise text, to be read as a CSV file's is.

    `is_name` is for a column whose text is shown to the user, such as that of the actions.
    """
    pa, cells = import_arrow(), list(objects)
    kinds = set(map(type, cells)) - {type(None)}
    if all(issubclass(kind, str) for kind in kinds):
        return pa.array(cells, pa.large_string())
    if kinds <= {bool, np.bool_}:
        return pa.array(cells, pa.bool_())
    if all(issubclass(kind, datetime.timedelta | np.timedelta64) for kind in kinds):
        # Only the timedeltas of pandas have nanoseconds, which NumPy would not ask them for.
        durations = [cell.to_numpy() if hasattr(cell, "to_numpy") else cell for cell in cells]
        return pa.array(np.array(durations, "timedelta64[ns]"), from_pandas=True)
    if kinds <= {list, tuple, np.ndarray} and not is_name:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, pa.large_list(pa.float64()))
    elif kinds == {int}:
        with suppress(OverflowError):
            return pa.array(cells, pa.int64())
    elif all(issubclass(kind, NUMBERS) for kind in kinds):
        floats = np.array(cells, dtype=float)
        # A double can merge large ids, or times with nanoseconds.
        large = np.flatnonzero(abs(floats) > 1e6)
        if len({cells[at] for at in large}) == len(np.unique(floats[large])):
            return pa.array(floats, from_pandas=True)
    return pa.array([None if c is None else _text(c, is_name) for c in cells], pa.large_string())


def _for_json(value: Any) -> Any:
    if has_parts(value) and not isinstance(value, set | frozenset):
        return as_list(value)
    return float(value) if isinstance(value, NUMBERS) else str(value)


def _text(cell: Any, is_name: bool) -> str:
    """A cell as text, which is the same for equal numbers of any type."""
    if hasattr(cell, "to_timestamp") and hasattr(cell, "ordinal"):  # a period of pandas
        return str(cell.to_timestamp())
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if has_parts(cell) and not is_name:
        with suppress(TypeError, ValueError):  # NumPy would print only some of the digits.
            return json.dumps(cell, default=_for_json)
    if isinstance(cell, bool) or not isinstance(cell, Real | Decimal):
        return str(cell)
    if isinstance(cell, Integral) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    number = cell if isinstance(cell, Decimal) else Decimal(repr(float(cell)))
    if not number.is_finite():
        return str(float(number))
    whole, _, fraction = f"{number:f}".partition(".")
    if not (fraction := fraction.rstrip("0")):
        return whole
    # 15e-1 has no point, so it is read correctly even in a column with decimal commas. A name keeps
    # its point, and so does a number too precise for a double, such as a time with nanoseconds.
    if is_name or Decimal(repr(float(number))) != number:
        return f"{whole}.{fraction}"
    return f"{whole}{fraction}e-{len(fraction)}"
