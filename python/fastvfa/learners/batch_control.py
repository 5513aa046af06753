"""Better policies from logged transitions, by least squares."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats
from fastvfa.actions.levels import Levels
from fastvfa.data import Transitions
from fastvfa.features import RBF, Fourier, Lookup, Polynomial, TileCoder
from fastvfa.features.base import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.least_squares import (
    Iterating,
    RateSolving,
)
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.saving.moved_classes import forward_moved_names
from fastvfa.schedules import Scheduled

forward_moved_names(__name__)


def _visible_box(features: Features) -> tuple[Floats, Floats] | None:
    """Return the bounds within which the map tells observations apart, if it has any.

    Far outside them it clips or fades, so a new state would look like a logged one.
    """
    if isinstance(features, RBF):
        low, high, margin = (
            features.centers.min(axis=0),
            features.centers.max(axis=0),
            4 * features.width,
        )
    elif isinstance(features, TileCoder | Fourier | Polynomial):
        low, high, margin = (
            features.low,
            features.high,
            np.array((features.high - features.low) / 10),
        )
        margin.flat[getattr(features, "wrap", [])] = np.inf
    else:
        return None
    return np.ravel(low - margin), np.ravel(high + margin)


class _Improving(Iterating, RateSolving, Agent):
    """The base of `LSPI` and `FittedQ`, which improve a policy on their stored transitions.

    Neither chooses, or bootstraps from, an action that the transitions do not support in that
    state. With `epsilon=None` they explore in `learn`, `begin` and `step`, and are greedy
    elsewhere.
    """

    _make: ClassVar[Callable[[Features, int, _core.IterationOptions], _core.Rule]]
    _must_list_actions = True
    _can_be_optimistic = False
    _default_epsilon = None
    solver = Setting[str]()

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        gamma: float = defaults.GAMMA,
        average_reward: bool = False,
        ridge: float | None = None,
        max_iterations: int | None = None,
        tolerance: float | None = None,
        solver: str = "auto",
        epsilon: Scheduled | None = None,
        exploration: Exploration | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions, action_space, levels)
        gamma, average = defaults.read_discount(gamma, average_reward)
        self._keep(average_reward=average, solver=solver)
        most, fine = self._usual_limits(_core.read_number(gamma, "gamma"))
        options = self._iteration_options(
            ridge,
            most if max_iterations is None else max_iterations,
            fine if tolerance is None else tolerance,
            solver,
        )
        rule = type(self)._make(features, self.n_actions, options)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    @staticmethod
    def _usual_limits(gamma: float) -> tuple[int, float]:
        """Return the default `max_iterations` and `tolerance`."""
        raise NotImplementedError

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        if epsilon is not None:
            return super()._own_exploration(epsilon)
        return _core.Exploration(defaults.BATCH_EPSILON._native, None, _core.Greedy.always, False)

    def _allowed(self, obs: Any, legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if self._source is _core.Source.own:  # an action gains support only by being tried
            return legal
        return _core.values_one_by_one(self, obs, legal) > np.finfo(float).min

    @with_shared_text
    def supported(self, obs: Any) -> NDArray[np.bool_]:
        """Return which actions the stored transitions support in an observation.

        On sparse features, an action is supported if every active feature was seen with it. On
        dense features, the observation's leverage must be within 1.5 times the largest among that
        action's own transitions. No action is supported well outside the features' bounds, in a
        state that a `Lookup` does not list, or in a row with an unseen value or an empty cell.

        Parameters
        ----------
        {obs_or_batch}

        Returns
        -------
        ndarray of bool of shape (n_actions,) or (n, n_actions)
            Whether each action is supported.
        """
        obs, unknown = self._encoded(obs)
        supported: NDArray[np.bool_] = _core.lack_of_support(self, obs) == 0
        box = _visible_box(self.features)
        if supported.size and (box is not None or isinstance(self.features, Lookup)):
            rows = _core.read_rows([obs] if supported.ndim == 1 else obs, "obs", self.obs_layout)
            rows = rows.reshape(*supported.shape[:-1], -1)
            if isinstance(self.features, Lookup):
                supported &= self.features._lists(rows)[..., None]
            elif box is not None:
                supported &= ((rows >= box[0]) & (rows <= box[1])).all(axis=-1, keepdims=True)
        return supported if unknown is None else supported & ~unknown.any(axis=-1, keepdims=True)

    @property
    def unsupported(self) -> Floats:
        """For each action, the share of the logged states that do not support it."""
        return _core.last_solve(self)[2]


@with_shared_text
class LSPI(_Improving):
    """Least-squares policy iteration, which learns a policy from a log.

    Starting from the logged actions, it evaluates a policy π as `LSTDQ` does and then improves it.
    With x′ for the features of π's action in s′::

        w = (Σ x(x − γx′)ᵀ + ridge·I)⁻¹ Σ xr
        π(s) ← argmax q(s, ·)

    If the policies cycle, or it reaches `max_iterations`, it keeps the weights with the least
    Bellman error.

    With `average_reward` it solves Σ x(r − r̄ + x′·w − x·w) = 0 for each policy's weights and rate
    r̄, and so seeks the greatest reward per step. A termination restarts the task.

    It keeps every transition, and solves at the end of `fit` or when its values are next needed. It
    chooses, and bootstraps from, only the actions that are `supported` in a state, unless no legal
    action is.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {average_reward}
    {ridge}
    max_iterations : int, optional
        The most policies to evaluate. None means 20.
    tolerance : float, optional
        It has converged when the policy stays the same, or when no next state's value changes by
        more than this fraction of the largest. None means 1e-5.
    {solver}
    {batch_epsilon}
    {exploration}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}
    {solve_attributes}
    {unsupported}
    reward_rate : float or None
        With `average_reward`, the reward per step of the learned policy, as the log predicts it.
        Short of convergence it is that of an earlier policy, whose weights were kept.

    References
    ----------
    {lspi_paper}

    Examples
    --------
    {batch_control_example}
    """

    _make = _core.lspi

    @staticmethod
    def _usual_limits(gamma: float) -> tuple[int, float]:
        return 20, 1e-5


@with_shared_text
class FittedQ(_Improving):
    """Fitted Q-iteration, which learns a policy from a log by repeated regression.

    Each iteration looks one step further ahead. With q(s, a) = w·x::

        y = r + γ max q(s′, ·)
        w ← (Σ xxᵀ + ridge·I)⁻¹ Σ xy

    The targets y are held within the range of returns that the logged rewards allow.

    With `average_reward` this is relative value iteration, with y = r − r̄ + max q(s′, ·). The rate
    r̄ makes the mean of y − q(s, a) zero. The weights move ¾ of the way to each regression's, so
    that they settle in a periodic task too. A termination restarts the task.

    It keeps every transition, and solves at the end of `fit` or when its values are next needed. It
    chooses, and bootstraps from, only the actions that are `supported` in a state, unless no legal
    action is.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {average_reward}
    {ridge}
    max_iterations : int, optional
        The most regressions to run. None means 20·h, for the horizon h = 1/(1 − γ). The horizon is
        kept within 100 to 10⁷, and is 1,000 at γ = 1.
    tolerance : float, optional
        It has converged when no next state's value changes by more than this fraction of the
        largest. None means 0.001/h, which leaves the values within about 0.1% of their limit.
    {solver}
    {batch_epsilon}
    {exploration}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}
    {solve_attributes}
    {unsupported}
    reward_rate : float or None
        With `average_reward`, the reward per step of the learned policy, as the log predicts it.

    References
    ----------
    Ernst, Geurts and Wehenkel (2005). Tree-based batch mode reinforcement learning.

    Examples
    --------
    {batch_control_example}
    """

    _make = _core.fitted_q

    @staticmethod
    def _usual_limits(gamma: float) -> tuple[int, float]:
        horizon = min(max(1 / (1 - gamma), 100), 1e7) if gamma < 1 else 1000
        # If an iteration changes the values by ε, they are about ε·horizon from their limit.
        return 20 * round(horizon), 1e-3 / round(horizon)

    @with_shared_text
    def fit(self, data: Transitions) -> Self:
        """Forget what was learned, and iterate on a log of transitions.

        Parameters
        ----------
        {data}

        Returns
        -------
        {returns_self}

        Warns
        -----
        UserWarning
            If the values have not converged, although `max_iterations` is at least its default.
        """
        super().fit(data)
        if not self.converged and self.max_iterations >= self._usual_limits(self.gamma)[0]:
            remedy = "use a discount" if self.average_reward else "lower gamma"
            warnings.warn(
                f"FittedQ's values were still moving after {self.iterations:,} iterations; "
                f"{remedy}, or raise ridge or max_iterations",
                stacklevel=2,
            )
        return self
