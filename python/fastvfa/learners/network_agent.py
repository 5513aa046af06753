"""The base classes of the agents whose values come from a network."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastvfa import _core
from fastvfa._arguments import at_least, generator_words, import_extra, read_seed
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners import pictures
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.network_input import OnNetwork, input_for
from fastvfa.saving import Setting, State
from fastvfa.schedules import Scheduled

if TYPE_CHECKING:
    import torch

    from fastvfa.learners.torch_head.head import TorchHead


class NetworkAgent(OnNetwork, Agent):
    """An agent on a network, which `for_env` fits to the observations."""

    _is_linear = _can_be_optimistic = False
    # The settings that `for_env` starts from for a small picture, for a large one, and for any
    # picture if the caller describes the network.
    _for_small_pictures: ClassVar[dict[str, Any]]
    _for_large_pictures: ClassVar[dict[str, Any]]
    _for_own_layers: ClassVar[dict[str, Any]] = {}
    learning_rate = Setting[Scheduled]()
    averaging = Setting[int]()

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        if features is not None:
            return features
        obs_shape, found = input_for(session)
        picture = pictures.picture_in(session.observation_space, found.get("frame_stack", 1))
        if "frame_stack" not in vars(cls._public_class):
            found.pop("frame_stack", None)
        if picture:
            found |= cls._picture_settings(picture, settings)
        if "exploration" in settings:
            found.pop("epsilon", None)
        settings |= found | settings
        return obs_shape

    @classmethod
    def _picture_settings(cls, picture: pictures.Picture, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("network") is not None or "convolutions" in given:
            return cls._for_own_layers
        pictures.check_not_huge(picture)
        if picture.side < pictures.LARGE_SIDE:
            return cls._for_small_pictures
        settings = cls._for_large_pictures
        asks_for_native = given.keys() & {"network", "hidden", "initial_value"}
        if asks_for_native:
            settings = {name: settings[name] for name in settings.keys() - {"network", "device"}}
            return {"convolutions": pictures.LARGE_FILTERS, "hidden": (512,)} | settings
        return settings

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        exploration = super()._own_exploration(epsilon)
        exploration.holds_actions = epsilon is None
        return exploration

    def _keep_network_actions(
        self, n_actions: int | None, space: ActionSpace, levels: Levels
    ) -> list[int]:
        """Record a new agent's actions, and return the number of values in each branch."""
        self._keep_actions(n_actions, space, levels)
        at_least(self.n_actions, 1, "n_actions")
        return self._grid.branches if self._grid else [self.n_actions]

    def to_torch(self) -> "torch.nn.Module":
        """Export the network as a new PyTorch module.

        This needs PyTorch, and works for the native network too.

        Returns
        -------
        torch.nn.Module
            A module that maps a float32 batch of the network's inputs to the agent's `q_values`.
            With a feature map or `labels`, those inputs are the encoded observations.
        """
        return self._native_twin(self.n_actions)


class BatchAgent(NetworkAgent):
    """An agent that takes steps of Adam on batches, so that its network can be PyTorch's."""

    _head: "TorchHead | None"
    batch_size = Setting[int]()
    max_grad_norm = Setting[float | None]()

    def _make_network(
        self,
        source: _core.NetworkInput,
        network: object,
        device: object,
        max_grad_norm: object,
        seed: int | None,
    ) -> tuple[_core.QNetwork, list[int]]:
        """Return the network as the core takes it, and a generator for drawing batches."""
        limit = (
            math.inf if max_grad_norm is None else _core.read_number(max_grad_norm, "max_grad_norm")
        )
        if not limit > 0:
            raise ValueError(f"max_grad_norm must be above 0, or None, got {limit}")
        self._keep(max_grad_norm=None if limit == math.inf else limit)
        for_network, for_batches = np.random.SeedSequence(read_seed(seed)).spawn(2)
        first, generator = for_network.generate_state(1).item(), generator_words(for_batches)
        name = None if device is None else str(device)
        if network is not None:
            self._head = self._make_head(network, name, limit, first)
            return _core.python_q_network(self._head, source, self.n_actions), generator
        if name not in (None, "cpu", "auto"):
            raise ValueError(
                f"device is {name!r}, but the native network runs on the CPU; pass "
                "a torch.nn.Module as network"
            )
        self._head = None
        self._keep(network=None, device="cpu")
        options = self._network_options(first)
        return _core.native_q_network(source, self.n_actions, options, limit), generator

    def _make_head(self, network: Any, device: str | None, limit: float, seed: int) -> "TorchHead":
        if self.initial_value is not None:
            raise ValueError(
                "initial_value needs the native network; set the last bias of your module instead"
            )
        if self.convolutions:
            raise ValueError("convolutions and network both give the network; give only one")
        import_extra("torch", "torch")
        from fastvfa.learners.torch_head.head import TorchHead, read_module

        module = read_module(network, self._input_shape, self._settings, seed)
        head = TorchHead(module, self._input_shape, self.n_actions, device, limit, seed)
        self._keep(network=network if isinstance(network, str) else module, device=device)
        return head

    @property
    def network(self) -> "torch.nn.Module | None":
        """The PyTorch module that gives the values, or None for the native network."""
        return self._head.module if self._head else None

    @property
    def device(self) -> str:
        """The device on which the network runs, such as "cpu" or "cuda:0"."""
        return str(self._head.device) if self._head else "cpu"

    @property
    def updates(self) -> int:
        """The number of gradient steps that it has taken."""
        return _core.network_updates(self)

    def _native_twin(self, n_outputs: int) -> "torch.nn.Module":
        return self._head.export() if self._head else super()._native_twin(n_outputs)

    def __reduce__(self) -> Any:
        construct, (kind, settings, version), state = super().__reduce__()
        if self._head and settings["network"] != "conv":
            from fastvfa.learners.torch_head.pickling import PortableModule

            # The copy of the module is already on the module's device, so it need not be moved.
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
