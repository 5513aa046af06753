"""Gradient, emphatic and accelerated TD: rules that correct semi-gradient TD's step."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, read_only
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent, agent_settings
from fastvfa.learners.base import Predictor
from fastvfa.learners.stepped import Stepped
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled, read_scheduled


class _Gradient(Stepped):
    """Learns secondary weights h with the step size `beta`, which by default is `alpha`."""

    _gtd2: ClassVar[bool] = False
    beta = Setting[Scheduled | None]()

    def __init__(
        self, settings: dict[str, Any], alpha: Scheduled | None, beta: Scheduled | None, lam: float
    ) -> None:
        settings["beta"], native = (None, None) if beta is None else read_scheduled(beta, "beta")

        def rule(options: _core.TdOptions) -> _core.Estimator:
            n_actions, pull = settings.get("n_actions", 1), settings.get("regularization", 0)
            return _core.gradient_td(
                settings["features"], n_actions, options, self._gtd2, native, pull
            )

        super().__init__(rule, settings, alpha=alpha, lam=lam)

    def _default_step(self, settings: dict[str, Any]) -> _core.StepSize:
        # The two sets of weights chase each other, and with ratios a full step overshoots.
        start = defaults.FIRST_FRACTION if self._uses_actions else 0.1
        return defaults.step_size(settings["features"], self._uses_actions, False, start)

    @property
    def secondary_weights(self) -> Floats:
        """A read-only copy of h, where h·x estimates the TD error. Assigning clears the trace."""
        return read_only(_core.get_secondary(self)).reshape(self._weights_shape)

    @secondary_weights.setter
    def secondary_weights(self, weights: ArrayLike) -> None:
        _core.set_secondary(self, weights, self._weights_shape)


class TDC(_Gradient, Predictor):
    """w += α(δz − γ(1 − λ)(h·z)x′) and h += β(δz − (h·x)x) (Sutton and others 2009; Maei 2011)."""

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        beta: Scheduled | None = None,
        lam: float = 0.0,
        seed: int | None = None,
    ) -> None:
        super().__init__({"features": features, "gamma": gamma, "seed": seed}, alpha, beta, lam)


class GTD2(TDC):
    """w += α((h·x)x − γ(1 − λ)(h·z)x′), with TDC's h (Sutton and others 2009)."""

    _gtd2 = True


class TDRC(_Gradient, Predictor):
    """TDC whose h also decays, by β·regularization a step (Ghiassian and others 2020)."""

    regularization = Setting[float]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        beta: Scheduled | None = None,
        lam: float = 0.0,
        regularization: float = 1.0,
        seed: int | None = None,
    ) -> None:
        pull = _core.read_number(regularization, "regularization")
        settings = {"features": features, "gamma": gamma, "regularization": pull, "seed": seed}
        super().__init__(settings, alpha, beta, lam)


class GreedyGQ(_Gradient, Agent):
    """TDC towards the best action, with Watkins's cut of the trace (Maei and others 2010)."""

    _target = _core.Target.greatest

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        beta: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        lam: float | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        settings = agent_settings(features, n_actions, gamma, epsilon, action_start, seed)
        super().__init__(settings, alpha, beta, defaults.control_lambda(lam, features))


class EmphaticTD(Stepped, Predictor):
    """TD(λ) that weights a state by λ + (1 − λ)F, where F = ργF + 1 (Sutton and others 2016)."""

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            lambda options: _core.emphatic_td(features, options),
            {"features": features, "gamma": gamma, "seed": seed},
            alpha=alpha,
            lam=lam,
        )


class ATD(Stepped, Predictor):
    """w += (Â⁺/(t + 1) + αI)δz, where Â is LSTD's matrix at low `rank` (Pan and others 2017)."""

    rank = Setting[int]()

    def __init__(
        self,
        features: Features,
        *,
        rank: int = 50,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        seed: int | None = None,
    ) -> None:
        rank = _core.read_integer(rank, "rank")
        super().__init__(
            lambda options: _core.accelerated_td(features, options, rank),
            {"features": features, "rank": rank, "gamma": gamma, "seed": seed},
            alpha=alpha,
            lam=lam,
        )
