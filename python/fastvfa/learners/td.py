"""Backward-view temporal-difference learning. Each class only picks a target and a trace."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fastvfa import _core
from fastvfa._arguments import floats, one_of, spread
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent, agent_settings
from fastvfa.learners.base import Predictor, read_outputs
from fastvfa.learners.stepped import Stepped
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class _Traced(Stepped):
    _counts_visits = True
    _traces: ClassVar[tuple[str, ...]] = ("accumulating", "replacing")
    trace = Setting[str]()

    def _read_trace(self, trace: str | None) -> str:
        return self._traces[0] if trace is None else one_of(trace, self._traces, "trace")


class TD(_Traced, Predictor):
    """Semi-gradient TD(λ): z = ρ(γλz + x), w += αδz (Sutton 1988).

    `trace="replacing"` sets the trace of an active feature to its value instead of adding to it.
    With `n_outputs`, or a `gamma` for each output, rewards and predictions are vectors.
    """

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

        def rule(options: _core.TdOptions) -> _core.Estimator:
            if outputs is None:
                return _core.td_estimator(features, 1, options)
            return _core.many_td(features, options, spread(gammas, (outputs,), "gamma").tolist())

        settings = {
            "features": features,
            "gamma": gammas if np.ndim(gammas) else gamma,
            "trace": self._read_trace(trace),
            "n_outputs": outputs,
            "seed": seed,
        }
        super().__init__(rule, settings, alpha=alpha, lam=lam)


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
        settings = agent_settings(features, n_actions, gamma, epsilon, action_start, seed)
        super().__init__(
            lambda options: _core.td_estimator(features, settings["n_actions"], options),
            settings | {"trace": self._read_trace(trace)},
            alpha=alpha,
            lam=defaults.control_lambda(lam, features),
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
