"""The actions of a log, which are either numbered or vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa._arguments import floats, integers

type Actions = NDArray[Any]


def read_actions(action: ArrayLike | None, next_action: ArrayLike | None) -> dict[str, Any]:
    """Return both columns by name: int64 if the actions are whole by their form, or else float64.

    The type decides and the values do not, or a slice of a log could change the actions' shape.
    """
    given = {"action": action, "next_action": next_action}
    arrays = {n: _core.read_real_array(x, n) for n, x in given.items() if x is not None}
    are_numbered = any(map(_is_numbered, arrays.values()))
    columns: dict[str, Any] = dict.fromkeys(given)
    for name, array in arrays.items():
        if 0 in array.shape[1:]:
            raise ValueError(f"{name} has shape {array.shape}; expected numbers in each row")
        if are_numbered and array.shape[1:] == (1,):
            array = array[:, 0]
        is_real = array.ndim > 1 and array.dtype.kind == "f"
        columns[name] = floats(array, name) if is_real else integers(array, name)
    if len({column.shape[1:] for column in columns.values() if column is not None}) > 1:
        raise ValueError(
            f"next_action has shape {arrays['next_action'].shape}, but action has shape "
            f"{arrays['action'].shape}; expected the same"
        )
    return columns


def _is_numbered(column: Actions) -> bool:
    return column.ndim < 2 or (column.shape[1:] == (1,) and column.dtype.kind != "f")


def holds_numbers(column: Actions) -> bool:
    """Tell whether each action is one whole number, even if it is a float in the shape (1,)."""
    if column.ndim == 1:
        return True
    is_whole = (column == np.floor(column)) & (np.abs(column) <= 2**53)
    return column.shape[1:] == (1,) and bool(is_whole.all())


def count_actions(column: Actions | None) -> int:
    """Return how many different actions there are. Continuous ones, or none, count as one."""
    if column is None:
        return 1
    if holds_numbers(column):
        return len(np.unique(column))
    return 1 if column.dtype.kind == "f" else len(np.unique(column, axis=0))
