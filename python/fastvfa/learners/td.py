"""Backward-view temporal-difference learning. Each class only picks a target and a trace."""

from typing import Any, ClassVar

from fastvfa import _core
from fastvfa._arguments import one_of
from fastvfa.features.base import Features, read_features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import Learner, Predictor
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class _Traced(Learner):
    """The settings of the TD step: w += α·δ·z."""

    _target: ClassVar = _core.Target.sampled
    _traces: ClassVar[tuple[str, ...]] = ("accumulating", "replacing")
    lam = Setting[float]()
    trace = Setting[str]()

    def __init__(
        self,
        features: Features,
        *,
        alpha: Scheduled | None,
        lam: float,
        trace: str | None,
        **settings: Any,
    ) -> None:
        alpha, step_size = defaults.read_alpha(alpha, read_features(features), self._uses_actions)
        lam = _core.read_number(lam, "lam")
        trace = self._traces[0] if trace is None else one_of(trace, self._traces, "trace")
        estimator = _core.td_estimator(
            features, settings.get("n_actions", 1), step_size, lam, _core.Trace[trace], self._target
        )
        super().__init__(
            estimator, features=features, **settings, alpha=alpha, lam=lam, trace=trace
        )

    @property
    def alpha(self) -> Scheduled | None:
        """The step size: a number, a schedule, or None to derive one from the features."""
        alpha: Scheduled | None = self._settings["alpha"]
        return alpha

    @alpha.setter
    def alpha(self, alpha: Scheduled | None) -> None:
        alpha, step_size = defaults.read_alpha(alpha, self.features, self._uses_actions)
        _core.set_alpha(self, step_size)
        self._settings["alpha"] = alpha


class TD(_Traced, Predictor):
    """Semi-gradient TD(λ): z = ρ(γλz + x), w += αδz (Sutton 1988).

    `trace="replacing"` sets the trace of an active feature to its value instead of adding to it.
    """

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        trace: str | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(features, gamma=gamma, alpha=alpha, lam=lam, trace=trace, seed=seed)


class TrueOnlineTD(TD):
    """TD(λ) with a dutch trace, equal to the online λ-return (van Seijen and Sutton 2014)."""

    _traces = ("dutch",)


class _TracedAgent(_Traced, Agent):
    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        lam: float | None = None,
        trace: str | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            features,
            n_actions=_core.read_integer(n_actions, "n_actions"),
            action_start=action_start,
            gamma=gamma,
            epsilon=epsilon,
            alpha=alpha,
            lam=defaults.control_lambda(features) if lam is None else lam,
            trace=trace,
            seed=seed,
        )


class Sarsa(_TracedAgent):
    """Sarsa(λ): bootstraps from the action that it takes next (Rummery and Niranjan 1994)."""


class ExpectedSarsa(_TracedAgent):
    """Bootstraps from the mean over its ε-greedy policy (van Seijen and others 2009)."""

    _target = _core.Target.expected


class QLearning(_TracedAgent):
    """Bootstraps from the best action, and cuts the trace after any other (Watkins 1989)."""

    _target = _core.Target.greatest


class TrueOnlineSarsa(_TracedAgent):
    """Sarsa(λ) with a dutch trace, equal to the online λ-return (van Seijen and others 2016)."""

    _traces = ("dutch",)
