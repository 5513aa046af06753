"""What the cells of a column in memory stand for: numbers, vectors or categories."""

import ast
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats
from fastvfa.data.by_name import plain

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a")
MISSING_LABEL = ("na", "n/a", "nan", "null", "#n/a")  # "none" is a usual name for an action
TRUE, FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")

_WORDS = dict.fromkeys(MISSING, math.nan) | dict.fromkeys(TRUE, 1.0) | dict.fromkeys(FALSE, 0.0)
_DECIMAL = re.compile(r"(?:\+|(-))?0*([0-9]+?)(?:\.0*|(\.[0-9]*[1-9])0*)?")
# What NumPy and PyTorch print around the numbers, as in array([1., 2.]) or [np.float32(1.5)].
_CALL = re.compile(r"[A-Za-z][\w.]*\(|,\s*dtype=[\w.]+")
_NO_BRACKETS = str.maketrans("[]()", "    ")


class CellError(ValueError):
    """A cell that cannot be read. The caller knows its column, and how its rows are counted."""

    def __init__(self, row: int, cell: Any, expected: str) -> None:
        super().__init__(f"cannot read {str(cell)[:80]!r}; expected {expected}")
        self.row = row


def is_empty(cell: Any) -> bool:
    """Whether a cell is None, blank, or what NumPy or pandas puts in place of a value."""
    if isinstance(cell, str):
        return plain(cell) in MISSING
    return not has_parts(cell) and str(cell) in ("None", "nan", "NaN", "<NA>", "NaT", "--")


def has_parts(cell: Any) -> bool:
    """Whether a value is a list, an array, a dict or the like, and not a number or a text."""
    is_sized = hasattr(cell, "__len__") and not isinstance(cell, str | bytes)
    return is_sized and getattr(cell, "ndim", 1) > 0


def as_list(column: Any) -> list[Any]:
    """The cells of any library's column. Going through NumPy would round ids beside a null."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(column)


def dictionary_indices(column: Any) -> NDArray[Any]:
    """Those of an Arrow dictionary, which must have no nulls. `to_numpy` would import pandas."""
    return np.from_dlpack(column.indices)


def category_key(cell: Any) -> str:
    """Return a text that is the same for all spellings of a category, such as 7, 7.0 and "07"."""
    if not isinstance(cell, str) and is_empty(cell):
        return ""
    text = plain(cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell))
    number = _DECIMAL.fullmatch(text)
    return "".join(number.groups("")) if number else text


def map_cells(read: Callable[[Any], float], cells: list[Any], expected: str) -> Floats:
    """Apply `read` once to each different cell."""
    try:
        values = {cell: read(cell) for cell in set(cells)}
    except ValueError, TypeError, OverflowError:
        for row, cell in enumerate(cells):
            try:
                hash(cell), read(cell)
            except ValueError, TypeError, OverflowError:
                raise CellError(row, cell, expected) from None
        raise
    return np.fromiter(map(values.__getitem__, cells), float, len(cells))


def read_numbers(column: Any) -> Floats:
    """Return a column's numbers, with NaN for each empty cell."""
    # NumPy would turn a list's numbers into text if it held any, and refuse one that is ragged.
    # It would also put a number in place of each null of an Arrow dictionary.
    is_dictionary = hasattr(getattr(column, "type", None), "index_type")
    array = None if is_dictionary or isinstance(column, list | tuple) else np.asanyarray(column)
    if array is not None and array.ndim == 1 and array.dtype.kind in "biuf":
        return _finite(np.ma.filled(array.astype(float, copy=False), np.nan))
    if array is not None and array.dtype.kind in "mM" and len(array):
        raise CellError(0, array[0], "a finite number")
    return _finite(map_cells(_number, as_list(column), "a finite number"))


def read_vectors(column: Any, elements: Sequence[str]) -> Floats:
    """Return a column of vectors as a matrix, with NaN for each empty cell or element."""
    cells, width, has_keys = as_list(column), len(elements), elements[0].startswith(".")
    if {*map(type, cells)} <= {list, tuple, np.ndarray}:
        with suppress(ValueError, TypeError, OverflowError):
            return _finite(np.array(cells, float).reshape(len(cells), width))
    values = np.full((len(cells), width), np.nan)
    expected = f"the numbers {', '.join(e.removeprefix('.') for e in elements[:9])}"
    for row, cell in enumerate(cells):
        if is_empty(cell):
            continue
        try:
            parsed = _parsed(cell)
            numbers = _by_key(parsed, elements) if isinstance(parsed, Mapping) else _flat(parsed)
            if len(numbers) != width:
                raise ValueError
            values[row] = numbers
        except ValueError, TypeError, OverflowError:
            advice = expected if has_keys else f"a vector of {width} numbers, like the others"
            raise CellError(row, cell, advice) from None
    return _finite(values)


def elements_of(cell: Any) -> list[str]:
    """Name the numbers of a vector, as [0] and [1], or as .x and .y. A faulty one has none."""
    try:
        parsed = _parsed(cell)
        if isinstance(parsed, Mapping):
            return [path for path, _ in _leaves(parsed, "")]
        return [f"[{at}]" for at in range(len(_flat(parsed)))]
    except ValueError, TypeError, OverflowError:
        return []


def _number(cell: Any) -> float:
    if isinstance(cell, str):
        word = _WORDS.get(cell.strip().lower())
        return float(cell) if word is None else word
    if isinstance(cell, complex | np.complexfloating) or has_parts(cell):
        raise TypeError
    return math.nan if is_empty(cell) else float(cell)


def _finite(values: NDArray[Any]) -> Floats:
    if (infinite := np.isinf(values)).any():
        row = int(np.argwhere(infinite)[0, 0])
        raise CellError(row, values[row], "a finite number")
    return values


def _parsed(cell: Any) -> Any:
    """Return the list or dict that a text shows. Any other cell is returned as it is."""
    if not isinstance(cell, str):
        return cell
    text = _CALL.sub(lambda call: "(" * call[0].endswith("("), cell).strip()
    if text.startswith("{"):
        for parse in (json.loads, lambda text: ast.literal_eval(re.sub(r"\bnan\b", "None", text))):
            with suppress(ValueError, SyntaxError, RecursionError):
                return parse(text)
    if not (text.startswith(("[", "(")) and text.endswith(("]", ")"))):
        raise ValueError
    # The numbers have commas between them or else spaces, so [0,5 1,5] is refused, not misread.
    inner = text.translate(_NO_BRACKETS).rstrip().removesuffix(",")
    parts = inner.split("," if "," in inner else None)
    try:
        return np.array([*map(float, parts)])
    except ValueError:
        return parts


def _flat(vector: Any) -> Any:
    if type(vector) is np.ndarray and vector.dtype.kind in "biuf":
        return vector.ravel()
    if not has_parts(vector):
        raise TypeError
    return [_number(leaf) for _, leaf in _leaves(vector, "")]


def _by_key(struct: Any, elements: Sequence[str]) -> list[float]:
    """Return a struct's numbers. A key that it lacks is empty, as JSON leaves those out."""
    leaves = {path: leaf for path, leaf in _leaves(struct, "") if not is_empty(leaf)}
    numbers = [_number(leaves.pop(path, None)) for path in elements]
    if leaves:
        raise ValueError
    return numbers


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from _leaves(value[key], f"{path}.{key}")
    elif has_parts(value):
        for at, item in enumerate(as_list(value)):
            yield from _leaves(item, f"{path}[{at}]")
    else:
        yield path, value
