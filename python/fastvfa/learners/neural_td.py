"""Prediction on the native network."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, read_seed, read_shape
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.base import Predictor
from fastvfa.learners.network_input import Labels, OnNetwork
from fastvfa.learners.stepped import Stepped
from fastvfa.schedules import Scheduled


class NeuralTD(OnNetwork, Stepped, Predictor):
    """Semi-gradient TD(λ) on DQN's perceptron: z = ρ(γλz + ∇v), w += αδz (Tesauro 1992).

    With `normalize`, v and δ are counted in usual rewards.
    """

    def __init__(
        self,
        obs_shape: Shape | Features,
        *,
        hidden: Sequence[int] = (64, 64),
        lam: float = 0.0,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        normalize: bool = True,
        obs_dtype: DTypeLike = np.float32,
        labels: Labels = (),
        seed: int | None = None,
    ) -> None:
        source, settings = self._read_input(obs_shape, obs_dtype, labels)
        hidden, normalize = read_shape(hidden, "hidden"), _core.read_flag(normalize, "normalize")
        first = np.random.SeedSequence(read_seed(seed)).generate_state(1).item()
        network = _core.MlpOptions(hidden, normalize, False, first)
        super().__init__(
            lambda options: _core.neural_td(source, network, options),
            settings | {"hidden": hidden, "normalize": normalize, "gamma": gamma, "seed": seed},
            alpha=alpha,
            lam=lam,
        )

    def _default_step(self, settings: object) -> _core.StepSize:
        return defaults.NETWORK_STEP
