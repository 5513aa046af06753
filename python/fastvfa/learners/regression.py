"""Fitting values that are already known."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import floats, generator_words, one_of, read_seed
from fastvfa.data import Transitions
from fastvfa.features.base import Features
from fastvfa.learners import defaults
from fastvfa.learners.least_squares import Iterating
from fastvfa.learners.step_size import StepSizeSetting
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class ValueRegression(Iterating):
    """Minimises Σ (value − w·x)² + ridge·‖w‖².

    `method` is "lstsq" for the closed form; "sgd" for one pass in order, with step size `alpha`
    and no ridge; or "replay" for SGD over rows drawn at random, until it reaches the closed form.
    """

    predict = _core.Learner._predict
    method = Setting[str]()
    alpha = Setting[Scheduled | None]()

    def __init__(
        self,
        features: Features,
        method: str = "lstsq",
        *,
        ridge: float | None = None,
        alpha: Scheduled | None = None,
        max_iterations: int = 1000,
        tolerance: float = 1e-7,
        seed: int | None = None,
    ) -> None:
        self._keep_features(features)
        options = self._iteration_options(ridge, max_iterations, tolerance)
        one_of(method, ("lstsq", "sgd", "replay"), "method")
        unused = {"ridge": ridge} if method == "sgd" else {"alpha": alpha}
        for name, value in unused.items():
            if value is not None:
                raise ValueError(f"{name} is {value}, but the method {method!r} has no {name}")
        alpha, step_size = StepSizeSetting(defaults.td_step_size).read(self, alpha)
        self._keep(method=method, alpha=alpha)
        if method == "lstsq":
            rule = _core.lstd(features, 1, 0, self.ridge, _core.Solver.auto)
        elif method == "replay":
            rule = _core.replay_regression(features, options, generator_words(read_seed(seed)))
        else:
            one_step = _core.TdOptions(step_size, 0, _core.Trace.accumulating, _core.Target.sampled)
            rule = _core.td_estimator(features, 1, one_step)
        super().__init__(rule, 0, seed)
        del self._settings["gamma"]

    gamma: Any = property(lambda self: 0.0)

    @property
    def stop_reason(self) -> str:
        """How the fit ended. One pass of SGD always ends at "max_iterations"."""
        return "max_iterations" if self.method == "sgd" else super().stop_reason

    @property
    def iterations(self) -> int:
        return super().iterations if self.method == "replay" else 1

    def fit(self, obs: Any, values: ArrayLike) -> Self:
        """Start from scratch, and fit a batch of observations to their values."""
        self._learn_rows(_as_rows(obs, values), from_scratch=True)
        return self

    def partial_fit(self, obs: Any, values: ArrayLike) -> Self:
        """Add a batch of observations and their values."""
        self._learn_rows(_as_rows(obs, values), from_scratch=False)
        return self


def _as_rows(obs: Any, values: ArrayLike) -> Transitions:
    values = floats(values, "values")
    try:
        return Transitions(
            obs=obs, reward=values, next_obs=obs, terminated=np.ones(values.shape, bool)
        )
    except ValueError as error:
        raise ValueError(str(error).replace("reward", "values")) from None
