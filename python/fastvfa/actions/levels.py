"""The values that each dimension of an action space may take."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastvfa import _core

type Levels = int | Sequence[int] | None

# An odd number includes the middle of the range, which often means doing nothing.
DEFAULT_LEVELS = 5
MOST_LEVELS = 1_000_000

# A bound this large stands for none, as Gymnasium's float32 maximum does.
LARGEST_BOUND = 1e30


def levels_of(space: spaces.Space[Any], levels: Levels) -> list[NDArray[Any]]:
    """Return each dimension's values in rising order, for the flattened space."""
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise ValueError(
            f"the action space {space} is not supported by agents; expected Discrete, "
            "MultiDiscrete, MultiBinary or a bounded Box. Convert it with "
            "gymnasium.wrappers.TransformAction"
        )
    size = math.prod(space.shape)
    if not 1 <= size <= MOST_LEVELS:
        raise ValueError(f"the action space has {size} dimensions; expected 1 to {MOST_LEVELS:,}")
    if isinstance(space, spaces.Box):
        return _spread_over(space, _read_counts(levels, size))
    if levels is not None:
        raise ValueError(f"levels applies only to a Box of actions, and the space is {space}")
    if isinstance(space, spaces.MultiBinary):
        return [np.arange(2)] * size
    _check_total(space.nvec.ravel().tolist())
    return [
        int(first) + np.arange(count)
        for first, count in zip(space.start.flat, space.nvec.flat, strict=True)
    ]


def _read_counts(levels: Levels, size: int) -> list[int]:
    given: Any = DEFAULT_LEVELS if levels is None else levels
    counts = np.ravel(np.array(given, object)).tolist() if np.ndim(given) else [given] * size
    counts = [_core.read_integer(count, "levels") for count in counts]
    if len(counts) != size:
        raise ValueError(f"levels has {len(counts)} counts, but the actions have {size} dimensions")
    if min(counts) < 2:
        raise ValueError(f"levels must be at least 2, to include both bounds, got {min(counts)}")
    _check_total(counts)
    return counts


def _check_total(counts: list[int]) -> None:
    if sum(counts) > MOST_LEVELS:
        raise ValueError(
            f"the actions have {sum(counts):,} levels over all their dimensions, and the limit is "
            f"{MOST_LEVELS:,}"
        )


def _spread_over(space: spaces.Box, counts: list[int]) -> list[NDArray[Any]]:
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    if not (space.is_bounded() and max(-low.min(), high.max()) < LARGEST_BOUND):
        raise ValueError(
            f"the action space {space} is unbounded, so no levels can cover it; give it bounds "
            "with gymnasium.wrappers.TransformAction(env, lambda action: action, Box(low, high))"
        )
    is_whole = np.dtype(space.dtype).kind != "f"
    found = []
    for first, last, count in zip(low, high, counts, strict=True):
        values = np.linspace(first, last, count)
        # A narrow or whole-number range has fewer distinct values than were asked for.
        found.append(np.unique((values.round() if is_whole else values).astype(space.dtype)))
    return found
