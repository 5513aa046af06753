"""Whether each row of a log starts where the one before ended."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Integers
from fastvfa.data.transitions import Transitions, take

ROWS_AT_A_TIME = 65_536


def require_time_order(data: Transitions, need: str) -> None:
    """Refuse data in which a transition does not start where the one before it ended.

    `need` goes in the message, to say what needs time order, as in "an estimate needs".
    """
    if len(broken := breaks(data)):
        raise ValueError(
            f"row {broken[0]}: obs is not the next_obs of the row before, which did not end its "
            f"episode; {need} rows in time order, with each end marked terminated or truncated"
        )


def breaks(data: Transitions) -> Integers:
    """Return the rows inside an episode that do not start where the row before ended."""
    inside = np.flatnonzero(~data.starts)
    # A few rows at a time, since the observations may be most of the memory.
    chunks = np.split(inside, range(ROWS_AT_A_TIME, len(inside), ROWS_AT_A_TIME))
    differ = [_differ(take(data.obs, rows), take(data.next_obs, rows - 1)) for rows in chunks]
    return inside[np.concatenate(differ)]


def _differ(obs: Any, other: Any) -> NDArray[np.bool_]:
    if isinstance(obs, tuple) and isinstance(other, tuple):
        return _differ(obs[0], other[0]) | _differ(obs[1], other[1])
    if type(obs) is not type(other) or obs.shape != other.shape:
        raise ValueError("obs and next_obs differ in form or shape, so no row can continue another")
    unequal = obs != other
    return np.asarray(unequal.sum(axis=1 if obs.ndim == 2 else (*range(1, obs.ndim),))).ravel() > 0
