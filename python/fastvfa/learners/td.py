"""Temporal-difference learning with eligibility traces. The classes differ in target and trace."""

from collections.abc import Sequence
from typing import ClassVar

from fastvfa import _core
from fastvfa._arguments import floats, one_of, spread
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.predictor import Predictor, read_outputs
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled

_TRACES = ("accumulating", "replacing")


def _read_trace(trace: str | None, choices: tuple[str, ...]) -> str:
    return choices[0] if trace is None else one_of(trace, choices, "trace")


@with_shared_text
class TD(Predictor):
    """Semi-gradient TD(λ), which learns state values one transition at a time.

    With v = w·x and the importance ratio ρ, each transition makes the update::

        δ = r + γv(s′) − v(s)
        z ← ρ(γλz + x)
        w ← w + αδz

    It converges on-policy. Off-policy it may diverge, and then raises `DivergenceError`; `TDRC` is
    the method for that case.

    Parameters
    ----------
    {features}
    {td_gamma}
    {predictor_alpha}
    {lam}
    {trace}
    {td_outputs}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {outputs_attributes}

    References
    ----------
    Sutton (1988). Learning to predict by the methods of temporal differences.

    Examples
    --------
    {predictor_example}

    A reward of 1 at every step is worth 1/(1 − γ), here at three horizons at once:

    >>> horizons = fv.TD(fv.OneHot(1), gamma=[0, 0.5, 0.9])
    >>> for _ in range(2_000):
    ...     errors = horizons.update(0, 1.0, 0)
    >>> horizons.predict(0).round(2).tolist()
    [1.0, 2.0, 10.0]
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
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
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


@with_shared_text
class TrueOnlineTD(TD):
    """True online TD(λ), which equals the online λ-return algorithm exactly.

    It has the cost of `TD`, and tolerates larger step sizes. With v = w·x, and v₀ for the value
    that the state had before the previous update::

        δ = r + γv(s′) − v
        z ← γλz + α(1 − γλ z·x)x
        w ← w + (δ + v − v₀)z − α(v − v₀)x

    An importance ratio ρ multiplies both γλ and α.

    Parameters
    ----------
    {features}
    {td_gamma}
    {predictor_alpha}
    {lam}
    {dutch_trace}
    {td_outputs}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {outputs_attributes}

    References
    ----------
    van Seijen and Sutton (2014). True online TD(λ).

    {true_online_paper}

    Examples
    --------
    {predictor_example}
    """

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
        n_actions: int | None = None,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        epsilon: Scheduled = defaults.EPSILON,
        exploration: Exploration | None = None,
        lam: float | None = None,
        trace: str | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        lam, trace = defaults.control_lambda(lam, features), _read_trace(trace, self._traces)
        self._keep_spaces(features, n_actions, action_space, levels)
        self._keep(lam=lam, trace=trace)
        options = td_options(self, alpha, lam, trace, self._target)
        rule = self._on_actions(lambda inputs, n: _core.td_estimator(inputs, n, options))
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)


@with_shared_text
class Sarsa(_TDAgent):
    """Sarsa(λ), which learns the action values of the policy that it follows.

    It bootstraps from the action a′ that it takes next. With q(s, a) = w·x::

        δ = r + γq(s′, a′) − q(s, a)
        z ← γλz + x
        w ← w + αδz

    It is the agent to start with when an observation is a few numbers.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {agent_lam}
    {trace}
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
    Rummery and Niranjan (1994). On-line Q-learning using connectionist systems.

    Examples
    --------
    {agent_example}
    """


@with_shared_text
class ExpectedSarsa(_TDAgent):
    """Expected Sarsa(λ), which bootstraps from the mean value under its policy.

    Taking the mean removes the noise of drawing the next action. With q(s, a) = w·x, and π for the
    policy that the agent explores by::

        δ = r + γ Σ π(a′|s′)q(s′, a′) − q(s, a)
        z ← γλz + x
        w ← w + αδz

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {agent_lam}
    {trace}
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
    van Seijen, van Hasselt, Whiteson and Wiering (2009). A theoretical and empirical analysis of
    Expected Sarsa.

    Examples
    --------
    {agent_example}
    """

    _target = _core.Target.expected


@with_shared_text
class QLearning(_TDAgent):
    """Watkins's Q(λ), which learns the values of the greedy policy while it explores.

    It bootstraps from the best legal action. With q(s, a) = w·x::

        δ = r + γ max q(s′, ·) − q(s, a)
        z ← γλz + x   if a was greedy, and otherwise z ← x
        w ← w + αδz

    Because it is off-policy, it may diverge on features other than a table, and then raises
    `DivergenceError`.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {agent_lam}
    {trace}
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
    Watkins (1989). Learning from Delayed Rewards.

    Examples
    --------
    {agent_example}
    """

    _target = _core.Target.greatest


@with_shared_text
class TrueOnlineSarsa(_TDAgent):
    """True online Sarsa(λ), which equals the online λ-return algorithm exactly.

    It is `TrueOnlineTD` on action values. With q = w·x, and q₀ for the value that the action had
    before the previous update::

        δ = r + γq(s′, a′) − q
        z ← γλz + α(1 − γλ z·x)x
        w ← w + (δ + q − q₀)z − α(q − q₀)x

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {agent_alpha}
    {epsilon}
    {exploration}
    {agent_lam}
    {dutch_trace}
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
    {true_online_paper}

    Examples
    --------
    {agent_example}
    """

    _traces = ("dutch",)
