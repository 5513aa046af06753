"""Gradient, emphatic and accelerated TD: rules that correct semi-gradient TD's step."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, read_only
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import Learner
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled, read_scheduled


def _gradient_step_size(learner: Any) -> _core.StepSize:
    # The two sets of weights chase each other, and with importance ratios a full step overshoots.
    start = defaults.FIRST_FRACTION if learner._uses_actions else 0.1
    return defaults.step_size(learner.features, learner._uses_actions, False, start)


class _Gradient(Learner):
    """Learns secondary weights h with the step size `beta`, which by default is `alpha`."""

    _gtd2: ClassVar[bool] = False
    alpha = StepSizeSetting(_gradient_step_size)
    beta = Setting[Scheduled | None]()
    lam = Setting[float]()

    def _make_rule(
        self,
        n_actions: int,
        alpha: Scheduled | None,
        beta: Scheduled | None,
        lam: float,
        regularization: float = 0,
    ) -> _core.Rule:
        beta, schedule = (None, None) if beta is None else read_scheduled(beta, "beta")
        self._keep(beta=beta, lam=_core.read_number(lam, "lam"))
        target = _core.Target.greatest if self._uses_actions else _core.Target.sampled
        options = td_options(self, alpha, self.lam, target=target)
        return _core.gradient_td(
            self.features, n_actions, options, self._gtd2, schedule, regularization
        )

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
        self._keep_features(features)
        super().__init__(self._make_rule(1, alpha, beta, lam), gamma, seed)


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
        self._keep_features(features)
        self._keep(regularization=_core.read_number(regularization, "regularization"))
        super().__init__(self._make_rule(1, alpha, beta, lam, self.regularization), gamma, seed)


class GreedyGQ(_Gradient, Agent):
    """TDC towards the best action, with Watkins's cut of the trace (Maei and others 2010)."""

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        beta: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        lam: float | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        rule = self._make_rule(self.n_actions, alpha, beta, defaults.control_lambda(lam, features))
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


class EmphaticTD(Predictor):
    """TD(λ) that weights a state by λ + (1 − λ)F, where F = ργF + 1 (Sutton and others 2016)."""

    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self._keep_features(features)
        self._keep(lam=_core.read_number(lam, "lam"))
        super().__init__(
            _core.emphatic_td(features, td_options(self, alpha, self.lam)), gamma, seed
        )


class ATD(Predictor):
    """w += (Â⁺/(t + 1) + αI)δz, where Â is LSTD's matrix at low `rank` (Pan and others 2017)."""

    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()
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
        self._keep_features(features)
        self._keep(rank=_core.read_integer(rank, "rank"), lam=_core.read_number(lam, "lam"))
        rule = _core.accelerated_td(features, td_options(self, alpha, self.lam), self.rank)
        super().__init__(rule, gamma, seed)
