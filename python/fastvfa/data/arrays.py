"""Copying and checking the arrays that transitions are made of."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core


class Unshared(np.ndarray[Any, Any]):
    """Marks a large array that nothing will change while it is in use, so it is not copied."""


def flags(value: ArrayLike, name: str) -> NDArray[np.bool_]:
    return _core.read_flags(value, name).copy()


def masks_within(next_obs: Any) -> list[Any] | None:
    """Return each observation's "action_mask", if they are dicts with one, as in PettingZoo."""
    rows = next_obs if isinstance(next_obs, list | tuple) else ()
    masked = rows and all(isinstance(row, dict) and "action_mask" in row for row in rows)
    return [np.ravel(row["action_mask"]) for row in rows] if masked else None


def own_copies(obs: Any, next_obs: Any) -> tuple[Any, Any, float]:
    """Return copies of both, sharing memory where possible, and a bound on their magnitude."""
    is_unshared = type(obs) is type(next_obs) is Unshared
    if obs is next_obs:
        both = (np.asarray if is_unshared else _copied)(_observations(obs, "obs"))
        return both, both, _bound(both)
    obs, next_obs = _observations(obs, "obs"), _observations(next_obs, "next_obs")
    are_views = is_unshared and np.may_share_memory(obs, next_obs)  # views of one stream already
    if not are_views and (stream := _as_stream(obs, next_obs)) is not None:
        return stream[:-1], stream[1:], _bound(stream)
    obs, next_obs = map(np.asarray if is_unshared else _copied, (obs, next_obs))
    return obs, next_obs, _bound(obs) + _bound(next_obs)


def _observations(value: Any, name: str) -> Any:
    if hasattr(value, "tocsr"):
        return value.tocsr()
    if isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) == 2:  # indices, values
        return tuple(_observations(part, name) for part in value)
    return _core.read_rows(value, name)


def _copied(column: Any) -> Any:
    if isinstance(column, tuple):
        return tuple(map(_copied, column))
    if isinstance(column, np.ndarray):
        return np.array(column, order="C")
    matrix = column.copy()
    matrix.check_format(full_check=True)  # SciPy would follow a false index out of its memory
    return matrix


def _as_stream(obs: Any, next_obs: Any) -> NDArray[Any] | None:
    """Return one array of n + 1 observations if each `next_obs` is the following `obs`.

    Both columns can then be views of it, which halves their memory. Otherwise return None.
    """
    if not (isinstance(obs, np.ndarray) and isinstance(next_obs, np.ndarray) and obs.ndim):
        return None
    if len(obs) < 2 or obs.dtype != next_obs.dtype or obs.shape != next_obs.shape:
        return None
    later, earlier = obs[1:], next_obs[:-1]
    if (later.ctypes.data, later.strides) != (earlier.ctypes.data, earlier.strides) and (
        not np.array_equal(later, earlier)
    ):
        return None
    stream = np.concatenate(
        [obs[:1], next_obs], out=np.empty((len(obs) + 1, *obs.shape[1:]), obs.dtype)
    )
    stream.flags.writeable = False
    return stream


def _bound(obs: Any) -> float:
    """Return an upper bound on every number's magnitude. It is finite only if they all are."""
    if not isinstance(obs, np.ndarray):
        return math.inf
    if obs.dtype.kind != "f":
        return 256.0**obs.itemsize
    with np.errstate(all="ignore"):
        return math.sqrt(np.vdot(obs, obs))


def parts(column: Any) -> tuple[Any, ...]:
    return column if isinstance(column, tuple) else () if column is None else (column,)


def check_shape(column: Any, rows: int, name: str) -> None:
    is_any_shape = name.endswith(("obs", "action", "reward"))
    ndim = max(column.ndim, 1) if is_any_shape else 2 if "mask" in name else 1
    if column.shape[:1] != (rows,) or column.ndim != ndim:
        expected = f"{rows} rows" if ndim != 1 else f"shape ({rows},)"
        raise ValueError(f"{name} has shape {column.shape}; expected {expected}, as reward has")


def check_finite(column: NDArray[Any], name: str, unread: NDArray[np.bool_] | None) -> None:
    if column.dtype.kind != "f" or (finite := np.isfinite(column)).all():
        return
    bad = ~finite.reshape(len(column), -1).all(axis=1)
    if unread is not None and unread.shape == bad.shape:
        bad &= ~unread
    if bad.any():
        row = bad.argmax()
        raise ValueError(f"row {row}: {name} is {column[row]}; expected finite numbers")


def without_unit_axis(column: Any) -> Any:
    """Return a column of shape (n, 1), as other libraries keep them, in the shape (n,)."""
    return column[:, 0] if column is not None and column.shape[1:] == (1,) else column


def check_decisions(columns: dict[str, Any], describe: Callable[[int, str], str]) -> None:
    """Refuse a mask, propensity or elapsed time that cannot be true.

    `describe` says where a value is, given its row and the name of its column.
    """
    for name, least, most, expected in [
        ("propensity", math.ulp(0), 1, "a probability above 0 and at most 1"),
        ("elapsed", 0, math.inf, "a time of 0 or more"),
    ]:
        column = columns.get(name)
        if column is not None and not (good := (least <= column) & (column <= most)).all():
            row = int(good.argmin())
            raise ValueError(f"{describe(row, name)} is {column[row]:g}; expected {expected}")
    mask, action = columns.get("mask"), columns.get("action")
    if mask is None or action is None or action.ndim > 1:
        return
    for row in np.flatnonzero((action < 0) | (action >= mask.shape[1]))[:1]:
        expected = f"0 to {mask.shape[1] - 1}, as mask has a column for each of those"
        raise ValueError(f"{describe(row, 'action')} is {action[row]}; expected {expected}")
    for row in np.flatnonzero(~mask[np.arange(len(action)), action])[:1]:
        names, flagged = columns.get("action_names"), columns.get("mask_names")
        taken = repr(names[action[row]]) if names else action[row]
        where = f" in column {flagged[action[row]]!r}" if flagged else ""
        raise ValueError(
            f"{describe(row, 'action')} is {taken}, which that row's mask forbids{where}; a mask "
            "has a flag for each action in turn, which is true if it was allowed"
        )
