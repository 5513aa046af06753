"""A PyTorch module as the network of the core's DQN, which keeps the targets and losses."""

import copy
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.adam import adam

from fastvfa._arguments import Floats, instance_of
from fastvfa._core import DivergenceError
from fastvfa.neural.torch_modules import ConvNet, Dueling
from fastvfa.neural.torch_rng import RngScope
from fastvfa.saving import State
from fastvfa.saving.protocol import unsaved_function

# The moments of a dead unit would sink into denormals, which are slow on a CPU. In this many
# updates, one that was above these sizes cannot get there.
FLUSH_INTERVAL = 100
NEGLIGIBLE_MOMENTS = 1e-20, 1e-30


# The head that keeps its average in each module.
_owners: "WeakKeyDictionary[torch.nn.Module, ref[TorchHead]]" = WeakKeyDictionary()


class _Copy:
    """A module, with its tensors listed once."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module.eval()
        self.has_buffers = bool([*module.buffers()])
        self.trained_names = [name for name, p in module.named_parameters() if p.requires_grad]
        self.trained: list[torch.Tensor] = [*map(module.get_parameter, self.trained_names)]

    def tensors(self) -> dict[str, torch.Tensor]:
        return {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}

    def version(self) -> int:
        """Rises when anything writes to the parameters."""
        return sum(parameter._version for parameter in self.trained)

    @torch.no_grad()
    def assign(self, tensors: dict[str, torch.Tensor]) -> None:
        for name, own in self.tensors().items():
            own.copy_(tensors[name])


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
        return ConvNet(shape, given["n_actions"], dueling=given["dueling"], seed=seed)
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
        seed: int,
    ) -> None:
        self._shape, self._max_grad_norm, self._seed = shape, max_grad_norm, seed
        self._device = _read_device(device)
        # A module serves its latest agent, and an earlier one carries on with a copy.
        if owner := _owners.pop(module, lambda: None)():
            owner._follow_edits()
            owner._keep_average_in(copy.deepcopy(module))
        self._check(module.to(self._device).eval(), n_actions)
        self._online, self._target = _Copy(copy.deepcopy(module)), _Copy(copy.deepcopy(module))
        trained = self._online.trained
        if not trained:
            raise ValueError("network has no parameters to train")
        self._keep_average_in(module)
        self._first = {
            n: t.detach().to("cpu", copy=True) for n, t in self._online.tensors().items()
        }
        self._moments = [[torch.zeros_like(p) for p in trained] for _ in range(2)]
        self._steps = [torch.zeros((), device=self._device) for _ in trained]
        self._updates = 0
        self._rng = RngScope(self._device, lambda: self._try(copy.deepcopy(module).train(), 2))
        self.n_weights = sum(parameter.numel() for parameter in trained)

    def _check(self, module: torch.nn.Module, n_actions: int) -> None:
        for rows in (2, 1):
            if (shape := self._try(module, rows)) != (rows, n_actions):
                raise ValueError(
                    f"network gave shape {shape} for a batch of {rows}; expected "
                    f"{(rows, n_actions)}"
                )

    @torch.no_grad()
    def _try(self, module: torch.nn.Module, rows: int) -> tuple[int, ...]:
        try:
            return tuple(self._forward(module, np.zeros((rows, *self._shape), np.uint8)).shape)
        except (RuntimeError, AttributeError, IndexError) as error:
            raise ValueError(
                f"network cannot take a float32 batch of shape {(rows, *self._shape)}: {error}"
            ) from error

    def _keep_average_in(self, module: torch.nn.Module) -> None:
        self._average = _Copy(module)
        self._version = self._average.version()
        _owners[module] = ref(self)

    def _follow_edits(self) -> None:
        """Parameters that the caller wrote into the module count as assigned weights."""
        if self._average.version() != self._version:
            self._start_from(self._average.tensors())

    def _forward(self, module: torch.nn.Module, rows: NDArray[Any]) -> torch.Tensor:
        inputs = torch.from_numpy(rows.reshape(len(rows), *self._shape))
        values: torch.Tensor = module(inputs.to(self._device).float())
        return values

    def values(self, which: int, rows: NDArray[Any]) -> NDArray[Any]:
        self._follow_edits()
        module = (self._online, self._target, self._average)[which].module
        with torch.no_grad():
            return self._forward(module.eval() if module.training else module, rows).numpy(
                force=True
            )

    def values_to_train(self, rows: NDArray[Any]) -> NDArray[Any]:
        module = self._online.module
        try:
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                self._rng.seeded(self._seed + self._updates),
            ):
                self._outputs = self._forward(module.train(), rows)
        finally:
            module.eval()
        return self._outputs.numpy(force=True)

    def descend(
        self, value_gradients: NDArray[np.float32], learning_rate: float, share: float
    ) -> None:
        trained, outputs = self._online.trained, self._outputs
        found = torch.autograd.grad(
            outputs, trained, torch.from_numpy(value_gradients).to(outputs), materialize_grads=True
        )
        with torch.no_grad():
            # The fused step reads memory in order, so each gradient must lie as its parameter does.
            gradients = [
                g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)
                for g, p in zip(found, trained, strict=True)
            ]
            self._step(gradients, learning_rate)
            try:
                torch._foreach_lerp_(self._average.trained, trained, share)
            finally:
                self._version = self._average.version()
            if self._online.has_buffers:
                torch._foreach_copy_([*self.module.buffers()], [*self._online.module.buffers()])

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
        self._start_from(self._first)

    def get_weights(self) -> Floats:
        flat = torch.cat([parameter.reshape(-1) for parameter in self._average.trained])
        return flat.numpy(force=True).astype(np.float64)

    def set_weights(self, weights: Floats) -> None:
        trained = self._online.trained
        parts = torch.split(torch.from_numpy(weights), [parameter.numel() for parameter in trained])
        with torch.no_grad():
            for parameter, part in zip(trained, parts, strict=True):
                parameter.copy_(part.reshape(parameter.shape))
        self._start_from(self._online.tensors())

    def _start_from(self, tensors: dict[str, torch.Tensor]) -> None:
        for each in (self._online, self._target, self._average):
            each.assign(tensors)
        self._version = self._average.version()
        torch._foreach_zero_([*self._moments[0], *self._moments[1], *self._steps])
        self._updates = 0

    @property
    def module(self) -> torch.nn.Module:
        return self._average.module

    @property
    def recipe(self) -> dict[str, Any] | None:
        """What rebuilds the module, if it is ours."""
        return self.module.settings if type(self.module) is ConvNet else None

    def _groups(self) -> dict[str, dict[str, torch.Tensor]]:
        adam_parts = zip(("first", "second", "steps"), (*self._moments, self._steps), strict=True)
        return {
            "online": self._online.tensors(),
            "target": self._target.tensors(),
            "first": self._first,
            **{
                f"adam.{part}": dict(zip(self._online.trained_names, tensors, strict=True))
                for part, tensors in adam_parts
            },
            "average": self._average.tensors(),  # last, so that a bad file leaves it as it was
        }

    def state(self) -> State:
        self._follow_edits()
        return {
            group: {name: _as_array(tensor) for name, tensor in tensors.items()}
            for group, tensors in self._groups().items()
        } | {"updates": self._updates, "seed": self._seed}

    @torch.no_grad()
    def restore(self, state: State) -> None:
        self._updates, self._seed = int(state["updates"]), int(state["seed"])
        for group, tensors in self._groups().items():
            own, saved = (
                {n: tuple(x.shape) for n, x in side.items()} for side in (tensors, state[group])
            )
            if own != saved:
                raise ValueError(
                    f"network has the names and shapes {own}, but the saved one {saved}"
                )
            if any(np.isnan(array).any() for array in state[group].values()):
                raise ValueError("the saved network holds NaN")
            for name, tensor in tensors.items():
                tensor.copy_(torch.tensor(state[group][name]))
        self._version = self._average.version()


def _as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()


def _read_device(name: str) -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {name!r} cannot be used ({error}); pass device='cpu'") from error
