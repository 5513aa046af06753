"""Student's intervals over seeds."""

from dataclasses import dataclass

import numpy as np

from fastvfa._arguments import Floats


@dataclass(frozen=True)
class Difference:
    """The difference between two points of a sweep, as `SweepResult.compare` gives it.

    If the interval holds 0, the seeds do not show which point is better.

    Attributes
    ----------
    value : float
        The mean over the seeds of the first point's score minus the second's.
    low, high : float
        The ends of the paired Student's 95% interval for it.

    Examples
    --------
    >>> import fastvfa as fv
    >>> grid = {"epsilon": [0.1, 1.0]}
    >>> result = fv.sweep(fv.Sarsa, "ChainWalk4-v0", grid=grid, seeds=5, steps=5_000, n_jobs=1)
    >>> result.compare({"epsilon": 0.1}, {"epsilon": 1.0}).low > 0
    True
    """

    value: float
    low: float
    high: float


def mean_interval(values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean and the ends of Student's 95% interval, which are NaN for a single value."""
    from scipy.special import stdtrit  # slow to import, and most programs need no interval

    count = values.shape[axis]
    quantile = stdtrit(count - 1, 0.975)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = values.mean(axis=axis)
        half = quantile * values.std(axis=axis) / np.sqrt(max(count - 1, 1))
    return mean, mean - half, mean + half
