"""True online TD(λ) that tunes a step size for each weight."""

from typing import Any

from fastvfa import _core
from fastvfa._arguments import Floats, read_only
from fastvfa.features.base import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import Learner
from fastvfa.learners.predictor import Predictor
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled

BOUND = 0.1
DECAY = 0.999
CUTOFF = 1e-4
MIN_ALPHA = 1e-10


class _Swift(Learner):
    alpha = Setting[float | None]()
    lam = Setting[float]()
    meta_step = Setting[float | None]()
    bound = Setting[float]()
    decay = Setting[float]()
    cutoff = Setting[float]()
    min_alpha = Setting[float]()

    def _make_rule(
        self, n_actions: int, alpha: float | None, meta_step: float | None, **numbers: float
    ) -> _core.Rule:
        given: dict[str, Any] = {name: _core.read_number(x, name) for name, x in numbers.items()}
        for name, value in (("alpha", alpha), ("meta_step", meta_step)):
            given[name] = None if value is None else _core.read_number(value, name)
        self._keep(**given)
        return _core.swift_td(self.features, n_actions, _core.SwiftOptions(**given))

    @property
    def step_sizes(self) -> Floats:
        """The step size of each weight, as a read-only copy."""
        return read_only(_core.step_sizes(self)).reshape(self._weights_shape)


class SwiftTD(_Swift, Predictor):
    """Each step size starts at `alpha` and follows its own gradient (Javed and others 2024).

    A step that would remove more than `bound` of the error is cut to that, and its step sizes
    shrink by `decay`. A trace is dropped below `cutoff` of its last increment. Left as None,
    `alpha` suits the size of the features and `meta_step` that of the errors.
    """

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: float | None = None,
        lam: float = 0.9,
        meta_step: float | None = None,
        bound: float = BOUND,
        decay: float = DECAY,
        cutoff: float = CUTOFF,
        min_alpha: float = MIN_ALPHA,
        seed: int | None = None,
    ) -> None:
        self._keep_features(features)
        rule = self._make_rule(
            1,
            alpha,
            lam=lam,
            meta_step=meta_step,
            bound=bound,
            decay=decay,
            cutoff=cutoff,
            min_alpha=min_alpha,
        )
        super().__init__(rule, gamma, seed)


class SwiftSarsa(_Swift, Agent):
    """`SwiftTD` on the values of actions (Javed and Sutton 2025)."""

    def __init__(
        self,
        features: Features,
        n_actions: int,
        *,
        gamma: float = defaults.GAMMA,
        alpha: float | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        lam: float | None = None,
        meta_step: float | None = None,
        bound: float = BOUND,
        decay: float = DECAY,
        cutoff: float = CUTOFF,
        min_alpha: float = MIN_ALPHA,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions)
        rule = self._make_rule(
            self.n_actions,
            alpha,
            lam=defaults.control_lambda(lam, features),
            meta_step=meta_step,
            bound=bound,
            decay=decay,
            cutoff=cutoff,
            min_alpha=min_alpha,
        )
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
