"""The base class of the learners of action values, which also choose actions."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa.data import Transitions
from fastvfa.features import ActionInput
from fastvfa.interaction.checkpoints import Location
from fastvfa.interaction.greedy_scores import GreedyScores
from fastvfa.interaction.history import History
from fastvfa.interaction.run import Callback, read_limits
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.learners import overrides
from fastvfa.learners._docstrings import documented, with_shared_text
from fastvfa.learners.exploring import Exploring
from fastvfa.learners.interacting import FeaturesOrFunction
from fastvfa.policies import Exploration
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

    @classmethod
    def for_env(
        cls, env_or_id: EnvOrId, *, features: FeaturesOrFunction | None = None, **settings: Any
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
        features : Features or callable, optional
            The feature map to use, or a function from an observation to a vector of features. None
            means to choose a map.
        **settings
            Any of the class's keyword parameters.

        Returns
        -------
        Agent
            A new agent of this class, which has not learned yet.
        """
        return cls._made_for(env_or_id, features, settings)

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

    def _allowed(self, obs: Any, legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which of the legal actions it may choose, for each observation of a batch."""
        return legal

    @with_shared_text
    def learn(
        self,
        env_or_id: EnvOrId,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        callback: Callback | None = None,
        progress: bool | None = None,
        eval_every: int | None = None,
        eval_episodes: int = 10,
        eval_env: EnvOrId | None = None,
        log: Location | None = None,
        checkpoint: Location | None = None,
    ) -> History:
        """Act in an environment, and learn from what happens.

        If the last call left an episode open in the same environment, this call carries it on.
        None of the ways to watch or save a run changes what is learned.

        Parameters
        ----------
        {run_budget}
        {run_callback}
        eval_every : int, optional
            Score the greedy policy at each multiple of this in `steps`, into ``history.scores``.
        eval_episodes : int, default 10
            The number of episodes in each score. They have the seed 0 every time.
        eval_env : gymnasium.Env, gymnasium.vector.VectorEnv, str or callable, optional
            Where to play them. None means a new environment, or a copy of the one given.
        {run_files}

        Returns
        -------
        History
            The episodes that ended during this call, and how learning went.

        Notes
        -----
        Each greedy score is what `evaluate` gives with ``seed=0``. In a vector environment, it is
        taken at the end of the joint step. Give `eval_env` if your environment cannot be
        deep-copied, as an asynchronous vector cannot, or if a copy would share a simulator with it.

        TensorBoard's points are written every two seconds, at the agent's own step count. The tags
        ``train/return`` and ``train/episode_length`` are means over the episodes that ended in each
        window, and ``eval/return`` has the greedy scores. The history's windows are
        ``train/reward_rate``, ``learning/td_error``, ``learning/mean_value``,
        ``learning/step_size``, ``learning/exploration`` and ``learning/optimism``. The folder is
        made if it is missing. A later call continues the same curves, and TensorBoard drops any
        points that lie beyond where that call starts.

        Examples
        --------
        >>> import fastvfa as fv
        >>> agent = fv.Sarsa.for_env("MountainCar-v0", seed=0)
        >>> len(agent.learn("MountainCar-v0", episodes=5))
        5
        >>> agent.learn("MountainCar-v0", 2_000, eval_every=1_000).score_steps.tolist()
        [2000, 3000]
        """
        limits, scorer = read_limits(steps, episodes, least=0), None
        session = self._session_for(env_or_id, callback)
        if eval_every is not None:
            scorer = GreedyScores(self, session, eval_every, eval_episodes, eval_env)
        elif eval_env is not None:
            raise ValueError("eval_env has no use without eval_every")
        return self._run(session, limits, callback, progress, log, checkpoint, scorer=scorer)

    def _enter(self, session: EnvSession) -> None:
        if session.action_start is not None:
            self._start_actions_at(session.action_start)
        super()._enter(session)
