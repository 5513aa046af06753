"""Turning columns of shape (T, envs), as an on-policy loop keeps them, into rows in time order."""

from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa.data.arrays import flags


def rollout_shape(columns: dict[str, Any]) -> tuple[int, int] | None:
    """Return (T, envs) if the columns are a rollout, or None if they are already rows.

    The flags decide, since a reward of two axes may also be one for each output. With one
    environment, the rows are in order as they stand, and only a mask shows the extra axis.
    """
    has_deep_mask = any(np.ndim(columns[name]) == 3 for name in ("mask", "next_mask"))
    for name in ("terminated", "truncated"):
        shape = () if columns[name] is None else _core.read_flags(columns[name], name).shape
        if len(shape) == 2 and (shape[1] > 1 or has_deep_mask):
            return shape
    return None


def as_rows(columns: dict[str, Any], shape: tuple[int, int]) -> dict[str, Any]:
    """Return each environment's steps in turn, the last of which is marked as truncated."""
    rows = {name: _by_environment(column, name, shape) for name, column in columns.items()}
    steps, envs = shape
    ends = {
        name: np.zeros(steps * envs, bool) if rows[name] is None else flags(rows[name], name)
        for name in ("terminated", "truncated")
    }
    if steps:
        ends["truncated"][steps - 1 :: steps] |= ~ends["terminated"][steps - 1 :: steps]
    return rows | ends


def _by_environment(column: Any, name: str, shape: tuple[int, int]) -> Any:
    if column is None:
        return None
    if isinstance(column, dict | tuple):
        raise TypeError(
            f"{name} is a {type(column).__name__}, but in a rollout it must be one array of shape "
            "(steps, environments, ...); join its parts along the last axis"
        )
    array = _core.read_real_array(column, name)
    if array.shape[:2] != shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but terminated or truncated has shape {shape}; in a "
            "rollout, every column must start with those axes, (steps, environments)"
        )
    return array.swapaxes(0, 1).reshape(shape[0] * shape[1], *array.shape[2:])
