"""Everything that an improved policy has learned, as plain arrays that can be saved."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats, Integers
from fastvfa.features import Lookup
from fastvfa.offline.improvement.advantages import Advantages, usualness
from fastvfa.offline.improvement.bases import Basis, HiddenLayer, Tiles, features_of
from fastvfa.offline.improvement.departures import Departure
from fastvfa.offline.improvement.practice import Habit, Practice, restricted
from fastvfa.offline.improvement.scaling import Scale


@dataclass(frozen=True)
class Model:
    """Its methods take a row for each observation, with just the dimensions that it uses.

    Its actions are those that the log took, in order.
    """

    scales: list[Scale]
    basis: Basis
    listed: Floats  # the states that have effects of their own
    practice: Practice
    advantages: Advantages
    departure: Departure
    value_weights: Floats  # of the basis, and then of each listed state

    def as_tree(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        habits = [Habit(**habit) for habit in tree["practice"]["habits"]]
        return cls(
            scales=[Scale(**scale) for scale in tree["scales"]],
            basis=(Tiles if "grids" in tree["basis"] else HiddenLayer)(**tree["basis"]),
            listed=tree["listed"],
            practice=Practice(**tree["practice"] | {"habits": habits}),
            advantages=Advantages(**tree["advantages"]),
            departure=Departure(**tree["departure"]),
            value_weights=tree["value_weights"],
        )

    def chances(self, obs: Floats, allowed: NDArray[np.bool_] | None) -> Floats:
        """Return each action's probability: the mean over the policies of the folds."""
        listing = self._listing(obs)
        practice = self.practice.chances(self.scales, obs, listing)
        usual, practice = usualness(practice), restricted(practice, allowed)
        if self.departure.lead is None:
            return self.departure.without_exploration(practice)
        features, fit = features_of(self.basis, self.scales, obs), self.advantages
        variances = fit.variances(fit.smooth_variances(features, usual), listing)
        by_fold = self.departure.chances(practice, fit.means(features, usual, listing), variances)
        return np.asarray(by_fold.mean(axis=0))

    def q_values(self, obs: Floats) -> Floats:
        listing, features = self._listing(obs), features_of(self.basis, self.scales, obs)
        usual = usualness(self.practice.chances(self.scales, obs, listing))
        smooth, own = np.split(self.value_weights, [features.shape[1]])
        values = features @ smooth + np.r_[own, 0][listing]
        advantages = self.advantages.means(features, usual, listing).mean(axis=0)
        return np.asarray(values[:, None] + advantages * self.advantages.size(features)[:, None])

    def supported(self, obs: Floats) -> NDArray[np.bool_]:
        """Return which actions the log takes in such states. Beyond its range it takes none."""
        practice = self.practice.chances(self.scales, obs, self._listing(obs))
        within = [scale.covers(x) for scale, x in zip(self.scales, obs.T, strict=True)]
        return np.asarray(self.departure.supported(practice) & np.all(within, axis=0)[:, None])

    def _listing(self, obs: Floats) -> Integers:
        if not len(self.listed):
            return np.zeros(len(obs), int)
        return self._table.indices(obs)[:, 0].astype(int)

    @cached_property
    def _table(self) -> Lookup:
        return Lookup(self.listed)
