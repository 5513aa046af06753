"""Settings that change with the number of steps a learner has taken."""

import math
from typing import ClassVar, TypeAlias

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
        return self._native.at(at_least(step, 0, "step"))


class Anneal(Schedule):
    """Falls linearly from `start` to `end` over `steps`, then holds `end`."""

    _harmonic = False


class Decay(Schedule):
    """Closes in on `end` like 1/t, and is halfway there after `steps`."""

    _harmonic = True


Scheduled: TypeAlias = float | Schedule


def read_scheduled(value: object, name: str) -> tuple[Scheduled, _core.Schedule]:
    """A number or a schedule: as a setting, and as the core takes it."""
    if isinstance(value, Schedule):
        return value, value._native
    if callable(value):
        raise TypeError(f"{name} must be a number, an Anneal or a Decay, got a function")
    number = _core.read_number(value, name)
    return number, _core.Schedule(number, number, 0, False)
