"""The step size `alpha`, which can be changed after a learner is made."""

from collections.abc import Callable
from typing import Any

from fastvfa import _core
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled, read_scheduled


class StepSizeSetting(Setting[Scheduled | None]):
    """The step size α: a number, a schedule, or None for the default. It can be assigned."""

    def __init__(self, default: Callable[[Any], _core.StepSize]) -> None:
        """`default(learner)` returns the step size that None stands for."""
        self._default = default

    def read(self, learner: Any, alpha: object) -> tuple[Scheduled | None, _core.StepSize]:
        """Return the step size as a setting, and as the core takes it."""
        if alpha is None:
            return None, self._default(learner)
        setting, schedule = read_scheduled(alpha, "alpha")
        return setting, _core.StepSize(schedule, _core.StepKind.absolute)

    def __set__(self, learner: Any, alpha: Scheduled | None) -> None:
        alpha, step_size = self.read(learner, alpha)
        _core.set_alpha(learner, step_size)
        learner._keep(alpha=alpha)
        learner._set_up_level()


def td_options(
    learner: Any,
    alpha: Scheduled | None,
    lam: float,
    trace: str = "accumulating",
    target: _core.Target = _core.Target.sampled,
) -> _core.TdOptions:
    """Record a new learner's `alpha`, and return the options of its rule."""
    alpha, step_size = learner._public_class.alpha.read(learner, alpha)
    learner._keep(alpha=alpha)
    return _core.TdOptions(step_size, lam, _core.Trace[trace], target)
