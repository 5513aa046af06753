"""The policies that an agent's `exploration` can be."""

from fastvfa import _core
from fastvfa.saving import Setting
from fastvfa.schedules import Constant, Decay, Scheduled, read_scheduled

EPSILON = Decay(0.2, 0.01, 100_000)
MOST_OPTIMISM = 1e6


class Exploration(Constant):
    """The base class of the policies that an agent can explore by."""

    _native: _core.Exploration


class Optimistic(Exploration):
    """Value what has not been tried lately above what has, and act ε-greedily on those values.

    This is the default of the linear agents. As the agent learns in an environment, it raises all
    of its values a little, and its updates bring down only the ones that it uses. So it is drawn
    to states and actions that it has neglected, however many steps away they are. The rise is
    measured in the spread of the rewards seen so far, and ends by the agent's 100,000th step.
    Transitions that are given to `update`, `fit` or `partial_fit` cause no rise.

    Parameters
    ----------
    optimism : float, default 1
        A multiple of the default rise, from 0 up. A larger one searches harder.
    epsilon : float, Anneal or Decay, default Decay(0.2, 0.01, 100_000)
        The probability of a random legal action.

    Examples
    --------
    >>> import fastvfa as fv
    >>> agent = fv.Sarsa(fv.OneHot(4), 2, gamma=0.5, exploration=fv.Optimistic(3), seed=0)
    >>> history = agent.learn("ChainWalk4-v0", 200_000)
    >>> agent.act([0, 1, 2, 3], greedy=True).tolist()
    [1, 1, 0, 0]
    """

    optimism = Setting[float]()
    epsilon = Setting[Scheduled]()

    def __init__(self, optimism: float = 1.0, epsilon: Scheduled = EPSILON) -> None:
        optimism = _core.read_number(optimism, "optimism")
        if not 0 <= optimism <= MOST_OPTIMISM:
            raise ValueError(f"optimism must be between 0 and {MOST_OPTIMISM:g}, got {optimism}")
        epsilon, schedule = read_scheduled(epsilon, "epsilon")
        self._native = _core.Exploration(schedule, None, _core.Greedy.never, False)
        self._settings = {"optimism": optimism, "epsilon": epsilon}


class EpsilonGreedy(Exploration):
    """Take a random legal action with probability `epsilon`, and otherwise the best one.

    Ties between the best actions are broken at random. Giving an agent ``epsilon=0.1`` is the same
    as giving it ``exploration=EpsilonGreedy(0.1)``.

    Parameters
    ----------
    epsilon : float, Anneal or Decay
        The probability, from 0 to 1. A schedule follows the agent's `steps`.

    Examples
    --------
    >>> import fastvfa as fv
    >>> agent = fv.Sarsa(fv.OneHot(1), 2, exploration=fv.EpsilonGreedy(0.5))
    >>> agent.weights = [[0.0, 1.0]]
    >>> agent.probabilities(0)
    array([0.25, 0.75])
    """

    epsilon = Setting[Scheduled]()

    def __init__(self, epsilon: Scheduled) -> None:
        epsilon, schedule = read_scheduled(epsilon, "epsilon")
        self._native = _core.Exploration(schedule, None, _core.Greedy.never, False)
        self._settings = {"epsilon": epsilon}


class Softmax(Exploration):
    """Take each legal action with a probability proportional to exp(q / `temperature`).

    This is also called Boltzmann exploration.

    Parameters
    ----------
    temperature : float, Anneal or Decay
        A positive number in the units of the values: an action that is worse by this much is taken
        e times less often. A schedule follows the agent's `steps`.

    Examples
    --------
    >>> import fastvfa as fv
    >>> agent = fv.ExpectedSarsa(fv.OneHot(1), 2, exploration=fv.Softmax(1.0))
    >>> agent.weights = [[0.0, 1.0]]
    >>> agent.probabilities(0).round(2)
    array([0.27, 0.73])
    """

    temperature = Setting[Scheduled]()

    def __init__(self, temperature: Scheduled) -> None:
        temperature, schedule = read_scheduled(temperature, "temperature")
        never = read_scheduled(0, "epsilon")[1]
        self._native = _core.Exploration(never, schedule, _core.Greedy.never, False)
        self._settings = {"temperature": temperature}
