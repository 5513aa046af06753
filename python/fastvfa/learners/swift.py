"""True online TD(λ) that tunes a step size for each weight."""

from typing import Any

from fastvfa import _core
from fastvfa._arguments import Floats, read_only
from fastvfa.actions.levels import Levels
from fastvfa.features.base import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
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
    """The settings and the rule that `SwiftTD` and `SwiftSarsa` share."""

    alpha = Setting[float | None]()
    lam = Setting[float]()
    meta_step = Setting[float | None]()
    bound = Setting[float]()
    decay = Setting[float]()
    cutoff = Setting[float]()
    min_alpha = Setting[float]()

    def _make_rule(
        self, alpha: float | None, meta_step: float | None, **numbers: float
    ) -> _core.Rule:
        given: dict[str, Any] = {name: _core.read_number(x, name) for name, x in numbers.items()}
        for name, value in (("alpha", alpha), ("meta_step", meta_step)):
            given[name] = None if value is None else _core.read_number(value, name)
        self._keep(**given)
        options = _core.SwiftOptions(**given)
        return self._on_actions(lambda features, n: _core.swift_td(features, n, options))

    @property
    def step_sizes(self) -> Floats:
        """A read-only copy of each weight's step size, in the shape of `weights`."""
        return read_only(_core.step_sizes(self)).reshape(self._weights_shape)


@with_shared_text
class SwiftTD(_Swift, Predictor):
    """True online TD(λ) with a step size for each weight, which it also learns.

    Step sizes grow on the features that predict the reward, so the method suits a stream in which
    few of the features matter. Its update is that of `TrueOnlineTD`, where each weight i has::

        αᵢ ← αᵢ·exp(θδpᵢ/αᵢ)
        zᵢ ← γλzᵢ + min(1, η/Σαx²)·αᵢxᵢ(1 − γλ z·x)

    Here pᵢ is a trace of the gradient of the prediction with respect to ln αᵢ. The step sizes
    follow no falling schedule, so the method keeps tracking instead of converging.

    Parameters
    ----------
    {features}
    {gamma}
    {swift_alpha}
    lam : float, default 0.9
        The trace's decay λ, from 0 to 1.
    {swift_settings}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}
    {step_sizes}

    References
    ----------
    Javed, Sharifnassab and Sutton (2024). SwiftTD: A fast and robust algorithm for temporal
    difference learning.

    Examples
    --------
    A reward of 1 at every step is worth 1/(1 − γ).

    >>> import fastvfa as fv
    >>> predictor = fv.SwiftTD(fv.OneHot(1), gamma=0.9)
    >>> for _ in range(2_000):
    ...     error = predictor.update(0, 1.0, 0)
    >>> round(predictor.predict(0), 2)
    10.0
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
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        rule = self._make_rule(
            alpha,
            lam=lam,
            meta_step=meta_step,
            bound=bound,
            decay=decay,
            cutoff=cutoff,
            min_alpha=min_alpha,
        )
        super().__init__(rule, gamma, seed)


@with_shared_text
class SwiftSarsa(_Swift, Agent):
    """True online Sarsa(λ) with a step size for each weight, which it also learns.

    It makes the update of `SwiftTD` on the action values q(s, a) = w·x, with the error::

        δ = r + γq(s′, a′) − q(s, a)

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {swift_alpha}
    {epsilon}
    {exploration}
    {agent_lam}
    {swift_settings}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}
    {step_sizes}

    References
    ----------
    Javed and Sutton (2025). Swift-Sarsa: Fast and robust linear control.

    Examples
    --------
    {agent_example}
    """

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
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
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_spaces(features, n_actions, action_space, levels)
        rule = self._make_rule(
            alpha,
            lam=defaults.control_lambda(lam, features),
            meta_step=meta_step,
            bound=bound,
            decay=decay,
            cutoff=cutoff,
            min_alpha=min_alpha,
        )
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
