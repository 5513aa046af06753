"""What the learners that take steps of size α share."""

from collections.abc import Callable
from typing import Any, ClassVar

from fastvfa import _core
from fastvfa.features.base import read_features
from fastvfa.learners import defaults
from fastvfa.learners.base import Learner
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class Stepped(Learner):
    """A subclass gives its rule, as a function from the core's options to an estimator."""

    _target: ClassVar = _core.Target.sampled
    _counts_visits: ClassVar[bool] = False  # a table's default step may differ from state to state
    lam = Setting[float]()

    def __init__(
        self,
        rule: Callable[[_core.TdOptions], _core.Estimator],
        settings: dict[str, Any],
        *,
        alpha: Scheduled | None,
        lam: float | None = None,
    ) -> None:
        """A rule that has no `lam` runs at 1."""
        if "features" in settings:
            read_features(settings["features"])
        if lam is not None:
            settings["lam"] = _core.read_number(lam, "lam")
        settings["alpha"], step_size = self._read_alpha(alpha, settings)
        trace = _core.Trace[settings.get("trace", "accumulating")]
        options = _core.TdOptions(step_size, settings.get("lam", 1), trace, self._target)
        super().__init__(rule(options), **settings)

    @property
    def alpha(self) -> Scheduled | None:
        """The step size: a number, a schedule, or None to derive one from the features."""
        alpha: Scheduled | None = self._settings["alpha"]
        return alpha

    @alpha.setter
    def alpha(self, alpha: Scheduled | None) -> None:
        alpha, step_size = self._read_alpha(alpha, self._settings)
        _core.set_alpha(self, step_size)
        self._settings["alpha"] = alpha

    def _read_alpha(
        self, alpha: object, settings: dict[str, Any]
    ) -> tuple[Scheduled | None, _core.StepSize]:
        if alpha is None:
            return None, self._default_step(settings)
        return defaults.read_alpha(alpha)

    def _default_step(self, settings: dict[str, Any]) -> _core.StepSize:
        per_visit = self._counts_visits and not settings.get("n_outputs")
        return defaults.step_size(settings["features"], self._uses_actions, per_visit)
