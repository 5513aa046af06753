"""Finding the dimensions of the observation that matter.

Boosted trees predict the logged action, what followed, and each action's effect. A dimension is
kept if it explains far more of one of those than any shadow does: a copy of a dimension that is
moved to other rows, and so cannot matter (Kursa and Rudnicki 2010). It is also kept if a classical
test finds an effect, or if the action changes it, since a new policy may drive it far from the log.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, Integers, import_extra
from fastvfa.offline.evaluation.decisions import Decisions
from fastvfa.offline.evaluation.equations import Trace
from fastvfa.offline.improvement.associations import (
    differ_by_level,
    driven_by,
    interactions,
    linear_effects,
)
from fastvfa.threads import get_num_threads

FEWEST_ROWS, MOST_ROWS, MOST_ENTRIES = 50, 200_000, 10_000_000
N_SHADOWS = 16

# Only the commonest actions are predicted one by one.
MOST_ACTIONS = 5

# A dimension must explain this many times what the best shadow does, plus once more for each factor
# of e in the number of dimensions, since the luckiest of many is luckier. It must also explain this
# many times the variance of one row, which matters when there is no noise for shadows to explain.
OVER_SHADOWS, OVER_ONE_ROW = 1.5, 25

# A dimension with more categories than this fits noise more easily, so it gets its own shadow.
MANY_CATEGORIES = 16

# The λ of the returns that show what follows a state.
LAM = 0.9

LARGEST_TARGET = 3  # in standard deviations

N_TREES = 8
TREES = {
    "learning_rate": 0.5,
    "num_leaves": 8,
    "max_bin": 63,
    "bin_construct_sample_cnt": 10_000,
}


def useful_dimensions(
    log: Decisions, observations: Callable[[Integers, list[int]], Floats], is_category: list[bool]
) -> list[int]:
    """Return the dimensions that matter, the most useful first.

    `observations` gives some dimensions of some of the states.
    """
    every = list(range(len(is_category)))
    if len(every) == 1 or len(log) < FEWEST_ROWS:
        return every
    log, states = log.sample(min(MOST_ROWS, MOST_ENTRIES // len(every)))
    screen = _Screen(log, obs := observations(states, every), is_category)
    if not screen.varying:
        return []
    counts = np.bincount(log.action)
    commonest = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, MOST_ACTIONS)]
    surprises = [(log.action == a) - screen.predict(log.action == a)[log.state] for a in commonest]

    def less_mean_of_action(amounts: Floats) -> Floats:
        return amounts - (np.bincount(log.action, amounts) / np.maximum(counts, 1))[log.action]

    screen.explain(less_mean_of_action(log.reward))
    level = np.full(log.n_states, log.level)
    values = level + screen.predict(Trace(log, LAM).back(log.td_errors(level)))
    # One step on from those values has far less noise than the returns had.
    backed_up = less_mean_of_action(log.td_errors(values) + values[log.state])
    errors = backed_up - screen.predict(backed_up)[log.state]
    for surprise in surprises:
        screen.explain(surprise * errors)

    obs, is_kept = obs[:, screen.varying], screen.has_passed
    columns, taken = obs[log.state], [log.action == action for action in commonest]
    is_kept |= linear_effects(log, columns, np.column_stack([*taken, log.reward, backed_up]))
    if surprises:
        unexpected = np.column_stack(surprises)
        is_kept |= driven_by(unexpected, obs[log.next_state] - columns)
        # The other actions, taken together, have an effect too.
        with_rest = np.column_stack([unexpected, -unexpected.sum(axis=1)])
        kinds = [is_category[d] for d in screen.varying]
        is_kept |= interactions(log, columns, kinds, with_rest, errors)
        is_kept |= [
            kept or differ_by_level(x, unexpected)
            for kept, x in zip(is_kept, columns.T, strict=True)
        ]
    return [
        screen.varying[at] for at in np.argsort(-screen.usefulness, kind="stable") if is_kept[at]
    ]


class _Screen:
    """The dimensions beside their shadows, and how much each has explained so far."""

    def __init__(self, log: Decisions, obs: Floats, is_category: list[bool]) -> None:
        self._lightgbm, self._log = import_extra("lightgbm", "tables"), log
        self.varying: list[int] = np.flatnonzero(obs.max(axis=0) > obs.min(axis=0)).tolist()
        self.usefulness = np.zeros(len(self.varying))
        self.has_passed = np.zeros(len(self.varying), bool)
        if not self.varying:
            return
        obs, kinds = obs[:, self.varying], np.take(is_category, self.varying)
        is_wide = kinds & (obs.max(axis=0) >= MANY_CATEGORIES)
        self._wide = np.flatnonzero(is_wide)
        narrow = np.arange(len(kinds)) if is_wide.all() else np.flatnonzero(~is_wide)
        # The columns with the most values fit noise best, so they make the strictest shadows.
        levels = [len(np.unique(column)) for column in obs[:2000, narrow].T]
        narrow = narrow[np.argsort(levels, kind="stable")[::-1]]
        sources = np.r_[np.resize(narrow, N_SHADOWS), self._wide]
        # Shifting, unlike shuffling, keeps a column that is constant through an episode so.
        shifts = np.linspace(0.2, 0.8, len(sources)) * len(obs)
        shadows = [np.roll(obs[:, d], int(by)) for d, by in zip(sources, shifts, strict=True)]
        self._inputs = np.column_stack([obs, *shadows])
        self._settings: dict[str, Any] = TREES | {
            "min_data_in_leaf": int(np.clip(len(log) // 200, 10, 100)),
            "num_threads": get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "verbosity": -1,
        }
        categories = np.flatnonzero(np.r_[kinds, kinds[sources]]).tolist()
        self._table = self._lightgbm.Dataset(
            self._inputs[log.state], categorical_feature=categories, params=self._settings
        )

    def predict(self, target: Any) -> Floats:
        """Do as `explain`, and return the prediction for each state."""
        trees, threads = self.explain(target), self._settings["num_threads"]
        found = trees.predict(self._inputs, num_threads=threads) if trees else 0
        return np.asarray(np.full(self._log.n_states, target.mean()) + target.std() * found)

    def explain(self, target: Any) -> Any:
        """Fit trees to a target for each transition, if it varies, and note their gains."""
        mean, spread = target.mean(), target.std()
        if spread <= 1e-12 * abs(mean):
            return None
        # A few huge outcomes would otherwise make whichever column isolates them look useful.
        self._table.set_label(np.clip((target - mean) / spread, -LARGEST_TARGET, LARGEST_TARGET))
        trees = self._lightgbm.train(self._settings, self._table, N_TREES)
        gains = trees.feature_importance("gain")
        own, shadows, of_wide = np.split(gains, len(self.varying) + np.array([0, N_SHADOWS]))
        factor = OVER_SHADOWS + np.log(len(own))
        bars = np.full(len(own), max(factor * shadows.max(), OVER_ONE_ROW))
        bars[self._wide] = np.maximum(bars[self._wide], factor * of_wide)
        self.has_passed |= own > bars
        self.usefulness += own
        return trees
