"""Policy gradient and Q-learning, together."""

import numpy as np

from fastvfa import _core
from fastvfa._arguments import generator_words, read_seed
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled, read_scheduled


@with_shared_text
class PGQ(Agent):
    """An actor-critic that is combined with Q-learning from replay.

    One set of weights gives q(s, a) = w·x, and from it the policy π = softmax(q/τ) and the critic v
    = Σπq. Then q = v + τ(log π + H) as in the paper, where H is the policy's entropy. Each
    transition makes an actor-critic update::

        δ = r + γv(s′) − q(s, a)
        z ← γλz + g
        w ← w + α(1 − η)δz

    The direction g is τ∇log π(a|s) for the actor, plus the features at every action's weights for
    the critic. On an `ActionInput` it is x. Then each of B replayed transitions makes a Q-learning
    update::

        w ← w + (αη/B)(r + γ max q(s′, ·) − q(s, a))g

    Parameters
    ----------
    {agent_features}
    {n_actions}
    {gamma}
    {shared_agent_alpha}
    temperature : float, optional
        The temperature τ, in the units of the values. None means a tenth of the mean size of the
        rewards that are not zero.
    eta : float, default 0.5
        The weight η of Q-learning, from 0 to 1. The actor-critic has the rest.
    {agent_lam}
    batch_size : int, default 4
        The number B of transitions that are replayed at each step.
    buffer_size : int, default 10_000
        The number of recent transitions that are kept for replay.
    epsilon : float, Anneal or Decay, default 0.0
        The probability of a random legal action in place of the softmax's choice. The critic leaves
        these actions out. It can be assigned later.
    exploration : EpsilonGreedy or Softmax, optional
        The policy π to act and learn by, in place of `temperature` and `epsilon`, which must then
        keep their defaults. It can be assigned later.
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {agent_attributes}

    Notes
    -----
    Masks apply to its choices and targets, but not to the direction g. A `SparseInput` observation
    that is longer than the replay buffer has room for restarts the buffer.

    References
    ----------
    O'Donoghue, Munos, Kavukcuoglu and Mnih (2017). Combining policy gradient and Q-learning.

    Examples
    --------
    {agent_example}
    """

    _default_epsilon = 0.0
    _must_list_actions = True
    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()
    temperature = Setting[float | None]()
    eta = Setting[float]()
    batch_size = Setting[int]()
    buffer_size = Setting[int]()

    def __init__(
        self,
        features: Features,
        n_actions: int | None = None,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        temperature: float | None = None,
        eta: float = 0.5,
        lam: float | None = None,
        batch_size: int = 4,
        buffer_size: int = 10_000,
        epsilon: Scheduled = 0.0,
        exploration: Exploration | None = None,
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        if temperature is not None and exploration is not None:
            raise ValueError("temperature and exploration both set the policy; give only one")
        self._keep_spaces(features, n_actions, action_space, levels)
        self._keep(
            temperature=None
            if temperature is None
            else _core.read_number(temperature, "temperature"),
            eta=_core.read_number(eta, "eta"),
            lam=defaults.control_lambda(lam, features),
            batch_size=_core.read_integer(batch_size, "batch_size"),
            buffer_size=_core.read_integer(buffer_size, "buffer_size"),
        )
        options = td_options(self, alpha, self.lam)
        words = generator_words(np.random.SeedSequence(read_seed(seed)).spawn(1)[0])
        rule = _core.pgq(
            features, self.n_actions, options, self.eta, self.batch_size, self.buffer_size, words
        )
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    @property
    def _explores_by_default(self) -> bool:
        return super()._explores_by_default and self.temperature is None

    def _explore_by(self, epsilon: Scheduled | None, exploration: Exploration | None) -> None:
        super()._explore_by(epsilon, exploration)
        if exploration is not None:
            self._keep(temperature=None)

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        is_chosen = self.temperature is not None
        greedy = _core.Greedy.never if is_chosen or epsilon else _core.Greedy.after_logs_only
        temperature = read_scheduled(self.temperature, "temperature")[1] if is_chosen else None
        chance = read_scheduled(epsilon or 0, "epsilon")[1]
        return _core.Exploration(chance, temperature, greedy, not is_chosen)
