"""Action values and policies from logged transitions, by least squares."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, instance_of
from fastvfa.actions.levels import Levels
from fastvfa.data import Transitions
from fastvfa.data.order import require_time_order
from fastvfa.envs.layouts import shared_layout
from fastvfa.features import RBF, Concat, Fourier, Lookup, Polynomial, SparseInput, TileCoder
from fastvfa.features.base import Features
from fastvfa.interaction.history import History
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.least_squares import (
    Iterating,
    Mergeable,
    RateSolving,
    has_restarts,
    read_ridge,
    read_solver,
)
from fastvfa.learners.target_policy import (
    MOST_SAMPLED,
    Policy,
    next_chances,
    same_function,
    sample_next_states,
    with_next_actions,
)
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.saving.protocol import unsaved_function
from fastvfa.schedules import Scheduled


@with_shared_text
class LSTDQ(Mergeable, RateSolving, Agent):
    """Least-squares evaluation of a policy's action values, from any policy's log.

    With q(s, a) = w·x, and x′ for the mean features of the next action under the policy to
    evaluate, it sums over the transitions::

        A = Σ x(x − γx′)ᵀ
        b = Σ xr

    It solves (A + ridge·I)w = b at the end of `fit`, or when the weights are next needed. Its `act`
    chooses by the values that it has learned, and does not call `policy`.

    With `average_reward` it solves Σ x(r − r̄ + x′·w − x·w) = 0 for the weights and the policy's
    rate r̄ together, as `LSTD` does. If there is a `policy`, no transition may then terminate.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    policy : Agent or callable, optional
        The policy to evaluate. An agent is copied, and taken as greedy. A function maps an
        observation to an action, or to each action's probability. None means the logged policy,
        whose next action is a transition's ``next_action``, or else the action of the transition
        that follows. The log must then be in time order, and a truncated transition, which shows no
        next action, is left out.
    {gamma}
    {average_reward}
    {ridge}
    {solver}
    epsilon : float, Anneal or Decay, default 0.0
        The probability of a random legal action when the agent itself acts. It can be assigned
        later.
    {exploration}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}
    reward_rate : float or None
        With `average_reward`, the policy's reward per step.

    References
    ----------
    {lspi_paper}

    Examples
    --------
    In the only state, action 1 pays 1 and action 0 pays nothing. Always taking action 1 is worth
    1/(1 − γ) = 2, and taking action 0 first is worth γ times that.

    >>> import fastvfa as fv
    >>> learner = fv.LSTDQ(fv.OneHot(1), 2, policy=lambda obs: 1, gamma=0.5)
    >>> learner.update(0, 0, 0.0, 0)
    >>> learner.update(0, 1, 1.0, 0)
    >>> learner.q_values(0).round(3).tolist()
    [1.0, 2.0]
    """

    _takes_rho = True
    _compact_features = _must_list_actions = True
    _can_be_optimistic = False
    _default_epsilon = 0.0
    ridge = Setting[float | None]()
    solver = Setting[str]()

    # A sample of the states in which a policy function was called. `merge` compares two functions
    # in these. It has no annotation, so that pickles keep it and files do not.
    _asked_about = tuple[Any, ...]()

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        policy: Policy | None = None,
        gamma: float = defaults.GAMMA,
        average_reward: bool = False,
        ridge: float | None = None,
        solver: str = "auto",
        epsilon: Scheduled = 0.0,
        exploration: Exploration | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._keep_spaces(features, n_actions, action_space, levels)
        gamma, average = defaults.read_discount(gamma, average_reward)
        self._keep(average_reward=average, ridge=read_ridge(ridge), solver=solver)
        rule = _core.lstd(
            features, self.n_actions, 0, self.ridge, read_solver(solver), average_reward=average
        )
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
        self.policy = policy

    @property
    def policy(self) -> Policy | None:
        """The policy that it evaluates: an agent, a function, or None for the logged policy.

        It can be assigned, and then applies to later transitions. A saved file holds no code, so
        assign a function again after `load` to go on learning.
        """
        policy: Policy | None = self._settings["policy"]
        return policy

    @policy.setter
    def policy(self, policy: Policy | None) -> None:
        if not (policy is None or isinstance(policy, Agent) or callable(policy)):
            raise TypeError(
                f"policy must be an agent, a function or None, got {type(policy).__name__}"
            )
        if policy is not None and self._grid:
            raise ValueError(
                "policy needs numbered actions; with action_space, give the policy's actions as "
                "the transitions' next_action instead"
            )
        self._settings["policy"] = copy.deepcopy(policy) if isinstance(policy, Agent) else policy

    def _learn_rows(self, data: Transitions, from_scratch: bool) -> None:
        instance_of(data, Transitions, "data", "a Transitions")
        if self.policy is not None:  # Misnumbered actions would otherwise be blamed on the policy.
            self._check_columns(data)
        follows_rows = self.policy is None and data.next_action is None and self.n_actions > 1
        if follows_rows and self._bootstraps(data):
            require_time_order(data, "with no policy and no next_action, LSTDQ needs")
        super()._learn_rows(data, from_scratch)

    def _feed_core(self, data: Transitions, from_scratch: bool, source: _core.Source) -> None:
        if self.policy is None:
            return super()._feed_core(data, from_scratch, source)
        self._check_restart(has_restarts(data))
        chances = next_chances(self.policy, data, self._actions)
        super()._feed_core(with_next_actions(data, chances, self._actions), from_scratch, source)
        if not isinstance(self.policy, Agent):
            self._asked_about = (*sample_next_states(data), *self._asked_about)[:MOST_SAMPLED]

    def _check_restart(self, restarts: bool) -> None:
        # The core would restart with the logged first actions, and not with the policy's.
        if restarts and self.average_reward and self.policy is not None:
            raise ValueError(
                "with average_reward and a policy, LSTDQ takes no termination or discount; give "
                "such a transition the first observation of a new episode as its next_obs instead"
            )

    def _check_same(self, name: str, other: Self) -> None:
        own, theirs = self.policy, other.policy
        if name != "policy" or not (callable(own) and callable(theirs)):
            return super()._check_same(name, other)
        states = [*self._asked_about, *other._asked_about]
        if not same_function(own, theirs, states):
            raise ValueError(
                f"other has policy={theirs!r}, which "
                + ("chooses otherwise than" if states else "cannot be compared with")
                + f" {own!r}; give both learners the same function"
            )

    def _file_settings(self) -> dict[str, Any]:
        # A user's subclass is saved as the class of ours that it extends. Without its own `act` or
        # `q_values` it would be another policy, so it is left out, as a function is.
        if isinstance(self.policy, Agent) and self.policy._overrides() & {"act", "q_values"}:
            return self._settings | {"policy": unsaved_function}
        return self._settings

    def _bootstraps(self, data: Transitions) -> bool:
        return bool(np.any(data.discounts(self.gamma)))

    @with_shared_text
    def update(
        self,
        obs: Any,
        action: int,
        reward: float,
        next_obs: Any,
        terminated: bool = False,
        truncated: bool = False,
        **options: Any,
    ) -> None:
        """Add one transition to the sums.

        Parameters
        ----------
        {obs}
        {action}
        {reward}
        {next_obs}
        {episode_ends}
        **options
            The keywords ``next_action``, ``next_mask`` and ``discount`` of `Agent.update`. If there
            is a `policy`, it chooses the next action, and ``next_action`` is ignored.
        """
        terminated = _core.read_flag(terminated, "terminated")
        self._check_restart(terminated)
        if self.policy is None or terminated:
            super().update(obs, action, reward, next_obs, terminated, truncated, **options)
            return
        row = {
            "action": action,
            "reward": reward,
            "truncated": truncated,
            **options,
            "next_action": None,
        }
        columns: dict[str, Any] = {
            name: [value] for name, value in row.items() if value is not None
        }
        one = Transitions(obs=self._as_batch(obs), next_obs=self._as_batch(next_obs), **columns)
        layout = shared_layout(self.obs_layout, one.obs_layout, "this transition")
        self._feed_core(one, False, self._source)
        self.obs_layout = layout

    @with_shared_text
    def begin(self, obs: Any, mask: Any = None) -> int:
        """Start an episode in which the agent evaluates its own behaviour.

        Parameters
        ----------
        {obs}
        {mask}

        Returns
        -------
        int
            The first action to take. Pass its outcome to `step`.

        Raises
        ------
        ValueError
            If the agent has a `policy`. It then learns only by `fit`, `partial_fit` and `update`.
        """
        self._require_own_policy("begin")
        return super().begin(obs, mask)

    def learn(self, *arguments: Any, **options: Any) -> History:
        """Act in an environment, and evaluate the agent's own behaviour.

        Parameters
        ----------
        *arguments
            The ``env_or_id`` and ``steps`` of `Agent.learn`.
        **options
            The keywords of `Agent.learn`, such as ``callback`` and ``progress``.

        Returns
        -------
        History
            The returns and lengths of the episodes that ended during this call.

        Raises
        ------
        ValueError
            If the agent has a `policy`. It then learns only by `fit`, `partial_fit` and `update`.
        """
        self._require_own_policy("learn")
        return super().learn(*arguments, **options)

    def _require_own_policy(self, call: str) -> None:
        if self.policy is not None:
            raise ValueError(
                f"{call}() evaluates the agent's own behaviour, but it was given a policy; pass "
                "rows to fit() or update() instead, such as those of collect()"
            )

    def _as_batch(self, obs: Any) -> Any:
        obs = self._encoded(obs)[0]
        if (
            isinstance(obs, tuple)
            and len(obs) == 2
            and np.ndim(obs[0]) == np.ndim(obs[1]) == 1
            and _takes_indices(self.features)
        ):
            return tuple(np.asarray(part)[None] for part in obs)
        return obs if hasattr(obs, "tocsr") else [obs]


def _takes_indices(features: Features) -> bool:
    if isinstance(features, Concat):
        return any(map(_takes_indices, features.parts))
    return isinstance(features, SparseInput)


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


class _Improving(Iterating, Agent):
    """The base of `LSPI` and `FittedQ`, which improve a policy on their stored transitions.

    Neither chooses, or bootstraps from, an action that the transitions do not support in that
    state. With `epsilon=None` they explore in `learn`, `begin` and `step`, and are greedy
    elsewhere.
    """

    _make: ClassVar[Callable[[Features, int, _core.IterationOptions], _core.Rule]]
    _compact_features = _must_list_actions = True
    _can_be_optimistic = False
    _default_epsilon = None
    solver = Setting[str]()

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        gamma: float = defaults.GAMMA,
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
        self._keep(solver=solver)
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

    It keeps every transition, and solves at the end of `fit` or when its values are next needed. It
    chooses, and bootstraps from, only the actions that are `supported` in a state, unless no legal
    action is.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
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

    It keeps every transition, and solves at the end of `fit` or when its values are next needed. It
    chooses, and bootstraps from, only the actions that are `supported` in a state, unless no legal
    action is.

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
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
            warnings.warn(
                f"FittedQ's values were still moving after {self.iterations:,} iterations; lower "
                "gamma, or raise ridge or max_iterations",
                stacklevel=2,
            )
        return self
