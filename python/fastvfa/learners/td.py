"""Backward-view temporal-difference learning. Each class only picks a target and a trace."""

from collections.abc import Sequence
from typing import ClassVar

from fastvfa import _core
from fastvfa._arguments import floats, one_of, spread
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.predictor import Predictor, read_outputs
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled

_TRACES = ("accumulating", "replacing")


def _read_trace(trace: str | None, choices: tuple[str, ...]) -> str:
    return choices[0] if trace is None else one_of(trace, choices, "trace")


class TD(Predictor):
    """Semi-gradient TD(λ): z = ρ(γλz + x), w += αδz (Sutton 1988).

    `trace="replacing"` sets the trace of an active feature to its value instead of adding to it.
    With `n_outputs`, or a `gamma` for each output, rewards and predictions are vectors.
    """

    _traces: ClassVar[tuple[str, ...]] = _TRACES
    alpha = StepSizeSetting(
        lambda self: defaults.step_size(self.features, False, per_visit=not self.n_outputs)
    )
    lam = Setting[float]()
    trace = Setting[str]()
    n_outputs = Setting[int | None]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float | Sequence[float] = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        trace: str | None = None,
        n_outputs: int | None = None,
        seed: int | None = None,
    ) -> None:
        gammas = floats(gamma, "gamma")
        outputs = read_outputs(len(gammas) if gammas.ndim and n_outputs is None else n_outputs)
        lam, trace = _core.read_number(lam, "lam"), _read_trace(trace, self._traces)
        self._keep_features(features)
        self._keep(lam=lam, trace=trace, n_outputs=outputs)
        options = td_options(self, alpha, lam, trace)
        if outputs is None:
            super().__init__(_core.td_estimator(features, 1, options), gamma, seed)
            return
        # The rule itself keeps each output's γ.
        rule = _core.many_td(features, options, spread(gammas, (outputs,), "gamma").tolist())
        super().__init__(rule, 0 if gammas.ndim else gamma, seed, outputs)
        if gammas.ndim:
            self._keep(gamma=gammas)


class TrueOnlineTD(TD):
    """TD(λ) with a dutch trace, equal to the online λ-return (van Seijen and Sutton 2014)."""

    _traces = ("dutch",)


class _TDAgent(Agent):
    """The constructor that the agents below share."""

    _traces: ClassVar[tuple[str, ...]] = _TRACES
    _target: ClassVar = _core.Target.sampled
    alpha = StepSizeSetting(defaults.td_step_size)
    lam = Setting[float]()
    trace = Setting[str]()

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        lam: float | None = None,
        trace: str | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        lam, trace = defaults.control_lambda(lam, features), _read_trace(trace, self._traces)
        self._keep_spaces(features, n_actions)
        self._keep(lam=lam, trace=trace)
        options = td_options(self, alpha, lam, trace, self._target)
        rule = _core.td_estimator(features, self.n_actions, options)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


class Sarsa(_TDAgent):
    """Sarsa(λ): bootstraps from the action that it takes next (Rummery and Niranjan 1994)."""


class ExpectedSarsa(_TDAgent):
    """Bootstraps from the mean over its ε-greedy policy (van Seijen and others 2009)."""

    _target = _core.Target.expected


class QLearning(_TDAgent):
    """Bootstraps from the best action, and cuts the trace after any other (Watkins 1989)."""

    _target = _core.Target.greatest


class TrueOnlineSarsa(_TDAgent):
    """Sarsa(λ) with a dutch trace, equal to the online λ-return (van Seijen and others 2016)."""

    _traces = ("dutch",)
