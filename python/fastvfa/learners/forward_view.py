"""The forward view: each state moves towards a return, once the steps in it have passed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa.features import Features, OneHot
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import ALWAYS_ONE
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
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


def _forward_rule(
    learner: Any, n_actions: int, alpha: Scheduled | None, n: int | None = None
) -> _core.Rule:
    return _core.forward_view(
        learner.features, n_actions, td_options(learner, alpha, learner.lam), n
    )


def _averaging_step_size(learner: Any) -> _core.StepSize:
    is_table = isinstance(learner.features, OneHot)
    return defaults.AVERAGING_STEP if is_table else defaults.td_step_size(learner)


class MonteCarlo(Predictor):
    """At the episode's end, w += α(G − v)x for every visit (Sutton and Barto, §9.3)."""

    alpha = StepSizeSetting(_averaging_step_size)
    lam = ALWAYS_ONE

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_features(features)
        super().__init__(_forward_rule(self, 1, alpha), gamma, seed)


class NStepTD(Predictor):
    """Moves a state towards `n` rewards and the value after them (Sutton and Barto, §9.4)."""

    alpha = StepSizeSetting(defaults.td_step_size)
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
        self._keep_features(features)
        self._keep(n=_core.read_integer(n, "n"))
        super().__init__(_forward_rule(self, 1, alpha, self.n), gamma, seed)


class LambdaReturn(Predictor):
    """`MonteCarlo` towards the λ-return: the offline algorithm (Sutton and Barto, §12.1)."""

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = Setting[float]()

    def __init__(
        self,
        features: Features,
        *,
        lam: float = 0.9,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_features(features)
        self._keep(lam=_core.read_number(lam, "lam"))
        super().__init__(_forward_rule(self, 1, alpha), gamma, seed)


class MonteCarloControl(Agent):
    """`MonteCarlo` on the values of actions, under its own ε-greedy policy."""

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = ALWAYS_ONE

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        rule = _forward_rule(self, self.n_actions, alpha)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


class NStepSarsa(Agent):
    """`NStepTD` on the values of actions (Sutton and Barto, §10.2)."""

    alpha = StepSizeSetting(defaults.td_step_size)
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
        exploration: Exploration | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        self._keep(n=_core.read_integer(n, "n"))
        rule = _forward_rule(self, self.n_actions, alpha, self.n)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


class LambdaReturnSarsa(Agent):
    """`LambdaReturn` on the values of actions (Sutton and Barto, §12.7)."""

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = Setting[float]()

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        lam: float | None = None,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        self._keep(lam=defaults.control_lambda(lam, features))
        rule = _forward_rule(self, self.n_actions, alpha)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
