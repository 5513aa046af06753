"""Settings that change with the number of steps a learner has taken."""

import math
from typing import ClassVar

from fastvfa import _core
from fastvfa._arguments import at_least
from fastvfa.saving import Saveable, Setting


class Constant(Saveable):
    """An object that never changes, and so equals any other with the same settings."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(tuple(self._settings.values()))


class Schedule(Constant):
    """A value that moves from `start` to `end`. Call it with a step count to read it."""

    _harmonic: ClassVar[bool]
    _native: _core.Schedule
    start = Setting[float]()
    end = Setting[float]()
    steps = Setting[int]()

    def __init__(self, start: float, end: float, steps: int) -> None:
        start, end = _core.read_number(start, "start"), _core.read_number(end, "end")
        if not (math.isfinite(start) and math.isfinite(end)):
            raise ValueError(f"start and end must be finite, got {start} and {end}")
        steps = at_least(steps, 1, "steps")
        self._settings = {"start": start, "end": end, "steps": steps}
        self._native = _core.Schedule(start, end, steps, self._harmonic)

    def __call__(self, step: int) -> float:
        """Return the value after a number of steps.

        Parameters
        ----------
        step : int
            The number of steps taken, from 0.

        Returns
        -------
        float
            The value.
        """
        return self._native.at(at_least(step, 0, "step"))


class Anneal(Schedule):
    """A setting that moves linearly from `start` to `end`, and then stays there.

    After t steps its value is end + (start − end)·max(1 − t / steps, 0). Give it to a learner in
    place of a number, such as `epsilon` or `alpha`, and t is that learner's own `steps`.

    Parameters
    ----------
    start : float
        The value at step 0.
    end : float
        The final value, which may be above or below `start`.
    steps : int
        The step at which it reaches `end`, at least 1.

    Examples
    --------
    >>> import fastvfa as fv
    >>> epsilon = fv.Anneal(1.0, 0.0, 100)
    >>> [round(epsilon(step), 6) for step in (0, 25, 100, 1_000)]
    [1.0, 0.75, 0.0, 0.0]
    >>> agent = fv.Sarsa(fv.OneHot(5), 2, epsilon=epsilon)
    """

    _harmonic = False


class Decay(Schedule):
    """A setting that approaches `end` like 1/t.

    After t steps its value is end + (start − end) / (1 + t / steps). Give it to a learner in place
    of a number, such as `epsilon` or `alpha`, and t is that learner's own `steps`. With ``end=0``
    it meets the Robbins–Monro conditions on a step size.

    Parameters
    ----------
    start : float
        The value at step 0.
    end : float
        The value that it tends to.
    steps : int
        The step at which it is halfway from `start` to `end`, at least 1.

    Examples
    --------
    >>> import fastvfa as fv
    >>> alpha = fv.Decay(0.4, 0.0, 100)
    >>> [round(alpha(step), 6) for step in (0, 100, 300)]
    [0.4, 0.2, 0.1]
    """

    _harmonic = True


type Scheduled = float | Schedule


def read_scheduled(value: object, name: str) -> tuple[Scheduled, _core.Schedule]:
    """Check a number or a schedule. Return it as a setting, and in the form that the core takes."""
    if isinstance(value, Schedule):
        return value, value._native
    if callable(value):
        raise TypeError(f"{name} must be a number, an Anneal or a Decay, got a function")
    number = _core.read_number(value, name)
    return number, _core.Schedule(number, number, 0, False)
