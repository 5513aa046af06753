"""The two ways in which a policy may depart from the logged practice."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats

# The best action is the one whose advantage is highest after losing this many standard errors.
PESSIMISM = 0.5

# An action that could not get this much probability, within the limit on its ratio, gets none.
LEAST_WORTHWHILE = 0.05


@dataclass(frozen=True)
class Departure:
    """How far a policy departs from the practice. The defaults keep the practice.

    `floors` has, for each action, the probability that looks like random exploration, and is given
    to the usual action. `lead` has two numbers of standard errors: probability starts to move to a
    better action at the first, and has all moved at the second. Only the share `step` of that move
    is made, and it leaves no action more than `most_ratio` times as likely as in the log.
    """

    most_ratio: float
    floors: Floats | None = None
    lead: list[float] | None = None
    step: float = 1.0

    def supported(self, practice: Floats) -> NDArray[np.bool_]:
        """Return which actions the log takes often enough for the policy to favour them."""
        return np.asarray(practice * self.most_ratio >= LEAST_WORTHWHILE)

    def without_exploration(self, practice: Floats) -> Floats:
        """Return the practice with its `floors` given to the usual action."""
        if self.floors is None:
            return practice
        # Where no action clearly leads, there is no usual one to fall back on.
        usual = practice.argmax(axis=-1, keepdims=True)
        leads = np.take_along_axis(practice, usual, axis=-1) / np.maximum(practice, 1e-300)
        moved = np.minimum(practice, self.floors) * np.clip((leads - 1.25) / 0.5, 0, 1)
        return _move(practice, moved, usual)

    def chances(self, practice: Floats, means: Floats, variances: Floats) -> Floats:
        """Return a policy for each fit of the advantages.

        As in Soft-SPIBB (Nadjahi, Laroche and Tachet des Combes 2019), the less sure an advantage
        is, the less probability it moves.
        """
        start = np.broadcast_to(self.without_exploration(practice), means.shape)
        if self.lead is None:
            return start
        bounds = np.where(self.supported(practice), means - PESSIMISM * np.sqrt(variances), -np.inf)
        best = bounds.argmax(axis=-1, keepdims=True)

        is_best = np.arange(means.shape[-1]) == best

        def of_best(per_action: Any) -> Floats:
            return _totals(per_action * is_best)

        leads = (of_best(means) - means) / np.sqrt(of_best(variances) + variances + 1e-300)
        first, last = self.lead
        moved = start * np.clip((leads - first) / (last - first), 0, 1)
        room = np.maximum(self.most_ratio * of_best(practice) - of_best(start), 0)
        total = _totals(moved)
        return _move(start, self.step * moved * np.minimum(room / (total + 1e-300), 1), best)


def exploration_floors(practice: Floats) -> Floats:
    """Return each action's typical probability in the transitions where it is not the usual one."""
    is_unusual = (practice < practice.max(axis=1, keepdims=True)) & (practice > 0)
    columns = zip(practice.T, is_unusual.T, strict=True)
    return np.array([np.quantile(p[rows], 0.75) if rows.any() else 0 for p, rows in columns])


def _totals(per_action: Floats) -> Floats:
    """Sum over the actions. For so short an axis, a product is several times faster than `sum`."""
    return per_action @ np.ones((per_action.shape[-1], 1))


def _move(chances: Floats, moved: Floats, to: Any) -> Floats:
    """Take `moved` from each action, and give it all to the action `to`."""
    is_receiver = np.arange(chances.shape[-1]) == to
    return np.asarray(chances - moved + is_receiver * _totals(moved))
