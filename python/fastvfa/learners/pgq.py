"""Policy gradient and Q-learning, together."""

from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import generator_words, read_seed
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent, agent_settings
from fastvfa.learners.stepped import Stepped
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class PGQ(Stepped, Agent):
    """An actor-critic with weight 1 − `eta`, and Q-learning from replay (O'Donoghue 2017).

    Its policy is π = softmax(q/τ) and its critic v = Σπq, so that q = v + τ(log π + H).
    """

    _default_epsilon = 0.0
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
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        settings = agent_settings(features, n_actions, gamma, epsilon, action_start, seed)
        mix: dict[str, Any] = {
            "temperature": None
            if temperature is None
            else _core.read_number(temperature, "temperature"),
            "eta": _core.read_number(eta, "eta"),
            "batch_size": _core.read_integer(batch_size, "batch_size"),
            "buffer_size": _core.read_integer(buffer_size, "buffer_size"),
        }
        words = generator_words(np.random.SeedSequence(read_seed(seed)).spawn(1)[0])
        super().__init__(
            lambda options: _core.pgq(
                features, settings["n_actions"], options, **mix, generator=words
            ),
            settings | mix,
            alpha=alpha,
            lam=defaults.control_lambda(lam, features),
        )
