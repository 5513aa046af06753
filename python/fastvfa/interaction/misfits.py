"""Errors about an observation that does not fit its environment's space."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from fastvfa._arguments import Floats
from fastvfa.envs.spaces import flat_space, leaves


def explain_unreadable(space: spaces.Space[Any], obs: Any, problem: str) -> str:
    """Return the message for an observation that the core refused to read, with `problem`."""
    try:
        is_misshapen = space.shape is not None and np.shape(obs) != space.shape
    except ValueError:  # Its rows differ in length.
        is_misshapen = True
    if is_misshapen:
        return (
            f"the environment's observation {reprlib.repr(obs)} does not have the shape "
            f"{space.shape} of its observation space {space}"
        )
    return f"{problem}. The environment's observation space is {space}"


@contextmanager
def blaming_the_space(space: spaces.Space[Any]) -> Iterator[None]:
    """Reword an error about a number in an observation, if the number is outside the space.

    The features or the network were made for the space, so they are not the cause.
    """
    try:
        yield
    except ValueError as error:
        if hasattr(error, "_entry") and (problem := _outside(space, *error._entry)):
            raise ValueError(problem) from None
        raise


def check_recorded(space: spaces.Space[Any], rows: Floats, unread: ArrayLike = False) -> None:
    """Refuse recorded observations that are not finite, or that the space's type would round.

    `unread` flags the rows that no learner reads, which may hold anything.
    """
    flat = flat_space(space)
    rows = rows.reshape(len(rows), flat.low.size)
    good = np.isfinite(rows)
    if flat.categorical.any():
        good &= (rows == np.floor(rows)) | ~flat.categorical
    if not good.all() and not (good := good | np.reshape(unread, (-1, 1))).all():
        row, dimension = np.argwhere(~good)[0].tolist()
        raise ValueError(_outside(space, dimension, rows[row, dimension].item()))


def _outside(space: spaces.Space[Any], dimension: int, value: float) -> str | None:
    """Describe how this number of the flattened observation is outside the space, if it is."""
    for path, part in leaves(space):
        try:
            flat = flat_space(part)
        except ValueError:  # A space of another kind does not say which numbers it holds.
            return None
        if dimension >= flat.low.size:
            dimension -= flat.low.size
            continue
        is_whole = np.dtype(part.dtype).kind != "f"
        within = np.isfinite(value) and flat.low[dimension] <= value <= flat.high[dimension]
        if within and (value.is_integer() or not is_whole):
            return None
        place = [int(at) for at in np.unravel_index(dimension, flat.shape)] if flat.shape else ""
        return (
            f"the environment's observation is outside its observation space: obs{path}{place} is "
            f"{value:.10g}, and {part} holds only {'whole' if is_whole else 'finite'} numbers from "
            f"{flat.low[dimension]:.10g} to {flat.high[dimension]:.10g}"
        )
    return None
