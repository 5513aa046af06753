"""How many of the log's transitions stand behind the value of each action in each state."""

from typing import Any

import numpy as np

from fastvfa._arguments import Floats

# An action's value in a state counts as fully covered from this many transitions on.
ENOUGH_ROWS = 30

# With less than this, the log says nothing about it.
NO_ROWS = 0.5


def rows_behind(counts: Floats, features: Any) -> Floats:
    """Return, for each state and action, how many transitions its value in effect rests on.

    `counts` and `features` have a row for each state. For a table the result is the count. For
    other sparse features it is near the harmonic mean of the counts of the active ones. For dense
    ones it is the inverse of the state's leverage among the transitions that took the action.
    """
    if not isinstance(features, np.ndarray):
        active = (features[:, 1:] != 0).astype(float)
        inverses = active @ (1 / (active.T @ counts + 0.5))
        means: Floats = np.diff(active.indptr)[:, None] / (inverses + 1e-300)
        return np.maximum(means - 0.5, 0)
    rows = np.empty_like(counts)
    for action, weights in enumerate(counts.T):
        seen = features[weights > 0]
        gram = (seen.T * weights[weights > 0]) @ seen + 1e-6 * np.eye(features.shape[1])
        rows[:, action] = 1 / np.einsum("ij,ij->i", features @ np.linalg.inv(gram), features)
    return rows
