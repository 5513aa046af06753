"""The forward view: each state moves towards a return, once the steps in it have passed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa.features import Features, OneHot
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent, agent_settings
from fastvfa.learners.base import ALWAYS_ONE, Predictor
from fastvfa.learners.stepped import Stepped
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


def lambda_returns(
    reward: ArrayLike,
    next_value: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: float,
    lam: float,
) -> NDArray[np.floating[Any]]:
    """G = r + γ((1 − λ)v′ + λG′), for arrays of shape (T,) or (T, envs).

    A truncated row and the last row bootstrap from their `next_value`, and a terminated row from
    zero. The result is float32 if `reward` and `next_value` both are, and otherwise float64.
    """
    return _core.lambda_returns(reward, next_value, terminated, truncated, gamma, lam)


class _ForwardView(Stepped):
    _counts_visits = True

    def __init__(
        self, settings: dict[str, Any], alpha: Scheduled | None, lam: float | None = None
    ) -> None:
        if "n" in settings:
            settings["n"] = _core.read_integer(settings["n"], "n")

        def rule(options: _core.TdOptions) -> _core.Estimator:
            n_actions = settings.get("n_actions", 1)
            return _core.forward_view(settings["features"], n_actions, options, settings.get("n"))

        super().__init__(rule, settings, alpha=alpha, lam=lam)


class MonteCarlo(_ForwardView, Predictor):
    """At the episode's end, w += α(G − v)x for every visit (Sutton and Barto, §9.3)."""

    lam = ALWAYS_ONE

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__({"features": features, "gamma": gamma, "seed": seed}, alpha)

    def _default_step(self, settings: dict[str, Any]) -> _core.StepSize:
        table = isinstance(settings["features"], OneHot)
        return defaults.AVERAGING_STEP if table else super()._default_step(settings)


class NStepTD(_ForwardView, Predictor):
    """Moves a state towards `n` rewards and the value after them (Sutton and Barto, §9.4)."""

    lam = ALWAYS_ONE
    n = Setting[int]()

    def __init__(
        self,
        features: Features,
        *,
        n: int = 4,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__({"features": features, "n": n, "gamma": gamma, "seed": seed}, alpha)


class LambdaReturn(_ForwardView, Predictor):
    """`MonteCarlo` towards the λ-return: the offline algorithm (Sutton and Barto, §12.1)."""

    def __init__(
        self,
        features: Features,
        *,
        lam: float = 0.9,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__({"features": features, "gamma": gamma, "seed": seed}, alpha, lam)


class MonteCarloControl(_ForwardView, Agent):
    """`MonteCarlo` on the values of actions, under its own ε-greedy policy."""

    lam = ALWAYS_ONE

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        settings = agent_settings(features, n_actions, gamma, epsilon, action_start, seed)
        super().__init__(settings, alpha)


class NStepSarsa(_ForwardView, Agent):
    """`NStepTD` on the values of actions (Sutton and Barto, §10.2)."""

    lam = ALWAYS_ONE
    n = Setting[int]()

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        n: int = 8,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        settings = agent_settings(features, n_actions, gamma, epsilon, action_start, seed)
        super().__init__(settings | {"n": n}, alpha)


class LambdaReturnSarsa(_ForwardView, Agent):
    """`LambdaReturn` on the values of actions (Sutton and Barto, §12.7)."""

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        lam: float | None = None,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        settings = agent_settings(features, n_actions, gamma, epsilon, action_start, seed)
        super().__init__(settings, alpha, defaults.control_lambda(lam, features))
