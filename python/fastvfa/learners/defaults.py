"""The learners' defaults. None of them depends on the environment's name or the length of a run."""

from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa.features import Features
from fastvfa.features.lookup import is_table
from fastvfa.policies import exploration
from fastvfa.schedules import Decay

GAMMA = 0.99
EPSILON = exploration.EPSILON
# LSPI and FittedQ are off-policy, and choose only among the actions that they have tried. So they
# start by acting at random.
BATCH_EPSILON = Decay(1, 0.05, 5_000)
FIRST_FRACTION = 0.3
# A Monte Carlo target does not depend on the current values. So on a table, the step size can fall
# almost as fast as the 1/n of a plain mean.
AVERAGING_STEP = _core.StepSize(Decay(1, 1e-6, 2)._native, _core.StepKind.per_visit)
NETWORK_STEP = _core.StepSize(Decay(FIRST_FRACTION, 1e-4, 20_000)._native, _core.StepKind.relative)


def read_discount(gamma: Any, average_reward: object) -> tuple[Any, bool]:
    """Return `gamma` and `average_reward`. The differential form has no discount, so its γ is 1."""
    if not _core.read_flag(average_reward, "average_reward"):
        return gamma, False
    if gamma is not GAMMA and (np.ndim(gamma) or _core.read_number(gamma, "gamma") != 1):
        raise ValueError(f"average_reward=True has no discount, but gamma is {gamma}; leave it out")
    return 1.0, True


def control_lambda(lam: float | None, features: Features) -> float:
    """Return an agent's λ: the given one, or else the default for these features."""
    if lam is not None:
        return _core.read_number(lam, "lam")
    # A table represents the values exactly, so a long trace adds noise and removes no bias.
    return 0.5 if is_table(features) else 0.9


def optimism(features: Features, n_actions: int) -> tuple[float, float, float]:
    """Return the pace, the lead and the largest λ of an agent's optimism.

    The pace is what it first takes from each reward. The lead is how far it raises untried actions,
    which has to outweigh the costs along the way to them. Both are in units of the rewards' spread.
    """
    if is_table(features):
        # A table does not generalise, so it needs a faster pace. A larger one has longer paths.
        return 30, max(features.n_features * n_actions, 100), 0.5
    # Each further dimension multiplies the cells, and an agent that tried to visit them all would
    # never settle. A trace of optimism still drives it on while every reward is zero.
    return 0.3 / 3.0 ** min(max(_core.input_size(features) - 3, 0), 4), 200, 1


def step_size(
    features: Features, control: bool, per_visit: bool, start: float = FIRST_FRACTION
) -> _core.StepSize:
    """Return the step size for `alpha=None`: a falling fraction of 1/‖x‖².

    `control` is true for an agent. `per_visit` says whether the rule can keep a separate step size
    for each entry of a table. `start` is the first fraction, and a smaller one falls more slowly.
    """
    if per_visit and is_table(features):
        return _core.StepSize(Decay(0.3, 1e-4, 60)._native, _core.StepKind.per_visit)
    # A table does not generalise between states, so each of its weights needs more visits.
    visits = 200 if is_table(features) else 20
    # An agent's targets keep changing with its policy, so its step size falls slowly. A predictor's
    # can fall sooner, in proportion to its number of features.
    halfway = 50_000 if control else min(max(visits * features.n_features, 1_000), 100_000)
    schedule = Decay(start, 0.001 if control else 1e-4, round(halfway * FIRST_FRACTION / start))
    return _core.StepSize(schedule._native, _core.StepKind.relative)


def td_step_size(learner: Any) -> _core.StepSize:
    """Return the default step size of a rule that can keep one for each entry of a table."""
    return step_size(learner.features, learner._uses_actions, per_visit=not learner._is_branched)


def shared_step_size(learner: Any) -> _core.StepSize:
    """Return the default step size of a rule that has one for all of its weights."""
    return step_size(learner.features, learner._uses_actions, per_visit=False)
