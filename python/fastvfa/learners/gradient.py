"""Gradient-TD methods, which learn secondary weights to stay stable off-policy."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, read_only
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import Learner
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.saving.moved_classes import forward_moved_names
from fastvfa.schedules import Scheduled, read_scheduled

forward_moved_names(__name__)


def _gradient_step_size(learner: Any) -> _core.StepSize:
    # Each set of weights learns from the other, and with importance ratios the usual first step
    # overshoots. So a predictor, which takes those ratios, starts with a smaller one.
    start = defaults.FIRST_FRACTION if learner._uses_actions else 0.1
    return defaults.step_size(learner.features, learner._uses_actions, False, start)


class SecondaryWeights(Learner):
    """The part of a learner that has a second set of weights."""

    @property
    def secondary_weights(self) -> Floats:
        """A read-only copy of the secondary weights h, in the shape of `weights`.

        In gradient TD, h·x estimates the expected TD error. Assigning a whole array sets them, and
        clears the trace.
        """
        return read_only(_core.get_secondary(self)).reshape(self._weights_shape)

    @secondary_weights.setter
    def secondary_weights(self, weights: ArrayLike) -> None:
        _core.set_secondary(self, weights, self._weights_shape)


class _Gradient(SecondaryWeights):
    """The base of the gradient-TD methods, which also learn secondary weights h."""

    _gtd2: ClassVar[bool] = False
    alpha = StepSizeSetting(_gradient_step_size)
    beta = Setting[Scheduled | None]()
    lam = Setting[float]()

    def _make_rule(
        self,
        alpha: Scheduled | None,
        beta: Scheduled | None,
        lam: float,
        regularization: float = 0,
    ) -> _core.Rule:
        beta, schedule = (None, None) if beta is None else read_scheduled(beta, "beta")
        self._keep(beta=beta, lam=_core.read_number(lam, "lam"))
        target = _core.Target.greatest if self._uses_actions else _core.Target.sampled
        options = td_options(self, alpha, self.lam, target=target)
        return self._on_actions(
            lambda features, n_actions: _core.gradient_td(
                features, n_actions, options, self._gtd2, schedule, regularization
            )
        )


@with_shared_text
class TDC(_Gradient, Predictor):
    """TD with gradient correction, which converges off-policy too.

    It descends the mean squared projected Bellman error. With the TD error δ and the importance
    ratio ρ::

        z ← ρ(γλz + x)
        w ← w + α(δz − γ(1 − λ)(h·z)x′)
        h ← h + β(δz − (h·x)x)

    With λ = 0 and γ near 1 it needs far more transitions than `TD`, so raise λ or use `TDRC`.

    Parameters
    ----------
    {features}
    {gamma}
    {gradient_alpha}
    {beta}
    {lam}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}
    {secondary_weights}

    References
    ----------
    {gradient_td_papers}

    Examples
    --------
    {off_policy_example}
    """

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        beta: Scheduled | None = None,
        lam: float = 0.0,
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        super().__init__(self._make_rule(alpha, beta, lam), gamma, seed)


@with_shared_text
class GTD2(TDC):
    """Gradient TD in its second form, which converges off-policy too.

    It descends the same error as `TDC`, usually more slowly. With the TD error δ and the importance
    ratio ρ::

        z ← ρ(γλz + x)
        w ← w + α((h·x)x − γ(1 − λ)(h·z)x′)
        h ← h + β(δz − (h·x)x)

    Parameters
    ----------
    {features}
    {gamma}
    {gradient_alpha}
    {beta}
    {lam}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}
    {secondary_weights}

    References
    ----------
    {gradient_td_papers}

    Examples
    --------
    {off_policy_example}
    """

    _gtd2 = True


@with_shared_text
class TDRC(_Gradient, Predictor):
    """TD with regularised corrections, the first choice for off-policy prediction.

    It is `TDC` with the secondary weights pulled towards zero, which lets it learn far sooner. With
    the TD error δ, the importance ratio ρ, and κ for `regularization`::

        z ← ρ(γλz + x)
        w ← w + α(δz − γ(1 − λ)(h·z)x′)
        h ← h + β(δz − (h·x)x − κh)

    The pull weakens the correction, so where `TD` diverges strongly this method can too. A smaller
    κ then restores convergence.

    Parameters
    ----------
    {features}
    {gamma}
    {gradient_alpha}
    {beta}
    {lam}
    regularization : float, default 1.0
        The strength κ of the pull on h. At 0 the method is `TDC`, and a large value makes it behave
        like `TD`.
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}
    {secondary_weights}

    References
    ----------
    Ghiassian, Patterson, Garg, Gupta, White and White (2020). Gradient temporal-difference learning
    with regularized corrections.

    Examples
    --------
    The behaviour takes two actions equally often, and only the first pays. The policy to evaluate
    always takes the first, so its value is 1/(1 − γ).

    >>> import fastvfa as fv
    >>> predictor = fv.TDRC(fv.OneHot(1), gamma=0.5)
    >>> for _ in range(1_000):
    ...     error = predictor.update(0, 1.0, 0, rho=2)
    ...     error = predictor.update(0, 0.0, 0, rho=0)
    >>> round(predictor.predict(0), 2)
    2.0
    """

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
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        self._keep(regularization=_core.read_number(regularization, "regularization"))
        super().__init__(self._make_rule(alpha, beta, lam, self.regularization), gamma, seed)


@with_shared_text
class GreedyGQ(_Gradient, Agent):
    """Greedy-GQ(λ), which is Q-learning with the gradient correction of `TDC`.

    With q(s, a) = w·x, and x′ for the features of the best legal action in s′::

        δ = r + γ max q(s′, ·) − q(s, a)
        z ← γλz + x   if a was greedy, and otherwise z ← x
        w ← w + α(δz − γ(1 − λ)(h·z)x′)
        h ← h + β(δz − (h·x)x)

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {shared_agent_alpha}
    {beta}
    {epsilon}
    {exploration}
    {agent_lam}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}
    {secondary_weights}

    References
    ----------
    Maei, Szepesvári, Bhatnagar and Sutton (2010). Toward off-policy learning control with function
    approximation.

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
        alpha: Scheduled | None = None,
        beta: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        lam: float | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_spaces(features, n_actions, action_space, levels)
        rule = self._make_rule(alpha, beta, defaults.control_lambda(lam, features))
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
