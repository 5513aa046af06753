"""A PyTorch module as the network of the core's DQN, which keeps the targets and losses."""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.adam import adam

from fastvfa._arguments import Floats, instance_of
from fastvfa._core import DivergenceError
from fastvfa.neural.torch_modules import ConvNet, Dueling
from fastvfa.saving import State
from fastvfa.saving.protocol import unsaved_function

# The moments of a dead unit would sink into denormals, which are slow on a CPU. In this many
# updates, one that was above these sizes cannot get there.
FLUSH_INTERVAL = 100
NEGLIGIBLE_MOMENTS = 1e-20, 1e-30


class _Copy:
    """A module, with its tensors listed once."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module.eval()
        self.trained: list[torch.Tensor] = [
            parameter for parameter in module.parameters() if parameter.requires_grad
        ]

    def tensors(self) -> list[torch.Tensor]:
        return [*self.module.parameters(), *self.module.buffers()]

    @torch.no_grad()
    def assign(self, tensors: list[torch.Tensor]) -> None:
        for own, tensor in zip(self.tensors(), tensors, strict=True):
            own.copy_(tensor)


def read_module(
    network: object, shape: tuple[int, ...], given: dict[str, Any], seed: int
) -> torch.nn.Module:
    """The module that DQN's `network` stands for."""
    if network is unsaved_function:
        raise ValueError(
            "a file holds a module's tensors but not its code; build the module, and pass it as "
            "fastvfa.load(path, network=module)"
        )
    if network == "conv":
        scale = 255 if given["obs_dtype"] == "uint8" else 1
        return ConvNet(shape, given["n_actions"], scale=scale, dueling=given["dueling"], seed=seed)
    if isinstance(network, dict):  # a ConvNet, from a file
        return ConvNet(shape, given["n_actions"], **network)
    module = instance_of(network, torch.nn.Module, "network", "a torch.nn.Module, 'conv' or None")
    if given["dueling"] and not any(isinstance(part, Dueling) for part in module.modules()):
        raise ValueError(
            "dueling is set, but your module gives the values itself; end it with "
            "fastvfa.torch.Dueling(), or leave dueling out"
        )
    return module


class TorchHead:
    """The caller's module holds the average, so it gives the agent's values at any time."""

    def __init__(
        self,
        module: torch.nn.Module,
        shape: tuple[int, ...],
        n_actions: int,
        device: str,
        max_grad_norm: float,
    ) -> None:
        self._shape, self._max_grad_norm = shape, max_grad_norm
        self._device = _read_device(device)
        self._online = _Copy(copy.deepcopy(module).to(self._device))
        self._check(n_actions)
        self._target = _Copy(copy.deepcopy(self._online.module))
        self._average = _Copy(module.to(self._device))
        self._first = [tensor.detach().to("cpu", copy=True) for tensor in self._online.tensors()]
        self._moments = [[torch.zeros_like(p) for p in self._online.trained] for _ in range(2)]
        self._steps = [torch.zeros((), device=self._device) for _ in self._online.trained]
        self._updates = 0
        self._has_buffers = any(True for _ in module.buffers())
        self.n_weights = sum(parameter.numel() for parameter in self._online.trained)

    def _check(self, n_actions: int) -> None:
        try:
            shape = tuple(self._forward(self._online, np.zeros((2, *self._shape), np.uint8)).shape)
        except (RuntimeError, AttributeError, IndexError) as error:
            raise ValueError(
                f"network cannot take a float32 batch of shape {(2, *self._shape)}: {error}"
            ) from error
        if shape != (2, n_actions):
            raise ValueError(f"network gave shape {shape} for 2 inputs; expected {(2, n_actions)}")
        if not self._online.trained:
            raise ValueError("network has no parameters to train")

    def _forward(self, network: _Copy, rows: NDArray[Any]) -> torch.Tensor:
        inputs = torch.from_numpy(rows.reshape(len(rows), *self._shape))
        values: torch.Tensor = network.module(inputs.to(self._device).float())
        return values

    def values(self, which: int, rows: NDArray[Any]) -> NDArray[Any]:
        with torch.no_grad():
            network = (self._online, self._target, self._average)[which]
            return self._forward(network, rows).numpy(force=True)

    def values_to_train(self, rows: NDArray[Any]) -> NDArray[Any]:
        self._online.module.train()
        try:
            with torch.enable_grad():
                self._outputs = self._forward(self._online, rows)
        finally:
            self._online.module.eval()
        return self._outputs.numpy(force=True)

    def descend(self, slopes: NDArray[np.float32], learning_rate: float, share: float) -> None:
        trained, outputs = self._online.trained, self._outputs
        found = torch.autograd.grad(
            outputs, trained, torch.from_numpy(slopes).to(outputs), materialize_grads=True
        )
        with torch.no_grad():
            # The fused step reads memory in order, so each gradient must lie as its parameter does.
            gradients = [
                g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)
                for g, p in zip(found, trained, strict=True)
            ]
            self._step(gradients, learning_rate)
            torch._foreach_lerp_(self._average.trained, trained, share)
            if self._has_buffers:
                torch._foreach_copy_(
                    [*self._average.module.buffers()], [*self._online.module.buffers()]
                )

    def _step(self, gradients: list[torch.Tensor], learning_rate: float) -> None:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))).item()
        if not np.isfinite(norm):
            raise DivergenceError(
                f"the network's gradient is {norm}; the likely cause is a learning rate, rewards "
                "or observations that are too large, so lower learning_rate or rescale them"
            )
        if norm > self._max_grad_norm:
            gradients = [*torch._foreach_mul(gradients, self._max_grad_norm / (norm + 1e-6))]
        adam(
            self._online.trained, gradients, self._moments[0], self._moments[1], [], self._steps,
            fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=learning_rate, weight_decay=0.0,
            eps=1e-8, maximize=False,
        )  # fmt: skip
        self._updates += 1
        if self._updates % FLUSH_INTERVAL == 0:
            for moments, least in zip(self._moments, NEGLIGIBLE_MOMENTS, strict=True):
                for moment in moments:
                    moment.masked_fill_(moment.abs() < least, 0)

    def update_target(self) -> None:
        self._target.assign(self._online.tensors())

    def reset(self) -> None:
        self._online.assign(self._first)
        self._start_from_online()

    def get_weights(self) -> Floats:
        flat = torch.cat([parameter.reshape(-1) for parameter in self._average.trained])
        return flat.numpy(force=True).astype(np.float64)

    def set_weights(self, weights: Floats) -> None:
        trained = self._online.trained
        parts = torch.split(torch.from_numpy(weights), [parameter.numel() for parameter in trained])
        with torch.no_grad():
            for parameter, part in zip(trained, parts, strict=True):
                parameter.copy_(part.reshape(parameter.shape))
        self._start_from_online()

    def _start_from_online(self) -> None:
        for other in (self._target, self._average):
            other.assign(self._online.tensors())
        torch._foreach_zero_([*self._moments[0], *self._moments[1], *self._steps])
        self._updates = 0

    @property
    def module(self) -> torch.nn.Module:
        return self._average.module

    @property
    def recipe(self) -> dict[str, Any] | None:
        """What rebuilds the module, if it is ours."""
        return self.module.settings if type(self.module) is ConvNet else None

    def _groups(self) -> dict[str, list[torch.Tensor]]:
        return {
            "online": self._online.tensors(),
            "target": self._target.tensors(),
            "first": self._first,
            "adam.first": self._moments[0],
            "adam.second": self._moments[1],
            "adam.steps": self._steps,
            "average": self._average.tensors(),  # last, so that a bad file leaves it as it was
        }

    def state(self) -> State:
        return {
            name: [tensor.numpy(force=True).copy() for tensor in tensors]
            for name, tensors in self._groups().items()
        } | {"updates": self._updates}

    def restore(self, state: State) -> None:
        self._updates = int(state["updates"])
        for name, tensors in self._groups().items():
            own, saved = ([tuple(each.shape) for each in side] for side in (tensors, state[name]))
            if own != saved:
                raise ValueError(
                    f"network has tensors of shapes {own}, but the saved ones are {saved}"
                )
            if any(np.isnan(array).any() for array in state[name]):
                raise ValueError("the saved network holds NaN")
            with torch.no_grad():
                for tensor, array in zip(tensors, state[name], strict=True):
                    tensor.copy_(torch.tensor(array))


def _read_device(name: str) -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {name!r} cannot be used ({error}); pass device='cpu'") from error
