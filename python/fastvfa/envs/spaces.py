"""Flattening an observation space into the vector of numbers that the core reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike, NDArray

from fastvfa._arguments import Floats


@dataclass(frozen=True)
class FlatSpace:
    """A flattened observation space. Each array has an entry for each number of an observation."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    low: Floats
    high: Floats
    categorical: NDArray[np.bool_]  # True for labels, whose order means nothing


def flat_space(space: spaces.Space[Any]) -> FlatSpace:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = [flat_space(space[key]) for key in _keys(space)]
        if not parts:
            raise ValueError(f"the observation space {space} is empty")
        low = np.concatenate([part.low for part in parts])
        high = np.concatenate([part.high for part in parts])
        categorical = np.concatenate([part.categorical for part in parts])
        return FlatSpace(
            low.shape, np.int64 if categorical.all() else np.float64, low, high, categorical
        )

    bounds: tuple[Any, Any]
    if isinstance(space, spaces.Box):
        bounds = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        bounds = space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        bounds = space.start, space.start.astype(float) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        bounds = 0, 1
    else:
        raise ValueError(
            f"the observation space {space} is not supported; expected Box, Discrete, "
            "MultiDiscrete, MultiBinary, or a Tuple or Dict of them"
        )
    shape = space.shape or ()
    low, high = (np.full(shape, bound, np.float64).ravel() for bound in bounds)
    is_box = isinstance(space, spaces.Box)
    # A Box is recorded as float64, since environments often give more precision than they declare.
    return FlatSpace(
        shape, np.float64 if is_box else np.int64, low, high, np.full(low.size, not is_box)
    )


def flat_rows(space: spaces.Space[Any], batch: Any) -> NDArray[Any]:
    """Flatten a batch of Tuple or Dict observations, given part by part, into one 2-d array."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return np.asarray(batch)
    parts = [flat_rows(space[key], batch[key]) for key in _keys(space)]
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _keys(space: Any) -> list[Any]:
    """Return the keys of a Tuple or Dict space, in the order in which the core reads its parts."""
    return sorted(space.spaces) if isinstance(space, spaces.Dict) else [*range(len(space))]
