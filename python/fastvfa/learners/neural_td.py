"""Prediction on the native network."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, at_least, read_seed
from fastvfa.data import Transitions
from fastvfa.data.targets import as_targets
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

FIT_UPDATES = 50_000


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

    It also fits values that are given, as a critic does.

    >>> predictor.fit([[1, 0], [0, 1]], [30, 40]).predict([[1, 0], [0, 1]]).round().tolist()
    [30.0, 40.0]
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

    @with_shared_text
    def fit(self, data: Any, values: ArrayLike | None = None, *, epochs: int | None = None) -> Self:
        """Forget what was learned, and learn from a log of transitions or from given targets.

        Parameters
        ----------
        data : Transitions, or a batch or rollout of observations
            The log, in time order, or the observations that `values` are for.
        values : array_like of shape (n,) or (T, n_envs), optional
            A target for each observation, such as its λ-return. The network descends the squared
            error, taking the observations one at a time in a random order.
        epochs : int, optional
            The number of passes over `values`. None makes enough for 50,000 updates.

        Returns
        -------
        {returns_self}
        """
        return self._learn_from(data, values, epochs, from_scratch=True)

    @with_shared_text
    def partial_fit(
        self, data: Any, values: ArrayLike | None = None, *, epochs: int | None = None
    ) -> Self:
        """Learn from more transitions or targets, keeping what was learned before.

        Parameters
        ----------
        data : Transitions, or a batch or rollout of observations
            The log, whose open episode carries on into the next call, or the observations that
            `values` are for.
        values : array_like of shape (n,) or (T, n_envs), optional
            A target for each observation, as for `fit`.
        epochs : int, optional
            The number of passes over `values`. None makes one.

        Returns
        -------
        {returns_self}
        """
        return self._learn_from(data, values, epochs, from_scratch=False)

    def _learn_from(
        self, data: Any, values: ArrayLike | None, epochs: int | None, from_scratch: bool
    ) -> Self:
        if values is None:
            if epochs is not None:
                raise ValueError(
                    "epochs applies only to given values; a log is learned in one pass"
                )
            self._learn_rows(data, from_scratch)
            return self
        if isinstance(data, Transitions):
            raise TypeError("values needs observations, such as data.obs, but got a Transitions")
        if self.average_reward:
            raise ValueError("given values have no reward rate; leave out average_reward")
        targets = as_targets(data, values)
        if not len(targets):
            return self._learn_from(targets, None, None, from_scratch)
        together = math.ceil(FIT_UPDATES / len(targets))  # so that each call has enough to do
        usual = together if from_scratch else 1
        passes = usual if epochs is None else at_least(epochs, 1, "epochs")
        self._start_log(targets, False, from_scratch)  # This checks every row first.
        self._learn_rows(targets[:0], from_scratch)
        errors = targets.reward - np.ravel(self._predict(targets.obs))
        _core.expect_targets(self, targets.reward, errors.mean())
        rng = np.random.default_rng([self.seed or 0, self.steps])
        for first in range(0, passes, together):
            orders = np.tile(np.arange(len(targets)), (min(together, passes - first), 1))
            self._learn_rows(targets[rng.permuted(orders, axis=1).ravel()], False)
        return self

    def to_torch(self) -> "torch.nn.Module":
        """Export the network as a new PyTorch module, which needs PyTorch.

        Returns
        -------
        torch.nn.Module
            A module that maps a float32 batch of the network's inputs to a column of their values.
            With a feature map or `labels`, those inputs are the encoded observations.
        """
        return self._native_twin(1)
