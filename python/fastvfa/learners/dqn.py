"""Deep Q-learning, on the native network or on a PyTorch module."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import (
    Shape,
    at_least,
    generator_words,
    import_extra,
    one_of,
    read_frame_stack,
    read_seed,
    read_shape,
)
from fastvfa.data import Transitions
from fastvfa.features import Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.network_input import Labels, OnNetwork, input_for
from fastvfa.policies import Exploration
from fastvfa.saving import Setting, State
from fastvfa.schedules import Decay, Scheduled, read_scheduled

if TYPE_CHECKING:
    import torch

    from fastvfa.learners.torch_head.head import TorchHead

LEARNING_RATE = Decay(1e-3, 1e-4, 50_000)
EPSILON = Decay(1.0, 0.01, 2_000)
OWN_N_STEP = 5

# One pass over a small log would stop long before the values settle.
LEAST_FIT_UPDATES = 100_000


class DQN(OnNetwork, Agent):
    """Q-learning from replay, towards a target network that is fixed for a while (Mnih 2015).

    `obs_shape` may be a feature map, whose features are then the input. `network` is None for the
    native perceptron, a `torch.nn.Module` from a float32 batch to its values, or "conv".
    Settings that Stable-Baselines3 also has mean the same here.
    """

    _head: "TorchHead | None"
    _is_linear = False
    _default_epsilon = EPSILON
    learning_rate = Setting[Scheduled]()
    batch_size = Setting[int]()
    buffer_size = Setting[int]()
    learning_starts = Setting[int]()
    train_freq = Setting[int | None]()
    gradient_steps = Setting[int]()
    target_update_interval = Setting[int]()
    double = Setting[bool]()
    dueling = Setting[bool]()
    n_step = Setting[int | None]()
    prioritized = Setting[bool]()
    loss = Setting[str]()
    max_grad_norm = Setting[float | None]()
    averaging = Setting[int]()
    frame_stack = Setting[int]()

    def __init__(
        self,
        obs_shape: Shape | Features,
        n_actions: int,
        *,
        hidden: Sequence[int] = (64, 64),
        network: "torch.nn.Module | str | None" = None,
        gamma: float = defaults.GAMMA,
        epsilon: Scheduled = EPSILON,
        exploration: Exploration | None = None,
        learning_rate: Scheduled = LEARNING_RATE,
        batch_size: int = 64,
        buffer_size: int = 100_000,
        learning_starts: int = 1_000,
        train_freq: int | None = None,
        gradient_steps: int = 1,
        target_update_interval: int = 500,
        double: bool = True,
        dueling: bool = False,
        n_step: int | None = None,
        prioritized: bool = False,
        loss: str = "squared",
        max_grad_norm: float | None = None,
        averaging: int = 2_000,
        normalize: bool = True,
        obs_dtype: DTypeLike = np.float32,
        labels: Labels = (),
        frame_stack: int = 1,
        device: "str | torch.device | None" = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        source = self._read_input(obs_shape, obs_dtype, labels)
        learning_rate, rate = read_scheduled(learning_rate, "learning_rate")
        counts = {
            "batch_size": batch_size,
            "buffer_size": buffer_size,
            "learning_starts": learning_starts,
            "gradient_steps": gradient_steps,
            "target_update_interval": target_update_interval,
            "averaging": averaging,
        }
        for_rule: dict[str, Any] = {
            **{name: _core.read_integer(count, name) for name, count in counts.items()},
            "train_freq": None if train_freq is None else at_least(train_freq, 1, "train_freq"),
            "frame_stack": read_frame_stack(frame_stack, self._input_shape),
            "double": _core.read_flag(double, "double"),
            "prioritized": _core.read_flag(prioritized, "prioritized"),
        }
        self._keep(
            **for_rule,
            n_actions=at_least(n_actions, 1, "n_actions"),
            hidden=read_shape(hidden, "hidden"),
            learning_rate=learning_rate,
            dueling=_core.read_flag(dueling, "dueling"),
            n_step=None if n_step is None else _core.read_integer(n_step, "n_step"),
            loss=one_of(loss, _core.Loss.__members__, "loss"),
            max_grad_norm=_read_norm(max_grad_norm),
            normalize=_core.read_flag(normalize, "normalize"),
        )
        options = _core.DqnOptions(
            **for_rule,
            learning_rate=rate,
            n_step=OWN_N_STEP if self.n_step is None else self.n_step,
            n_step_on_logs=n_step is not None,
            loss=_core.Loss[loss],
        )
        for_network, for_buffer = np.random.SeedSequence(read_seed(seed)).spawn(2)
        device = None if device is None else str(device)
        native = self._make_network(source, network, device, for_network.generate_state(1).item())
        rule = _core.dqn(source, self.n_actions, native, options, generator_words(for_buffer))
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    def _make_network(
        self, source: _core.NetworkInput, network: Any, device: str | None, seed: int
    ) -> _core.QNetwork:
        shape, limit = self._input_shape, self.max_grad_norm or math.inf
        if network is None:
            if device not in (None, "cpu"):
                raise ValueError(
                    f"device is {device!r}, but the native network runs on the CPU; pass "
                    "a torch.nn.Module as network"
                )
            self._head = None
            self._keep(network=None, device="cpu")
            mlp = _core.MlpOptions(self.hidden, self.normalize, self.dueling, seed)
            return _core.native_q_network(source, self.n_actions, mlp, limit)
        import_extra("torch", "torch")
        from fastvfa.learners.torch_head.head import TorchHead, read_module

        module = read_module(network, shape, self._settings, seed)
        self._head = TorchHead(module, shape, self.n_actions, device, limit, seed)
        self._keep(network=network if isinstance(network, str) else module, device=device)
        return _core.python_q_network(self._head, source, self.n_actions)

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        if features is not None:
            return features
        obs_shape, found = input_for(session)
        settings |= found | settings
        return obs_shape

    @property
    def network(self) -> "torch.nn.Module | None":
        """The module that gives the values, or None for the native network."""
        return self._head.module if self._head else None

    @property
    def device(self) -> str:
        """Where the network runs, such as "cpu" or "cuda:0"."""
        return str(self._head.device) if self._head else "cpu"

    @property
    def updates(self) -> int:
        """How many gradient steps it has taken."""
        return _core.dqn_updates(self)

    def train(self, updates: int) -> Self:
        """Take more gradient steps on what the buffer holds."""
        _core.dqn_train(self, at_least(updates, 0, "updates"))
        return self

    def fit(self, data: Transitions, *, updates: int = LEAST_FIT_UPDATES) -> Self:
        """Start from scratch, store the log, and train on it for at least `updates` steps."""
        updates = at_least(updates, 0, "updates")
        super().fit(data)
        return self.train(max(updates - self.updates, 0) if len(data) else 0)

    def partial_fit(self, data: Transitions) -> Self:
        """Add to the log. The native network trains on it when its values are next needed."""
        super().partial_fit(data)
        if self._head:  # the caller holds the module, and may read it without asking us
            self._settle()
        return self

    def to_torch(self) -> "torch.nn.Module":
        """A new module that maps a float32 batch of inputs to the agent's `q_values`."""
        import_extra("torch", "torch")
        from fastvfa.learners.torch_head.modules import perceptron

        if self._head:
            return self._head.export()
        return perceptron(
            self.weights, self._input_shape, self.hidden, self.n_actions, self.dueling
        )

    def __reduce__(self) -> Any:
        construct, (kind, settings, version), state = super().__reduce__()
        if self._head and settings["network"] != "conv":
            from fastvfa.learners.torch_head.pickling import PortableModule

            # The copy of the module is already where the module is now.
            settings = settings | {"network": PortableModule(self._head.module), "device": None}
        return construct, (kind, settings, version), state

    def _file_settings(self) -> dict[str, Any]:
        recipe = self._head and self._settings["network"] != "conv" and self._head.recipe
        return self._settings | {"network": recipe} if recipe else self._settings

    def _state(self, data: bool | None = True) -> State:
        return {**super()._state(data), "head": self._head and self._head.state()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if self._head:
            self._head.restore(state["head"])


def _read_norm(value: object) -> float | None:
    norm = math.inf if value is None else _core.read_number(value, "max_grad_norm")
    if not norm > 0:
        raise ValueError(f"max_grad_norm must be above 0, or None, got {norm}")
    return None if norm == math.inf else norm
