"""Putting each dimension of the observations on a common scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastvfa._arguments import Floats

N_KNOTS = 65

# A state, or a value of one dimension, gets effects of its own from this many visits on.
LEAST_VISITS = 3

# Only the commonest categories get features of their own. A table of counts still tells all apart.
MOST_CATEGORIES = 200


@dataclass(frozen=True)
class Scale:
    """How one dimension's values are spread: its `knots` are mapped to `places` from 0 to 1.

    The knots of a dimension of categories are the codes that get a feature of their own.
    """

    knots: Floats
    places: Floats
    is_category: bool

    @classmethod
    def of(cls, values: Floats, is_category: bool) -> Scale:
        """Find the scale of a dimension.

        A quantity's place is halfway between its rank and its position in the range. The rank gives
        the usual values room in a skewed column, and the position keeps the rare ones apart.
        """
        levels, counts = np.unique(values, return_counts=True)
        if is_category or len(levels) == 1:
            codes = np.sort(levels[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]])
            return cls(codes, np.linspace(0, 1, len(codes)), bool(is_category))
        ranks = np.cumsum(counts) - counts / 2
        ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
        if len(levels) > N_KNOTS:
            chosen = np.unique(np.searchsorted(ranks, np.linspace(0, 1, N_KNOTS)))
            levels, ranks = levels[chosen], ranks[chosen]
        positions = (levels / 2 - levels[0] / 2) / (levels[-1] / 2 - levels[0] / 2)
        return cls(levels, (ranks + positions) / 2, False)

    def n_tiles(self, wanted: int) -> int:
        return len(self.knots) if self.is_category else min(wanted, len(self.knots))

    @property
    def n_inputs(self) -> int:
        return len(self.knots) if self.is_category else 1

    def covers(self, values: Floats) -> Any:
        """Return which quantities are within the logged range, or not far outside it."""
        if self.is_category:
            return np.ones(len(values), bool)
        margin = (self.knots[-1] - self.knots[0]) / 4
        return (self.knots[0] - margin <= values) & (values <= self.knots[-1] + margin)

    def place(self, values: Floats) -> Floats:
        """Map values to 0 … 1, and a category without a feature to beyond every tile."""
        places: Floats = np.interp(values, self.knots, self.places)
        return np.where(np.isin(values, self.knots), places, 3) if self.is_category else places

    def inputs(self, values: Floats) -> Any:
        """Return columns for a network: a flag for each category, or the standardised quantity."""
        knots = self.knots
        if self.is_category:
            return values[:, None] == knots
        middle, spread = self._middle_and_spread
        return ((values.clip(knots[0], knots[-1]) - middle) / spread).clip(-6, 6)[:, None]

    @cached_property
    def _middle_and_spread(self) -> tuple[float, float]:
        count = len(self.knots)
        low, middle, high = self.knots[[count // 6, count // 2, 5 * count // 6]]
        return middle, high / 2 - low / 2 or 1
