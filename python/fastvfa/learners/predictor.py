"""The base class of the learners of state values."""

from typing import Any, Self

from fastvfa import _core
from fastvfa.data import Transitions
from fastvfa.interaction.checkpoints import Location
from fastvfa.interaction.history import History
from fastvfa.interaction.rollouts import Policy, check_policy, take_actions_of
from fastvfa.interaction.run import Callback, read_limits
from fastvfa.interaction.session import EnvOrId
from fastvfa.learners._docstrings import documented, with_shared_text
from fastvfa.learners.interacting import FeaturesOrFunction, Interacting

MOST_OUTPUTS = 1_000_000


@with_shared_text
class Predictor(Interacting):
    """The base class of the learners of state values, v(s).

    A predictor estimates the expected discounted sum of the rewards that follow an observation. It
    learns in an environment by `learn`, from a log by `fit` and `partial_fit`, from single
    transitions by `update`, or along an episode by `begin` and `step`. Make one of its subclasses,
    such as `TD` or `LSTD`. Their parameters can be read as attributes of the same names.

    The subclasses write their rules with x and x′ for the features of an observation and of the
    next, r for the reward, and ρ for the importance ratio, which is 1 unless you give it. The value
    is v = w·x, and the TD error is δ = r + γv′ − v, where v′ is 0 after a termination.

    Parameters
    ----------
    rule : object
        The compiled learning rule, which a subclass makes.
    gamma : float
        The discount γ, from 0 to 1.
    seed : int or None
        The seed of the learner's generator.
    n_columns : int, optional
        The number of columns of `weights`. None makes them a vector.

    Attributes
    ----------
    {outputs_attributes}
    env_id : str or None
        The id of the environment that it was made for or last learned in, if that has one.
    obs_names : list of str or None
        The names of the observation's columns, if it learned from a table that had them.
    obs_layout : dict, list or None
        The keys and sizes that a dict or tuple observation must have.

    Examples
    --------
    An episode of two steps, with a reward of 1 at its end:

    >>> import fastvfa as fv
    >>> predictor = fv.TD(fv.OneHot(2), gamma=0.5, alpha=1, lam=1)
    >>> predictor.begin(0)
    0.0
    >>> predictor.step(1, 0.0)
    0.0
    >>> predictor.step(None, 1.0, terminated=True)
    0.0
    >>> predictor.predict([0, 1]).tolist()
    [0.5, 1.0]
    """

    _takes_rho = True

    predict = documented(
        _core.Learner._predict,
        """Return the value of an observation, or of each in a batch, without learning.

        Parameters
        ----------
        obs : observation, batch or rollout of observations
            One observation, a batch with the observations along its first axis, or a rollout with
            them along its first two, (T, n_envs).

        Returns
        -------
        float or ndarray
            A number, or an array of shape (n,) or (T, n_envs). With `n_outputs`, the result has a
            last axis of that length. Scalar observations of shape (n, 1) count as a batch.
        """,
    )

    begin = documented(
        _core.Learner._predictor_begin,
        """Start an episode, which `step` then continues.

        This ends any episode that is still open.

        Parameters
        ----------
        {obs}

        Returns
        -------
        float or ndarray of shape (n_outputs,)
            The prediction for `obs`.
        """,
    )

    step = documented(
        _core.Learner._predictor_step,
        """Learn from the next transition of the episode that `begin` started.

        After a termination or a truncation, call `begin` again.

        Parameters
        ----------
        {next_obs}
        {rewards}
        {episode_ends}

        Returns
        -------
        float or ndarray of shape (n_outputs,)
            The prediction for `next_obs` after learning, or zero if `next_obs` is None.
        """,
    )

    update = documented(
        _core.Learner._predictor_update,
        """Learn from one transition.

        A transition that does not start where the last one ended starts a new episode, which clears
        the trace.

        Parameters
        ----------
        {obs}
        {rewards}
        {next_obs}
        {episode_ends}
        rho : float, default 1
            The importance ratio ρ: the probability of the action under the policy to evaluate,
            divided by its probability under the policy that took it.
        {discount}

        Returns
        -------
        float, ndarray of shape (n_outputs,) or None
            The TD error δ. `NStepTD` gives the error of the state n steps back, and None until
            there is one. `MonteCarlo`, `LambdaReturn`, `LSTD` and `LSMC` learn later, and give
            None.
        """,
    )

    @classmethod
    def for_env(
        cls, env_or_id: EnvOrId, *, features: FeaturesOrFunction | None = None, **settings: Any
    ) -> Self:
        """Make a predictor that fits an environment's observations.

        It chooses features as `Agent.for_env` does: a table for a small discrete space, and
        otherwise tiles, whose scale it finds in 5,000 random steps. `NeuralTD` needs no features.

        Parameters
        ----------
        env_or_id : gymnasium.Env, gymnasium.vector.VectorEnv, str or callable
            The environment, its id, or a function that makes it. It may have any actions.
        features : Features or callable, optional
            The feature map to use, or a function from an observation to a vector of features. None
            means to choose a map.
        **settings
            Any of the class's keyword parameters.

        Returns
        -------
        Predictor
            A new predictor of this class, which has not learned yet.

        Examples
        --------
        >>> import fastvfa as fv
        >>> fv.TD.for_env("ChainWalk4-v0", gamma=0.9).features
        OneHot(n=4, start=0)
        """
        return cls._made_for(env_or_id, features, settings)

    @with_shared_text
    def learn(
        self,
        env_or_id: EnvOrId,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        policy: Policy | None = None,
        callback: Callback | None = None,
        progress: bool | None = None,
        log: Location | None = None,
        checkpoint: Location | None = None,
    ) -> History:
        """Follow a policy in an environment, and learn its values.

        If the last call left an episode open in the same environment, this call carries it on. The
        episodes depend only on the environment, the policy and the predictor's `seed`. A new
        predictor sees the ones that `collect` gives for that seed.

        Parameters
        ----------
        {run_budget}
        policy : Agent, ImprovedPolicy, callable or None, default None
            An agent, which follows its own exploration policy and is left unchanged; a policy from
            `improve`; a function from one observation to an action; or None for uniformly random
            legal actions.
        {run_callback}
        {run_files}

        Returns
        -------
        History
            The episodes that ended during this call, and how learning went.

        Examples
        --------
        This task pays 1 for action 0 and 3 for action 1, and never ends.

        >>> import fastvfa as fv
        >>> env = fv.FiniteMDP([[[1.0], [1.0]]], [[1.0, 3.0]])
        >>> predictor = fv.TD.for_env(env, gamma=0.5, alpha=0.1, seed=0)
        >>> history = predictor.learn(env, 1_000, policy=lambda obs: 1)
        >>> round(predictor.predict(0), 3)
        6.0
        """
        limits = read_limits(steps, episodes, least=0)
        check_policy(policy)
        session = self._session_for(env_or_id, callback)
        take_actions_of(policy, session)
        return self._run(session, limits, callback, progress, log, checkpoint, policy=policy)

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


def read_outputs(n_outputs: object) -> int | None:
    outputs = None if n_outputs is None else _core.read_integer(n_outputs, "n_outputs")
    if outputs is not None and not 1 <= outputs <= MOST_OUTPUTS:
        raise ValueError(f"n_outputs must be between 1 and {MOST_OUTPUTS}, got {outputs}")
    return outputs
