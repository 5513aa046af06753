"""Flattening an observation space into the vector of numbers that the core reads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.envs.layouts import Layout

_SUPPORTED = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True)
class FlatSpace:
    """A flattened observation space. Each array has an entry for each number of an observation."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    low: Floats
    high: Floats
    categorical: NDArray[np.bool_]  # True for labels, whose order means nothing


def flat_space(space: spaces.Space[Any]) -> FlatSpace:
    for path, part in leaves(space):
        if not isinstance(part, _SUPPORTED):
            raise _unsupported(space, path, part)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = [flat_space(part) for _, part in leaves(space)]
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
    else:
        bounds = 0, 1
    shape = space.shape or ()
    low, high = (np.full(shape, bound, np.float64).ravel() for bound in bounds)
    is_box = isinstance(space, spaces.Box)
    # A Box is recorded as float64, since environments often give more precision than they declare.
    return FlatSpace(
        shape, np.float64 if is_box else np.int64, low, high, np.full(low.size, not is_box)
    )


def leaves(space: spaces.Space[Any], path: str = "") -> Iterator[tuple[str, spaces.Space[Any]]]:
    """Yield each part that is not a Tuple or Dict, in order, with the subscripts to reach it."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        yield path, space
        return
    for key in part_keys(space):
        yield from leaves(space[key], f"{path}[{key!r}]")


def space_layout(space: spaces.Space[Any]) -> Layout:
    """Return the layout of a Tuple or Dict space, or None if a part of it has no fixed size.

    Text is refused, since no features can take it.
    """
    for path, part in leaves(space):
        if _is_text(part):
            raise _unsupported(space, path, part)
    if any(not path or part.shape is None for path, part in leaves(space)):
        return None

    def written(part: Any) -> Any:
        if isinstance(part, spaces.Dict):
            return {key: written(part[key]) for key in part_keys(part)}
        return [*map(written, part)] if isinstance(part, spaces.Tuple) else math.prod(part.shape)

    return _core.read_layout(written(space))


def _is_text(space: spaces.Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind in "US"


def _unsupported(whole: Any, path: str, part: spaces.Space[Any]) -> ValueError:
    expected = "expected Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them"
    problem = f"the observation space {part} is not supported; {expected}"
    remedy = "Turn it into numbers with gymnasium.wrappers.TransformObservation"
    if not path:
        return ValueError(f"{problem}. {remedy}")
    kept = [
        key
        for key in part_keys(whole)
        if all(isinstance(inner, _SUPPORTED) for _, inner in leaves(whole[key]))
    ]
    if kept:
        remedy += f", or leave it out with gymnasium.wrappers.FilterObservation(env, {kept})"
    return ValueError(f"obs{path}: {problem}. {remedy}")


def flat_rows(space: spaces.Space[Any], batch: Any) -> NDArray[Any]:
    """Flatten a batch of Tuple or Dict observations, given part by part, into one 2-d array."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return np.asarray(batch)
    parts = [flat_rows(space[key], batch[key]) for key in part_keys(space)]
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def part_keys(space: Any) -> list[Any]:
    """Return the keys of a Tuple or Dict space, in the order in which the core reads its parts."""
    return sorted(space.spaces) if isinstance(space, spaces.Dict) else [*range(len(space))]
