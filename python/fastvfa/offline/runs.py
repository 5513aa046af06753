"""Multi-step transitions, which follow the log for as long as it does what the policy would."""

import numpy as np

from fastvfa._arguments import Floats
from fastvfa.data.transitions import Transitions, take


def joined_runs(data: Transitions, after: Floats, actions: range) -> tuple[Transitions, Floats]:
    """Return multi-step transitions, and the policy's probabilities in their next observations.

    This is a sampled form of tree backup (Precup, Sutton and Singh 2000), which needs no logged
    probabilities. Each transition is joined to a run of those that follow it. Bootstrapping less
    often lets less of the features' approximation error into the estimate. `data` must have a
    discount column, and `after` is as `target_chances` gives it.
    """
    rows = np.arange(len(data))
    next_action = np.roll(np.asarray(data.action), -1) - actions.start
    can_go_on = np.roll(~data.starts & after.any(axis=1), -1)
    # A run goes on with the policy's chance of the logged action, and otherwise bootstraps from
    # the other actions. The draws are fixed, so that the estimate is a function of the log.
    goes_on = can_go_on & (np.random.default_rng(0).random(len(data)) < after[rows, next_action])
    stops, after = can_go_on & ~goes_on, after.copy()
    after[stops, next_action[stops]] = 0
    after[stops] /= after[stops].sum(axis=1, keepdims=True)

    reward, discount, last = data.reward.copy(), np.array(data.discount), rows.copy()
    while (growing := goes_on[last]).any():  # each pass doubles the length of the runs
        rest = last[growing] + 1
        reward[growing] += discount[growing] * reward[rest]
        discount[growing] *= discount[rest]
        last[growing] = last[rest]
    joined = data._with(
        reward=reward,
        discount=discount,
        next_obs=take(data.next_obs, last),
        terminated=data.terminated[last],
        next_mask=None if data.next_mask is None else data.next_mask[last],
    )
    return joined, after[last]
