"""The estimates that users see."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ValueEstimate:
    """A policy's estimated value, with an interval.

    ``estimate_value`` returns this.

    Parameters
    ----------
    value : float
        The policy's mean discounted value over the log's start states.
    low, high : float
        The ends of the interval around ``value``.
    coverage : float
        From 0 to 1: the share of the policy's decisions, in the states that it would visit, that
        rest on enough of the log. One with 30 transitions behind it counts in full.
    logged_return : float
        The mean discounted return of the episodes as they were logged.
    episodes : int
        How many episodes the interval rests on.
    doubts : tuple of str, default ()
        In words, each reason why the log tells less than its size suggests.

    See Also
    --------
    estimate_value : Makes one.

    Examples
    --------
    >>> import fastvfa as fv
    >>> data = fv.collect("ChainWalk4-v0", steps=5_000, seed=0)
    >>> found = fv.estimate_value(data, features=fv.OneHot(4), gamma=0.9, seed=0)
    >>> found.low < found.value < found.high, round(found.value)
    (True, 5)
    """

    value: float
    low: float
    high: float
    coverage: float
    logged_return: float
    episodes: int
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Gain:
    """A policy's value minus that of the policy that made the log, with a 95% interval.

    Both are valued on the same transitions, so the interval can be far narrower than either's own.

    Parameters
    ----------
    value : float
        The estimated gain in mean discounted value.
    low, high : float
        The ends of the interval around ``value``.

    See Also
    --------
    improve : Makes one.

    Examples
    --------
    >>> import fastvfa as fv
    >>> gain = fv.improve(fv.collect("ChainWalk4-v0", steps=5_000, seed=0), gamma=0.9).gain
    >>> 0 < gain.low < gain.value < gain.high
    True
    """

    value: float
    low: float
    high: float
