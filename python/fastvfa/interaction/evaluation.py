"""Scoring a policy by playing it."""

import math
import warnings
from dataclasses import dataclass, fields

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, at_least
from fastvfa.interaction.endings import can_terminate, time_limit
from fastvfa.interaction.rollouts import Policy, is_agent, is_function, play
from fastvfa.interaction.session import EnvOrId, EnvSession

# Evaluation stops an episode here by default, since a greedy policy may otherwise loop for ever.
LONGEST_UNLIMITED_EPISODE = 10_000

EPISODES = 100

# If none ends, all those episodes take a million steps, which is too slow a default in Python.
ENDLESS_EPISODES = 10


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The returns of the episodes that `evaluate` played.

    In a continuing task every episode is cut short, and `reward_rate` is the score to read. Two
    evaluations are equal if all their attributes are.

    Attributes
    ----------
    mean : float
        The mean of `returns`.
    std : float
        The standard deviation of `returns`, with no correction for the sample's size. It is the
        spread of single episodes, and not the standard error of `mean`.
    returns : ndarray of shape (episodes,)
        The undiscounted return of each episode.
    lengths : ndarray of shape (episodes,)
        The number of steps in each episode.
    cut_short : int
        How many episodes were stopped at `max_steps`.

    Examples
    --------
    >>> import fastvfa as fv
    >>> result = fv.evaluate(lambda obs: 1, "MountainCar-v0", episodes=2, max_steps=5)
    >>> result
    Evaluation(mean=-5.0, std=0.0, reward_rate=-1.0, cut_short=2)
    >>> result.lengths.tolist(), result.cut_short
    ([5, 5], 2)
    """

    mean: float
    std: float
    returns: Floats
    lengths: Integers
    cut_short: int

    @property
    def reward_rate(self) -> float:
        """The mean reward per step, over the steps of all the episodes."""
        return float(self.returns.sum() / self.lengths.sum())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Evaluation):
            return NotImplemented
        names = [field.name for field in fields(self)]
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def __hash__(self) -> int:
        return hash((self.mean, self.std, self.cut_short))

    def __repr__(self) -> str:
        rate = f", reward_rate={self.reward_rate}, cut_short={self.cut_short}"
        return f"Evaluation(mean={self.mean}, std={self.std}{rate if self.cut_short else ''})"


def evaluate(
    agent: Policy,
    env_or_id: EnvOrId,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Evaluation:
    """Score an agent's greedy policy, or a function, by playing episodes.

    The agent does not learn, and its random generator is left as it was. A vector environment
    plays in rounds of one episode for each copy, so that short episodes are not favoured.

    In a continuing task, each episode is a stretch of `max_steps` from a start state, and the
    result's ``reward_rate`` is the reward per step.

    Parameters
    ----------
    agent : Agent, ImprovedPolicy or callable
        An agent, which acts greedily; a policy from `improve`, which follows its probabilities; or
        a function from one observation to an action.
    env_or_id : str, gymnasium.Env, gymnasium.vector.VectorEnv or callable
        An environment, its id, or a function that makes it.
    episodes : int or None, default None
        The number of episodes. None plays 100. If `max_steps` is None too, an environment that runs
        in Python and declares no terminal state stops after the first 10, should none of them end.
    seed : int or None, default None
        The seed of the environment, and of the agent's choice between tied actions.
    max_steps : int or None, default None
        The step at which an episode is stopped and scored. None uses the environment's time limit
        or 10,000, whichever is larger.

    Returns
    -------
    Evaluation
        The undiscounted returns, with their mean and standard deviation, and the reward per step.

    Warns
    -----
    UserWarning
        If `max_steps` is None and an episode had to be stopped, in a task whose episodes can end.
        That is known from another episode, from the agent's training, or from the environment: its
        table has a terminal state, it is built in, or it has a reward threshold.

    Examples
    --------
    >>> import fastvfa as fv
    >>> def push_with_the_motion(obs):
    ...     return 2 if obs[1] >= 0 else 0
    >>> fv.evaluate(push_with_the_motion, "MountainCar-v0", episodes=5, seed=0).mean > -200
    True

    This task never ends, and pays 1 for action 0 and 3 for action 1.

    >>> env = fv.FiniteMDP([[[1.0], [1.0]]], [[1.0, 3.0]])
    >>> fv.evaluate(lambda obs: 1, env, episodes=1).reward_rate
    3.0
    """
    if not (is_agent(agent) or is_function(agent)):
        raise TypeError(
            f"agent must be an agent such as Sarsa, or a function, got {type(agent).__name__}"
        )
    episodes = None if episodes is None else at_least(episodes, 1, "episodes")
    with EnvSession(env_or_id) as session:
        played = score(agent, session, episodes, seed, max_steps)
        if played.cut_short and max_steps is None and _should_end(agent, session, played):
            warnings.warn(
                f"{played.cut_short} of {len(played.returns)} episodes had not ended after "
                f"{played.lengths.max()} steps and were "
                "scored up to there; the policy may be going in circles",
                stacklevel=2,
            )
    return played


def score(
    agent: Policy,
    session: EnvSession,
    episodes: int | None,
    seed: int | None,
    max_steps: int | None,
) -> Evaluation:
    longest = max(time_limit(session), LONGEST_UNLIMITED_EPISODE)
    limits = {
        "episodes": episodes or EPISODES,
        "episode_length": longest if max_steps is None else at_least(max_steps, 1, "max_steps"),
    }
    is_default = episodes is None and max_steps is None
    if is_default and session.native is None and not can_terminate(session):
        limits["endless_episodes"] = math.ceil(ENDLESS_EPISODES / session.size) * session.size
    played = play(session, agent, _core.Budget(**limits, in_rounds=True), seed, record=False)
    # Within each round of episodes, they are listed by environment and not as they ended.
    order = np.lexsort((played["envs"], np.arange(len(played["envs"])) // session.size))
    returns, lengths = played["returns"][order], played["lengths"][order]
    mean, std = float(returns.mean()), float(returns.std())
    return Evaluation(mean, std, returns, lengths, played["cut_short"])


def _should_end(agent: Policy, session: EnvSession, played: Evaluation) -> bool:
    """Tell whether there is any sign that the task's episodes are meant to end."""
    if played.cut_short < len(played.returns):
        return True
    if (known := can_terminate(session)) is not None:
        return known
    training = getattr(agent, "_training", None) if is_agent(agent) else None
    return training is not None and training.ended_an_episode_in(session)
