"""Forward-view methods, which move a state's value towards a return once its rewards are known."""

from typing import Any

from fastvfa import _core
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.features.lookup import is_table
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.base import ALWAYS_ONE
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.saving.moved_classes import forward_moved_names
from fastvfa.schedules import Scheduled

forward_moved_names(__name__)


def _forward_rule(learner: Any, alpha: Scheduled | None, n: int | None = None) -> _core.Rule:
    options = td_options(learner, alpha, learner.lam)
    rule: _core.Rule = learner._on_actions(
        lambda features, n_actions: _core.forward_view(features, n_actions, options, n)
    )
    return rule


def _averaging_step_size(learner: Any) -> _core.StepSize:
    is_tabular = is_table(learner.features)
    return defaults.AVERAGING_STEP if is_tabular else defaults.td_step_size(learner)


@with_shared_text
class MonteCarlo(Predictor):
    """Every-visit Monte Carlo, which moves each state's value towards its return.

    When an episode ends, every state in it is updated. With v = w·x::

        G = r₁ + γr₂ + γ²r₃ + …
        w ← w + α(G − v)x

    A truncated episode bootstraps from the value of its last observation. The method converges to
    the least squared error, but its targets are the noisiest.

    Parameters
    ----------
    {features}
    {gamma}
    alpha : float, Anneal or Decay, optional
        The step size α, used exactly as given. It can be assigned later. None means the default of
        `TD`, except on `OneHot`. There it is ``Decay(1, 0.000001, 2)``, counted in the sign changes
        of each state's own error, which is almost a plain mean.
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}

    References
    ----------
    {sutton_barto}
    Section 9.3.

    Examples
    --------
    {predictor_example}
    """

    alpha = StepSizeSetting(_averaging_step_size)
    lam = ALWAYS_ONE

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_initial_value(initial_value)
        self._keep_features(features)
        super().__init__(_forward_rule(self, alpha), gamma, seed)


@with_shared_text
class NStepTD(Predictor):
    """Semi-gradient n-step TD, which bootstraps after n rewards.

    A state is updated n steps after its visit, or when the episode ends. With v = w·x::

        G = r₁ + γr₂ + … + γⁿ⁻¹rₙ + γⁿv(sₙ)
        w ← w + α(G − v)x

    Parameters
    ----------
    {features}
    n : int, default 4
        The number of rewards in a return, from 1 to 10,000.
    {gamma}
    {predictor_alpha}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}

    References
    ----------
    {sutton_barto}
    Section 9.4.

    Examples
    --------
    {predictor_example}
    """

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
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        self._keep(n=_core.read_integer(n, "n"))
        super().__init__(_forward_rule(self, alpha, self.n), gamma, seed)


@with_shared_text
class LambdaReturn(Predictor):
    """The offline λ-return algorithm for state values.

    When an episode ends, every state in it is updated. With v = w·x, and G′ for the return of the
    next state::

        G = r + γ((1 − λ)v(s′) + λG′)
        w ← w + α(G − v)x

    Parameters
    ----------
    {features}
    lam : float, default 0.9
        The weight λ, from 0 for one-step targets to 1 for Monte Carlo returns.
    {gamma}
    {predictor_alpha}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}

    References
    ----------
    {sutton_barto}
    Section 12.1.

    Examples
    --------
    {predictor_example}
    """

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = Setting[float]()

    def __init__(
        self,
        features: Features,
        *,
        lam: float = 0.9,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        self._keep(lam=_core.read_number(lam, "lam"))
        super().__init__(_forward_rule(self, alpha), gamma, seed)


@with_shared_text
class MonteCarloControl(Agent):
    """On-policy, every-visit Monte Carlo control.

    When an episode ends, every action in it is updated. With q(s, a) = w·x::

        G = r₁ + γr₂ + γ²r₃ + …
        w ← w + α(G − q(s, a))x

    Only a truncated episode bootstraps. So the method needs episodes that reach the goal by chance,
    and it stalls on Mountain Car.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}

    References
    ----------
    {sutton_barto}
    Section 5.4.

    Examples
    --------
    {agent_example}
    """

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = ALWAYS_ONE

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_initial_value(initial_value)
        self._keep_spaces(features, n_actions, action_space, levels)
        rule = _forward_rule(self, alpha)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


@with_shared_text
class NStepSarsa(Agent):
    """Semi-gradient n-step Sarsa, which bootstraps after n rewards.

    An action is updated n steps after it was taken, or when the episode ends. With q(s, a) = w·x::

        G = r₁ + γr₂ + … + γⁿ⁻¹rₙ + γⁿq(sₙ, aₙ)
        w ← w + α(G − q(s, a))x

    Parameters
    ----------
    {agent_features}
    {n_actions}
    n : int, default 8
        The number of rewards in a return, from 1 to 10,000.
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}

    References
    ----------
    {sutton_barto}
    Section 10.2.

    Examples
    --------
    {agent_example}
    """

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = ALWAYS_ONE
    n = Setting[int]()

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        n: int = 8,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_spaces(features, n_actions, action_space, levels)
        self._keep(n=_core.read_integer(n, "n"))
        rule = _forward_rule(self, alpha, self.n)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


@with_shared_text
class LambdaReturnSarsa(Agent):
    """The offline λ-return algorithm for action values.

    When an episode ends, every action in it is updated. With q(s, a) = w·x, and G′ for the return
    of the next action::

        G = r + γ((1 − λ)q(s′, a′) + λG′)
        w ← w + α(G − q(s, a))x

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {agent_lam}
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}

    References
    ----------
    {sutton_barto}
    Section 12.7.

    Examples
    --------
    {agent_example}
    """

    alpha = StepSizeSetting(defaults.td_step_size)
    lam = Setting[float]()

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        lam: float | None = None,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_spaces(features, n_actions, action_space, levels)
        self._keep(lam=defaults.control_lambda(lam, features))
        rule = _forward_rule(self, alpha)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
