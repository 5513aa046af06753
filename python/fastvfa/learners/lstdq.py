"""A given policy's action values from logged transitions, by least squares."""

import copy
from typing import Any, Self

import numpy as np

from fastvfa import _core
from fastvfa._arguments import instance_of
from fastvfa.actions.levels import Levels
from fastvfa.data import Transitions
from fastvfa.data.order import require_time_order
from fastvfa.envs.layouts import shared_layout
from fastvfa.features import Concat, SparseInput
from fastvfa.features.base import Features
from fastvfa.interaction.history import History
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.least_squares import (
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

    Notes
    -----
    `merge` takes two functions as the same policy if they give the same answers in a sample of the
    states that the learners have met, with up to 2,000 from each. A file holds neither the function
    nor that sample, so give two loaded learners the same function to merge them.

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
    _must_list_actions = True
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
