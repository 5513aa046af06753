"""An estimate with everything that is known of its error, and the interval that follows."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from fastvfa._arguments import Floats

RESAMPLES = 1000

# The mean of this many draws is already nearly normal, so larger resamples would only cost time.
LARGEST_RESAMPLE = 1000


@dataclass(frozen=True)
class Estimate:
    """A number, and three kinds of error in it."""

    value: float
    influences: Floats  # the first-order effect of each block of the log on the value
    least_factor: float = 1.0  # the standard error is at least this many times the plain one
    unseen_variance: float = 0.0  # from outcomes that so few transitions may have missed
    below: float = 0.0  # how far the truth may lie below the value through bias
    above: float = 0.0

    @classmethod
    def total(cls, by_block: Floats) -> Self:
        return cls(float(by_block.sum()), by_block)

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self._sampling_variance + self.unseen_variance))

    @property
    def _sampling_variance(self) -> float:
        # When rare events decide the value, a log that had too few of them also shows too little
        # noise. So the most unusual block counts once more, for up to a quarter of the whole.
        squares = np.square(self.influences - self.influences.mean())
        variance = squares.sum() * len(squares) / max(len(squares) - 1, 1)
        return float(
            max(variance + min(squares.max(), variance / 4), self.least_factor**2 * variance)
        )

    def minus(self, other: Self) -> Self:
        """Return the difference, in which the noise that both share cancels."""
        return type(self)(self.value - other.value, self.influences - other.influences)

    def noisier(self, factor: float, unseen_variance: float) -> Self:
        return replace(self, least_factor=factor, unseen_variance=unseen_variance)

    def widened(self, below: float, above: float) -> Self:
        return replace(self, below=self.below + below, above=self.above + above)

    def beyond_noise(self, errors: float) -> float:
        """Return the value, moved towards zero by this many standard errors."""
        return float(np.sign(self.value) * max(abs(self.value) - errors * self.standard_error, 0))

    def including(self, other: Self) -> Self:
        """Widen it to take in the other's two standard errors and its biases."""
        wider, higher = 2 * (other.standard_error - self.standard_error), other.value - self.value
        below, above = wider - higher + other.below, wider + higher + other.above
        return replace(self, below=max(self.below, below), above=max(self.above, above))

    def lower_bound(self, errors: float) -> float:
        return self.value - errors * self.standard_error - self.below

    def interval(self, confidence: float, rng: np.random.Generator) -> tuple[float, float]:
        """Return the ends of a bootstrap-t interval over the blocks, plus the other errors."""
        centred = self.influences - self.influences.mean()
        drawn = rng.choice(centred, (RESAMPLES, np.clip(len(centred), 2, LARGEST_RESAMPLE)))
        spreads = np.maximum(drawn.std(axis=1, ddof=1), 0.1 * centred.std() + 1e-300)
        ratios = drawn.mean(axis=1) / spreads * np.sqrt(drawn.shape[1])
        quantiles = np.abs(np.quantile(ratios, [(1 + confidence) / 2, (1 - confidence) / 2]))
        # A sample that lacks a rare loss is skewed the wrong way, so no side may be narrower than
        # the normal interval.
        normal = NormalDist().inv_cdf((1 + confidence) / 2)
        down, up = self.standard_error * np.maximum(quantiles, normal)
        return float(self.value - down - self.below), float(self.value + up + self.above)
