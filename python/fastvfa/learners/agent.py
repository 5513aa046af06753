"""The base class of the learners of action values, which also choose actions."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import at_least, check_settings, read_seed
from fastvfa.data import Transitions
from fastvfa.features import ActionInput, Features
from fastvfa.interaction.history import History
from fastvfa.interaction.probe import features_for_env, function_features_for_env
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.interaction.training import Callback, Training
from fastvfa.learners import overrides
from fastvfa.learners._docstrings import documented, with_shared_text
from fastvfa.learners.exploring import Exploring
from fastvfa.policies import Exploration
from fastvfa.saving import State
from fastvfa.schedules import Scheduled


@with_shared_text
class Agent(Exploring):
    """The base class of the learners of action values, q(s, a).

    An agent estimates the expected discounted sum of the rewards that follow each action, and
    chooses actions by those values, in the way that its `exploration` says. It learns
    in an environment by `learn`, in your own loop by `begin` and `step`, from single transitions by
    `update`, or from a log by `fit` and `partial_fit`. Make one of its subclasses, such as `Sarsa`
    or `DQN`. Their parameters can be read as attributes of the same names.

    The linear subclasses write their rules with x for the features of the observation s, placed at
    the weights of the action a that was taken, so that q(s, a) = w·x. The reward is r, and the next
    observation and action are s′ and a′. Every value after a termination is 0.

    Parameters
    ----------
    rule : object
        The compiled learning rule, which a subclass makes.
    gamma : float
        The discount γ, from 0 to 1.
    epsilon : float, Anneal, Decay or None
        The probability of a random legal action.
    exploration : Optimistic, EpsilonGreedy, Softmax or None
        The policy to explore by, in place of `epsilon`.
    action_start : int or None
        The number of the first action.
    seed : int or None
        The seed of the agent's generator.

    Attributes
    ----------
    {agent_attributes}
    reward_rate : float or None
        The estimated reward per step, with `average_reward`.
    action_space : gymnasium.Space
        The space of its actions. Unless that is a `Discrete`, the methods take and give arrays of
        that space in place of whole numbers, and a mask has a flag for each of `action_levels`.
    env_id : str or None
        The id of the environment that it was made for or last learned in, if that has one.
    obs_names : list of str or None
        The names of the observation's columns, if it learned from a table that had them.
    obs_layout : dict, list or None
        The keys and sizes that a dict or tuple observation must have.
    action_names : list of str or None
        The names of the actions, if it learned from a table that had them.

    Examples
    --------
    Your own loop, over episodes of one step in which only action 1 pays:

    >>> import fastvfa as fv
    >>> agent = fv.Sarsa(fv.OneHot(1), 2, alpha=0.5, epsilon=0.5, seed=0)
    >>> for episode in range(200):
    ...     action = agent.begin(0)
    ...     agent.step(None, float(action == 1), terminated=True)
    >>> agent.q_values(0).round(2).tolist()
    [0.0, 1.0]
    >>> agent.probabilities(0).tolist()
    [0.25, 0.75]
    """

    _training: Training

    q_values = documented(
        _core.Learner._q_values,
        """Return the value of each action, without learning.

        No mask applies to these values, so choose with `act`.

        Parameters
        ----------
        {obs_or_batch}

        Returns
        -------
        ndarray of shape (n_actions,) or (n, n_actions)
            The values, in order from the action `action_start`.
        """,
    )

    act = documented(
        _core.Learner._act,
        """Choose an action for an observation, or for each in a batch, without learning.

        The action is drawn from the agent's policy, and ties between the best actions are broken at
        random. An agent that has learned only from logs is greedy, unless you chose how it
        explores.

        Parameters
        ----------
        {obs_or_batch}
        {greedy}
        {masks}

        Returns
        -------
        int or ndarray of int of shape (n,)
            The action, or an action for each observation.
        """,
    )

    probabilities = documented(
        _core.Learner._probabilities,
        """Return each action's probability under the policy that `act` follows.

        Tied best actions share their probability equally. If a subclass overrides `q_values`, the
        result follows those values. It cannot follow an overridden `act`.

        Parameters
        ----------
        {obs_or_batch}
        {masks}
        {greedy}

        Returns
        -------
        ndarray of shape (n_actions,) or (n, n_actions)
            The probabilities, in order from the action `action_start`. An illegal action's is 0.
        """,
    )

    begin = documented(
        _core.Learner._agent_begin,
        """Start an episode, and return the first action to take.

        This ends any episode that is still open. Pass the action's outcome to `step`.

        Parameters
        ----------
        {obs}
        {mask}

        Returns
        -------
        int
            The action, drawn from the policy that the agent explores by.
        """,
    )

    step = documented(
        _core.Learner._agent_step,
        """Learn from the outcome of the last action, and return the next action to take.

        The episode must have been started by `begin`.

        Parameters
        ----------
        {next_obs}
        {reward}
        {episode_ends}
        {mask}

        Returns
        -------
        int or None
            The action to take in `next_obs`, or None if the episode has ended.
        """,
    )

    update = documented(
        _core.Learner._agent_update,
        """Learn from one transition, whoever chose its action.

        A transition that does not start where the last one ended starts a new episode, which clears
        the trace.

        Parameters
        ----------
        {obs}
        {action}
        {reward}
        {next_obs}
        {episode_ends}
        next_action : int, optional
            The action that was taken in `next_obs`. Without it, Sarsa bootstraps from the mean
            under its policy, and corrects the update when the next transition shows the action.
        next_mask : array_like of bool of shape (n_actions,), optional
            Which actions are legal in `next_obs`. The target uses only those. None means its
            "action_mask" entry if it is a dict that has one, and otherwise every action.
        {discount}

        Returns
        -------
        float or None
            The TD error δ. `NStepSarsa` gives the error of the action n steps back, and None until
            there is one. `MonteCarloControl`, `LambdaReturnSarsa`, `DQN`, `PQN` and the
            least-squares agents learn later, and give None.
        """,
    )

    _act_through_overrides = overrides.act
    _probabilities_through_overrides = overrides.probabilities

    _is_linear: ClassVar[bool] = True
    _compact_features: ClassVar[bool] = False

    #: The id of the environment that it was made for or last learned in, if that has one.
    env_id: str | None

    def __init__(
        self,
        rule: _core.Rule,
        gamma: float,
        epsilon: Scheduled | None,
        exploration: Exploration | None,
        action_start: int | None,
        seed: int | None,
    ) -> None:
        by_action = self._is_linear and not isinstance(self.features, ActionInput)
        super().__init__(rule, gamma, seed, self.n_actions if by_action else None)
        self._explore_by(epsilon, exploration)
        self._set_up_actions(action_start)
        self._training = Training()
        self.env_id = None

    @classmethod
    def for_env(
        cls, env_or_id: EnvOrId, *, features: Features | None = None, **settings: Any
    ) -> Self:
        """Make an agent that fits an environment's observations and actions.

        A linear agent gets a table for a small discrete space, and tile coding otherwise. To find
        the scale of the tiles, this takes 5,000 random steps in the environment. An agent on a
        network takes none, and sets its `obs_dtype`, `labels` and any `frame_stack` from the
        environment. If the observations are pictures, it gets a convolutional network and the
        settings that suit one, unless you give `network` or `convolutions`.

        Parameters
        ----------
        env_or_id : gymnasium.Env, gymnasium.vector.VectorEnv, str or callable
            The environment, its id, or a function that makes it. Its actions must be a `Discrete`,
            a `MultiDiscrete`, a `MultiBinary` or a bounded `Box`.
        features : Features, optional
            The feature map to use. None means to choose one.
        **settings
            Any of the class's keyword parameters.

        Returns
        -------
        Agent
            A new agent of this class, which has not learned yet.
        """
        check_settings(cls, settings)
        with EnvSession(env_or_id) as session:
            actions = cls._actions_for(session, settings)
            source, layout = cls._input_for(session, features, settings), session.layout
        build: Any = cls
        agent: Self = build(source, actions.pop("n_actions"), **actions | settings)
        agent.env_id, agent.obs_layout = session.id, layout
        return agent

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        """Return the constructor's first argument. An override may also add to `settings`."""
        seed = read_seed(settings.get("seed"))
        if callable(features) and not isinstance(features, Features | type):
            return function_features_for_env(features, session, seed)
        if features is not None:
            return features
        return features_for_env(session, seed, cls._compact_features)

    @with_shared_text
    def fit(self, data: Transitions) -> Self:
        """Forget what was learned, and learn from a log of transitions.

        If the last transition does not end its episode, it is taken as a truncation.

        Parameters
        ----------
        {data}

        Returns
        -------
        {returns_self}
        """
        self._learn_rows(data, from_scratch=True)
        return self

    @with_shared_text
    def partial_fit(self, data: Transitions) -> Self:
        """Learn from more transitions, keeping what was learned before.

        An episode that is still open at the end carries on into the next call.

        Parameters
        ----------
        {data}

        Returns
        -------
        {returns_self}
        """
        self._learn_rows(data, from_scratch=False)
        return self

    @property
    def _copies(self) -> int:
        """The number of environments that `learn` makes from an id or a function."""
        return 1

    def _allowed(self, obs: Any, legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which of the legal actions it may choose, for each observation of a batch."""
        return legal

    def learn(
        self,
        env_or_id: EnvOrId,
        steps: int,
        *,
        callback: Callback | None = None,
        progress: bool | None = None,
    ) -> History:
        """Act in an environment, and learn from what happens.

        If the last call left an episode open in the same environment, this call carries it on.

        Parameters
        ----------
        env_or_id : gymnasium.Env, gymnasium.vector.VectorEnv, str or callable
            The environment, its id, or a function that makes it.
        steps : int
            The number of transitions to take, over all of a vector environment's sub-environments.
        callback : callable, optional
            Called as ``callback(history)`` after each episode and every 10,000 steps. Returning
            True stops the run.
        progress : bool, optional
            Whether to show a progress bar. None shows one only on a terminal.

        Returns
        -------
        History
            The returns and lengths of the episodes that ended during this call.
        """
        steps = at_least(steps, 0, "steps")
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function or None, got {type(callback).__name__}")
        session = self._training.session_for(env_or_id, self._copies)
        session.admit(self)
        if session.action_start is not None:
            self._start_actions_at(session.action_start)
        self.env_id, self.obs_layout = session.id, session.layout_with(self)
        return self._training.run(self, session, steps, bool(self._overrides()), callback, progress)

    def _state(self, data: bool | None = True) -> State:
        # The core's state comes last, as a save may keep the core busy from then on.
        training = self._training.state(self)
        return {**super()._state(data), "training": training, "env_id": self.env_id}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._training = Training.restored(state["training"], self, self._copies)
        self.env_id = state["env_id"]
