"""Regression on values that are already known."""

from typing import Any, Self

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import generator_words, one_of, read_seed
from fastvfa.data.targets import as_targets
from fastvfa.features.base import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import documented, with_shared_text
from fastvfa.learners.least_squares import Iterating
from fastvfa.learners.step_size import StepSizeSetting
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


@with_shared_text
class ValueRegression(Iterating):
    """Linear regression from observations to values that are already known.

    It finds the weights that minimise::

        Σ (value − w·x)² + ridge·‖w‖²

    Parameters
    ----------
    {features}
    method : {{"lstsq", "sgd", "replay"}}, default "lstsq"
        How to minimise. "lstsq" solves the normal equations. "sgd" makes one pass of stochastic
        gradient descent, in order and with no ridge. "replay" runs SAGA on observations drawn at
        random, until it reaches the solution of "lstsq".
    ridge : float, optional
        The weight of the penalty, which "sgd" does not take. None means a small ridge that is
        scaled to each feature, as in `LSTD`.
    alpha : float, Anneal or Decay, optional
        The step size, which only "sgd" takes. None means the default of `TD`.
    max_iterations : int, default 1000
        The most passes that "replay" makes. A pass draws as many observations as there are, and at
        least 10,000.
    tolerance : float, default 1e-7
        The "replay" method has converged when a pass changes no fitted value by more than this
        fraction of the largest.
    {seed}

    Attributes
    ----------
    {predictor_attributes}
    {solve_attributes}

    References
    ----------
    Defazio, Bach and Lacoste-Julien (2014). SAGA: A fast incremental gradient method with support
    for non-strongly convex composite objectives.

    Examples
    --------
    Four points of a parabola give its value elsewhere:

    >>> import fastvfa as fv
    >>> model = fv.ValueRegression(fv.Polynomial(0, 4, degree=2)).fit([0, 1, 2, 4], [0, 1, 4, 16])
    >>> round(model.predict(3), 3)
    9.0
    """

    predict = documented(
        _core.Learner._predict,
        """Return the fitted value of an observation, or of each in a batch.

        Parameters
        ----------
        {obs_or_batch}

        Returns
        -------
        float or ndarray of shape (n,)
            The value, or a value for each observation.
        """,
    )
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

    @property
    def gamma(self) -> float:  # type: ignore[override]
        """The discount, which is 0 because nothing bootstraps."""
        return 0.0

    @property
    def stop_reason(self) -> str:
        """Why the fit stopped: "converged" or "max_iterations".

        The one pass of "sgd" always ends at "max_iterations".
        """
        return "max_iterations" if self.method == "sgd" else super().stop_reason

    @property
    def iterations(self) -> int:
        """The number of passes that "replay" made, and 1 for the other methods."""
        return super().iterations if self.method == "replay" else 1

    @with_shared_text
    def fit(self, obs: Any, values: ArrayLike) -> Self:
        """Forget what was learned, and fit observations to their values.

        Parameters
        ----------
        obs : batch of observations
            The observations, along the first axis.
        values : array_like of shape (n,)
            The value of each observation.

        Returns
        -------
        {returns_self}
        """
        self._learn_rows(as_targets(obs, values), from_scratch=True)
        return self

    @with_shared_text
    def partial_fit(self, obs: Any, values: ArrayLike) -> Self:
        """Fit more observations to their values, keeping what was learned before.

        Parameters
        ----------
        obs : batch of observations
            The observations, along the first axis.
        values : array_like of shape (n,)
            The value of each observation.

        Returns
        -------
        {returns_self}
        """
        self._learn_rows(as_targets(obs, values), from_scratch=False)
        return self
