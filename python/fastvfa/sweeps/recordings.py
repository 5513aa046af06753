"""Recording a seed's episodes once, for all the predictors that would see them.

In a short run, pausing the loop for each score costs several times as much as the learning. A new
predictor learns the very same weights from the recording.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fastvfa.data import Transitions
from fastvfa.interaction.collecting import collect
from fastvfa.learners.predictor import Predictor
from fastvfa.sweeps.curves import Budget

# In longer runs the pauses matter little, and a recording would only take up memory.
MOST_RECORDED = 20_000


def can_replay(learner: Any) -> bool:
    """Tell whether this is a new predictor, in whose learning none of the user's code has a say."""
    is_plain = type(learner) is learner._public_class and "learn" not in vars(learner)
    return (
        isinstance(learner, Predictor) and is_plain and not (learner.steps or learner._overrides())
    )


def record(env: Any, budget: Budget, max_steps: int, seed: int) -> list[Transitions] | None:
    """Return the random policy's episodes from each mark to the next, or None if they are long."""
    data = collect(env, steps=min(MOST_RECORDED, max_steps), episodes=budget.size, seed=seed)
    if len(data) >= min(MOST_RECORDED, max_steps):
        return None
    ends = 1 + np.flatnonzero(data.terminated | data.truncated)
    return [data[start:end] for start, end in pairwise([0, *ends[budget.marks.astype(int) - 1]])]
