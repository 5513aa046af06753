"""Any finite Markov decision process, from its tables."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, floats, integers, read_only
from fastvfa.envs.native import NativeEnv
from fastvfa.envs.outcomes import Outcomes, policy_table
from fastvfa.envs.toy_text import read_table
from fastvfa.saving import Setting


class FiniteMDP(NativeEnv):
    """A finite Markov decision process, given by its tables and stepped in C++.

    The states are 0 to S − 1 and the actions 0 to A − 1. It is a ``gymnasium.Env``.

    Parameters
    ----------
    transitions : array-like of shape (S, A, S)
        ``transitions[s, a, t]`` is the probability that action a leads from state s to state t.
        The rows of terminal states and illegal actions may be all zeros.
    rewards : array-like of shape (S, A) or (S, A, S)
        The reward for each state and action, or for each next state as well.
    start : int or array-like of shape (S,), default 0
        The first state of an episode, or a probability for each. It must not be terminal.
    terminal : array-like, default ()
        The states that end an episode when they are entered, as numbers or as a flag for each.
    masks : array-like of shape (S, A) or None, default None
        The legal actions of each state, which are reported as ``info["action_mask"]``. None makes
        them all legal.
    observations : array-like of shape (S, ...) or None, default None
        An array for each state, which is observed in place of its number.
    max_episode_steps : int or None, default None
        The step at which an episode is truncated. None sets no limit.

    Attributes
    ----------
    transitions, rewards : ndarray
        Read-only copies of the tables.

    Examples
    --------
    Action 1 moves one state to the right, and reaching state 2 pays 1.

    >>> import fastvfa as fv
    >>> transitions = [[[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1]], [[0, 0, 0], [0, 0, 0]]]
    >>> mdp = fv.FiniteMDP(transitions, rewards=[[0, 0], [0, 1], [0, 0]], terminal=[2])
    >>> mdp.reset()
    (0, {})
    >>> mdp.step(1)
    (1, 0.0, False, False, {})
    >>> mdp.step(1)
    (2, 1.0, True, False, {})
    """

    transitions = Setting[Floats]()
    rewards = Setting[Floats]()
    _outcomes: Outcomes

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        *,
        start: ArrayLike = 0,
        terminal: ArrayLike = (),
        masks: ArrayLike | None = None,
        observations: ArrayLike | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        transitions, rewards = floats(transitions, "transitions"), floats(rewards, "rewards")
        shape = transitions.shape
        if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
            raise ValueError(f"transitions has shape {shape}; expected (states, actions, states)")
        n_states, n_actions, _ = shape
        _check_shape(rewards, "rewards", shape[:2], shape)
        ends = _states(terminal, n_states, "terminal")
        start = (
            _states(start, n_states, "start") * 1.0
            if np.ndim(start) == 0
            else floats(start, "start")
        )
        _check_shape(start, "start", (n_states,))
        if start[ends].any():
            raise ValueError("start includes a terminal state; expected states that can be left")
        if masks is not None:
            masks = _core.read_flags(masks, "masks").copy()
            _check_shape(masks, "masks", shape[:2])
        space: Box | Discrete[Any] = Discrete(n_states)
        if observations is not None:
            observations = floats(observations, "observations")
            if observations.ndim < 2 or len(observations) != n_states:
                raise ValueError(
                    f"observations has shape {observations.shape}; expected {n_states} rows"
                )
            space = Box(observations.min(axis=0), observations.max(axis=0), dtype=np.float64)

        # Terminal states and illegal actions may have rows of zeros, which become self-loops.
        chances = transitions.copy()
        unread = ends[:, None] | (False if masks is None else ~masks)
        idle_state, idle_action = np.nonzero(unread & ~chances.any(axis=2))
        chances[idle_state, idle_action, idle_state] = 1
        state, action, next_state = outcome = np.nonzero(chances)
        paid, ending = rewards[outcome[: rewards.ndim]], ends[next_state]
        self._outcomes = Outcomes(
            state, action, next_state, chances[outcome], paid, ending, ends, masks, n_actions
        )
        super().__init__(
            _dynamics(self._outcomes, start, observations),
            space,
            n_actions,
            max_episode_steps,
            transitions=transitions,
            rewards=rewards,
            start=start,
            terminal=np.flatnonzero(ends),
            masks=masks,
            observations=observations,
        )

    @property
    def observations(self) -> NDArray[Any]:
        """What is observed in each state: its row of `observations`, or else its number."""
        given = self._settings.get("observations")
        return read_only(np.arange(len(self._outcomes.terminal)) if given is None else given.copy())

    def values(self, gamma: float, policy: Any = None) -> Floats:
        """Compute a policy's exact state values, by solving the Bellman equations.

        The time limit plays no part in them, since a truncated episode is not over.

        Parameters
        ----------
        gamma : float
            The discount γ, from 0 to 1.
        policy : array-like, Agent, callable or None, default None
            A probability for each state and action, of shape (S, A); an action for each state, of
            shape (S,); an agent, which is greedy as in `evaluate`; or a function from an
            observation to an action or to probabilities, which is called once for each state. None
            is uniform over the legal actions. The entries for terminal states are not read.

        Returns
        -------
        ndarray of shape (S,)
            The expected discounted return from each state, which is 0 for a terminal one.

        Raises
        ------
        ValueError
            If the policy takes an illegal action, or if γ is 1 and an episode from some state goes
            on for ever with rewards that are not 0.

        Examples
        --------
        >>> import fastvfa as fv
        >>> fv.envs.random_walk(4).values(gamma=1).round(6).tolist()
        [0.0, -0.6, -0.2, 0.2, 0.6, 0.0]
        """
        from fastvfa.envs.dynamic_programming import Model, policy_values

        table = policy_table(policy, self._outcomes, self.observations)
        return policy_values(Model(self._outcomes), _read_gamma(gamma), table)

    def solve(self, gamma: float) -> Floats:
        """Compute the optimal action values q*, by policy iteration.

        The time limit plays no part in them. Their maximum over the actions is the optimal state
        value, and with γ < 1 their argmax is an optimal policy. With γ = 1, an action that goes
        nowhere at no cost may tie with one that makes progress.

        Parameters
        ----------
        gamma : float
            The discount γ, from 0 to 1.

        Returns
        -------
        ndarray of shape (S, A)
            The value of each action in each state. Every action of a terminal state gets 0, and an
            illegal action of any other state gets −inf.

        Raises
        ------
        ValueError
            If γ is 1 and some state's optimal value is not finite.

        Examples
        --------
        The best way round the cliff takes 13 steps, and begins by going up.

        >>> import fastvfa as fv
        >>> fv.FiniteMDP.from_env("CliffWalking-v1").solve(gamma=1)[36].round(6).tolist()
        [-13.0, -113.0, -14.0, -14.0]
        """
        from fastvfa.envs.dynamic_programming import Model, optimal_q

        return optimal_q(Model(self._outcomes), _read_gamma(gamma))

    @staticmethod
    def from_env(env_or_id: str | gymnasium.Env[Any, Any]) -> FiniteMDP:
        """Make a native copy of one of Gymnasium's toy-text environments.

        It reads the table ``P``, the start distribution, the action masks and the time limit. The
        copy's episodes have the same distribution as the original's, but not the same draws.

        Parameters
        ----------
        env_or_id : str or gymnasium.Env
            An environment with ``P`` and ``initial_state_distrib``, or its id.

        Returns
        -------
        FiniteMDP
            The copy. Its `rewards` are the expected ones, of shape (S, A).

        Raises
        ------
        ValueError
            If there is no table, or a wrapper or an override may make the environment differ
            from its table.

        Notes
        -----
        The copy has transitions that terminate, rather than terminal states. So `values` gives each
        state the value of an episode that began there.

        Examples
        --------
        >>> import fastvfa as fv
        >>> fv.FiniteMDP.from_env("FrozenLake-v1").transitions.shape
        (16, 4, 16)
        """
        return ListedMDP(**read_table(env_or_id))


class ListedMDP(FiniteMDP):
    """An MDP given as a list of outcomes.

    Unlike a table, a list lets two outcomes with the same next state differ in their reward or in
    whether they terminate. Each of `outcomes` is (state, action, next state, terminated), and they
    are sorted by state and action.
    """

    def __init__(
        self,
        *,
        outcomes: Integers,
        chances: Floats,
        payoffs: Floats,
        start: Floats,
        n_actions: int,
        masks: Any,
        max_episode_steps: int | None,
    ) -> None:
        state, action, next_state, terminated = outcomes.T
        ends, terminal = terminated != 0, np.zeros(len(start), bool)
        self._outcomes = Outcomes(
            state, action, next_state, chances, payoffs, ends, terminal, masks, n_actions
        )
        dynamics = _dynamics(self._outcomes, start, None)
        given = {"outcomes": outcomes, "chances": chances, "payoffs": payoffs, "start": start}
        space = Discrete(len(start))
        NativeEnv.__init__(
            self, dynamics, space, n_actions, max_episode_steps, **given, masks=masks
        )
        self._settings["n_actions"] = n_actions

    def _summed(self, amounts: Floats) -> Floats:
        states, actions = len(self._settings["start"]), self._settings["n_actions"]
        table = np.zeros((states, actions, states))
        np.add.at(
            table, tuple(self._settings["outcomes"].T[:3]), amounts * self._settings["chances"]
        )
        return table

    transitions: Any = property(lambda self: read_only(self._summed(1)))
    rewards: Any = property(
        lambda self: read_only(self._summed(self._settings["payoffs"]).sum(axis=2))
    )


def _dynamics(outcomes: Outcomes, start: Floats, observations: Floats | None) -> _core.Dynamics:
    pairs = outcomes.state * outcomes.n_actions + outcomes.action
    return _core.finite_mdp(
        outcomes.n_actions,
        start,
        np.searchsorted(pairs, np.arange(len(start) * outcomes.n_actions + 1)),
        outcomes.next_state,
        outcomes.chance,
        outcomes.reward,
        outcomes.terminates,
        np.arange(len(start)) if observations is None else observations,
        np.empty(0) if outcomes.masks is None else outcomes.masks,
    )


def _read_gamma(value: object) -> float:
    gamma = _core.read_number(value, "gamma")
    if not 0 <= gamma <= 1:
        raise ValueError(f"gamma must be between 0 and 1, got {gamma}")
    return gamma


def _check_shape(table: Any, name: str, *shapes: tuple[int, ...]) -> None:
    if table.shape not in shapes:
        raise ValueError(
            f"{name} has shape {table.shape}; expected {' or '.join(map(str, shapes))}"
        )


def _states(value: ArrayLike, n_states: int, name: str) -> Any:
    """Return a flag for each state, given either state numbers or such flags."""
    given = _core.read_real_array(value, name)
    if given.dtype == bool:
        _check_shape(given, name, (n_states,))
        return given
    numbers = integers(given, name)
    if np.any((numbers < 0) | (numbers >= n_states)):
        raise ValueError(f"{name} is {numbers}; expected states from 0 to {n_states - 1}")
    return np.isin(np.arange(n_states), numbers)
