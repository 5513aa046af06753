"""Gymnasium's action spaces as plain values, for a file."""

from typing import Any

import numpy as np
from gymnasium import spaces


def describe_space(space: spaces.Space[Any]) -> dict[str, Any]:
    """Return the numbers that `build_space` makes a Box, MultiDiscrete or MultiBinary from."""
    fields: dict[str, Any] = {"kind": "MultiBinary", "shape": space.shape}
    if isinstance(space, spaces.Box):
        fields = {"kind": "Box", "low": space.low.tolist(), "high": space.high.tolist()}
    if isinstance(space, spaces.MultiDiscrete):
        fields = {"kind": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    return fields | {"dtype": np.dtype(space.dtype).name}


def build_space(fields: dict[str, Any]) -> spaces.Space[Any]:
    dtype: Any = np.dtype(str(fields["dtype"])).type
    match fields:
        case {"kind": "Box", "low": low, "high": high}:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case {"kind": "MultiDiscrete", "n": n, "start": start} if np.min(n) > 0:
            return spaces.MultiDiscrete(n, dtype, start=np.broadcast_to(start, np.shape(n)))
        case {"kind": "MultiBinary", "shape": shape} if np.min(shape) > 0:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError("its action space is damaged")
