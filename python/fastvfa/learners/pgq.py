"""Policy gradient and Q-learning, together."""

import numpy as np

from fastvfa import _core
from fastvfa._arguments import generator_words, read_seed
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled, read_scheduled


class PGQ(Agent):
    """An actor-critic with weight 1 − `eta`, and Q-learning from replay (O'Donoghue 2017).

    Its policy is π = softmax(q/τ) and its critic v = Σπq, so that q = v + τ(log π + H).
    """

    _default_epsilon = 0.0
    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()
    temperature = Setting[float | None]()
    eta = Setting[float]()
    batch_size = Setting[int]()
    buffer_size = Setting[int]()

    def __init__(
        self,
        features: Features,
        n_actions: int,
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
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        if temperature is not None and exploration is not None:
            raise ValueError("temperature and exploration both set the policy; give only one")
        self._keep_spaces(features, n_actions)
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

    def _explore_by(self, epsilon: Scheduled | None, exploration: Exploration | None) -> None:
        super()._explore_by(epsilon, exploration)
        if exploration is not None:
            self._keep(temperature=None)

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        is_chosen = self.temperature is not None
        greedy = _core.Greedy.never if is_chosen or epsilon else _core.Greedy.after_logs_only
        temperature = read_scheduled(self.temperature, "temperature")[1] if is_chosen else None
        chance = read_scheduled(epsilon, "epsilon")[1]
        return _core.Exploration(chance, temperature, greedy, not is_chosen)
