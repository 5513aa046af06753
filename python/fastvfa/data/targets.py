"""Values that are already known, in the form of transitions."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvfa._arguments import floats
from fastvfa.data.arrays import Unshared
from fastvfa.data.transitions import Transitions


def as_targets(obs: Any, values: ArrayLike) -> Transitions:
    """Return episodes of one step each, whose rewards are the values.

    They may share the caller's array, so they must be learned at once and not kept.
    """
    if type(obs) is np.ndarray and obs.flags.c_contiguous and obs.flags.aligned:
        obs = obs.view(Unshared)
    values = floats(values, "values")
    try:
        return Transitions(
            obs=obs, reward=values, next_obs=obs, terminated=np.ones(values.shape, bool)
        )
    except ValueError as error:
        raise ValueError(re.sub("reward|terminated or truncated", "values", str(error))) from None
