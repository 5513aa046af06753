"""Prediction on the native network."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, read_seed, read_shape
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners.network_input import Labels, OnNetwork
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


class NeuralTD(OnNetwork, Predictor):
    """Semi-gradient TD(λ) on DQN's perceptron: z = ρ(γλz + ∇v), w += αδz (Tesauro 1992).

    With `normalize`, v and δ are counted in usual rewards.
    """

    alpha = StepSizeSetting(lambda self: defaults.NETWORK_STEP)
    lam = Setting[float]()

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
        source = self._read_input(obs_shape, obs_dtype, labels)
        hidden, normalize = read_shape(hidden, "hidden"), _core.read_flag(normalize, "normalize")
        first = np.random.SeedSequence(read_seed(seed)).generate_state(1).item()
        network = _core.MlpOptions(hidden, normalize, False, first)
        self._keep(hidden=hidden, normalize=normalize, lam=_core.read_number(lam, "lam"))
        rule = _core.neural_td(source, network, td_options(self, alpha, self.lam))
        super().__init__(rule, gamma, seed)
