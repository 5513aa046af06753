"""The policies that an agent's `exploration` can be."""

from fastvfa import _core
from fastvfa.saving import Setting
from fastvfa.schedules import Constant, Scheduled, read_scheduled


class Exploration(Constant):
    """The base class of the policies that an agent can explore by."""

    _native: _core.Exploration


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
