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
        return _actions_last(self._steadied(_actions_first(practice)))

    def chances(self, practice: Floats, means: Floats, variances: Floats) -> Floats:
        """Return a policy for each fit of the advantages.

        As in Soft-SPIBB (Nadjahi, Laroche and Tachet des Combes 2019), the less sure an advantage
        is, the less probability it moves.
        """
        if self.lead is None:
            return np.broadcast_to(self.without_exploration(practice), means.shape)
        practice, means, variances = map(_actions_first, (practice[None], means, variances))
        start = self._steadied(practice)
        bounds = np.where(self.supported(practice), means - PESSIMISM * np.sqrt(variances), -np.inf)
        is_best = _is_greatest(bounds)

        def of_best(per_action: Floats) -> Any:
            return (per_action * is_best).sum(axis=0)

        leads = (of_best(means) - means) / np.sqrt(of_best(variances) + variances + 1e-300)
        first, last = self.lead
        moved = start * ((leads - first) / (last - first)).clip(0, 1)
        room = np.maximum(self.most_ratio * of_best(practice) - of_best(start), 0)
        share = np.minimum(room / (moved.sum(axis=0) + 1e-300), 1)
        return _actions_last(_move(start, self.step * moved * share, is_best))

    def _steadied(self, practice: Floats) -> Floats:
        """Do as `without_exploration`, with the actions along the first axis."""
        if self.floors is None:
            return practice
        # Where no action clearly leads, there is no usual one to fall back on.
        leads = practice.max(axis=0) / np.maximum(practice, 1e-300)
        moved = np.minimum(practice.T, self.floors).T * ((leads - 1.25) / 0.5).clip(0, 1)
        return _move(practice, moved, _is_greatest(practice))


def exploration_floors(practice: Floats) -> Floats:
    """Return each action's typical probability in the transitions where it is not the usual one."""
    is_unusual = (practice < practice.max(axis=1, keepdims=True)) & (practice > 0)
    columns = zip(practice.T, is_unusual.T, strict=True)
    return np.array([np.quantile(p[rows], 0.75) if rows.any() else 0 for p, rows in columns])


def _actions_first(per_action: Floats) -> Floats:
    """NumPy is several times faster when the short axis of the actions is not the innermost."""
    return np.ascontiguousarray(per_action.transpose(-1, *range(per_action.ndim - 1)))


def _actions_last(per_action: Floats) -> Floats:
    return np.ascontiguousarray(per_action.transpose(*range(1, per_action.ndim), 0))


def _is_greatest(per_action: Floats) -> NDArray[np.bool_]:
    """Flag the first of the greatest along the first axis."""
    flags: NDArray[np.bool_] = per_action == per_action.max(axis=0)
    is_found = flags[0].copy()
    for later in flags[1:]:
        later &= ~is_found
        is_found |= later
    return flags


def _move(chances: Floats, moved: Floats, is_receiver: NDArray[np.bool_]) -> Floats:
    """Take `moved` from each action along the first axis, and give it all to the one flagged."""
    return np.asarray(chances - moved + is_receiver * moved.sum(axis=0))
