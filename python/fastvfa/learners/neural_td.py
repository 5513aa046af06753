"""Prediction on the native network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, read_seed
from fastvfa.features import Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.network_input import Convolutions, Labels, LayerNorm, OnNetwork, input_for
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled

if TYPE_CHECKING:
    import torch


@with_shared_text
class NeuralTD(OnNetwork, Predictor):
    """Semi-gradient TD(λ) on a neural network.

    The network is the native one of `DQN`, with one output, and needs no PyTorch. With the
    importance ratio ρ, each transition makes the update::

        δ = r + γv(s′) − v(s)
        z ← ρ(γλz + ∇v(s))
        w ← w + αδz

    With `normalize`, v and δ are measured in units of the running magnitude of the rewards. The
    method has no guarantee of convergence.

    Parameters
    ----------
    {obs_shape}
    {hidden}
    {convolutions}
    {layer_norm}
    {lam}
    {gamma}
    alpha : float, Anneal or Decay, optional
        The step size α. It can be assigned later. None means the fraction
        ``Decay(0.3, 0.0001, 20_000)`` of 1/‖∇v‖², and less with a long trace.
    {normalize}
    {obs_dtype}
    {labels}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {network_attributes}

    References
    ----------
    Tesauro (1992). Practical issues in temporal difference learning.

    Examples
    --------
    Each episode has two steps, and a reward of 1 at its end.

    >>> import fastvfa as fv
    >>> predictor = fv.NeuralTD(2, gamma=0.5, seed=0)
    >>> for episode in range(1_000):
    ...     error = predictor.update([1, 0], 0.0, [0, 1])
    ...     error = predictor.update([0, 1], 1.0, None, terminated=True)
    >>> predictor.predict([[1, 0], [0, 1]]).round(1).tolist()
    [0.5, 1.0]
    """

    alpha = StepSizeSetting(lambda self: defaults.NETWORK_STEP)
    lam = Setting[float]()

    def __init__(
        self,
        obs_shape: Shape | Features,
        *,
        hidden: Sequence[int] = (64, 64),
        convolutions: Convolutions = (),
        layer_norm: LayerNorm = False,
        lam: float = 0.0,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        normalize: bool = True,
        obs_dtype: DTypeLike = np.float32,
        labels: Labels = (),
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        source = self._read_input(obs_shape, obs_dtype, labels)
        self._keep_layers(hidden, convolutions, layer_norm, normalize)
        self._keep(lam=_core.read_number(lam, "lam"))
        network = self._network_options(
            np.random.SeedSequence(read_seed(seed)).generate_state(1).item()
        )
        rule = _core.neural_td(source, network, td_options(self, alpha, self.lam))
        super().__init__(rule, gamma, seed)

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        if features is not None:
            return features
        obs_shape, found = input_for(session)
        found.pop("frame_stack", None)
        settings |= found | settings
        return obs_shape

    def to_torch(self) -> "torch.nn.Module":
        """Export the network as a new PyTorch module, which needs PyTorch.

        Returns
        -------
        torch.nn.Module
            A module that maps a float32 batch of the network's inputs to a column of their values.
            With a feature map or `labels`, those inputs are the encoded observations.
        """
        return self._native_twin(1)
