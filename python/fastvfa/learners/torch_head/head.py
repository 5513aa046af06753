"""A PyTorch module as the network of the core's DQN or PQN, which keep the targets and losses."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray

from fastvfa._arguments import Floats, instance_of
from fastvfa.learners.torch_head.adam import Adam
from fastvfa.learners.torch_head.checks import (
    check_copy,
    check_registered,
    fitting_batch,
    named_tensors,
)
from fastvfa.learners.torch_head.copying import copy_module
from fastvfa.learners.torch_head.edits import EditWatch
from fastvfa.learners.torch_head.modules import ConvNet, Dueling
from fastvfa.learners.torch_head.pickling import PortableModule
from fastvfa.learners.torch_head.rng import RngScope
from fastvfa.saving import State
from fastvfa.saving.protocol import unsaved_function

# The core's numbers for the three copies of the network.
ONLINE, TARGET, AVERAGE = range(3)

# A trial batch cannot take every branch of a module, so real ones are checked this often.
CHECK_INTERVAL = 16

# Every head, so that one which takes a module can find those that use it. A sweep may make heads on
# several threads.
_heads: WeakSet[TorchHead] = WeakSet()
_heads_lock = threading.RLock()


class _Copy:
    """A module, with its trained parameters listed once."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module.eval()
        self.has_buffers = bool([*module.buffers()])
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.trained_names = [*trained]
        self.trained: list[torch.Tensor] = [*trained.values()]

        # `Module.train` takes a twentieth of a small network's update. Where no part has a `train`
        # or a `training` of its own making, setting the flags does the same.
        plain = all(
            "training" in vars(part)
            and getattr(part.train, "__func__", None) is torch.nn.Module.train
            for part in module.modules()
        )
        self._flags = [vars(part) for part in module.modules()] if plain else []

    def set_training(self, training: bool) -> None:
        for attributes in self._flags:
            attributes["training"] = training
        if not self._flags:
            self.module.train() if training else self.module.eval()

    def tensors(self) -> dict[str, torch.Tensor]:
        return named_tensors(self.module)

    @torch.no_grad()
    def assign(self, tensors: dict[str, torch.Tensor]) -> None:
        for name, own in self.tensors().items():
            if name in tensors and tensors[name] is not own:
                own.copy_(tensors[name])


def read_module(
    network: object, shape: tuple[int, ...], given: dict[str, Any], seed: int
) -> torch.nn.Module:
    """Find or build the module that an agent's `network` stands for.

    Parameters
    ----------
    network : object
        A module, "conv", or what a file or a copy holds in place of a module.
    shape : tuple of int
        The shape of one observation.
    given : dict
        The agent's settings, of which `n_actions`, `layer_norm` and any `dueling` are read.
    seed : int
        The seed of a new network's parameters.

    Returns
    -------
    torch.nn.Module
        The caller's own module, or a new `ConvNet`.
    """
    if network is unsaved_function:
        raise ValueError(
            "a file holds a module's tensors but not its code; build the module, and pass it as "
            "fastvfa.load(path, network=module)"
        )
    if network == "conv":
        layers = {"dueling": given.get("dueling", False), "layer_norm": given["layer_norm"]}
        return ConvNet(shape, given["n_actions"], **layers, seed=seed)
    if isinstance(network, dict):  # This is the recipe of a ConvNet, from a file.
        return ConvNet(shape, given["n_actions"], **network)
    if isinstance(network, PortableModule):  # `copy.copy` hands it over as it is.
        return network.module
    module = instance_of(network, torch.nn.Module, "network", "a torch.nn.Module, 'conv' or None")
    if given.get("dueling") and not any(isinstance(part, Dueling) for part in module.modules()):
        raise ValueError(
            "dueling is set, but your module gives the values itself; end it with "
            "fastvfa.torch.Dueling(), or leave dueling out"
        )
    return module


class TorchHead:
    """The online, target and average copies of a module, as the core calls them.

    The caller's module holds the average, so it gives the agent's values at any time. Whatever the
    caller does to its parameters counts as assigning weights.

    Parameters
    ----------
    module : torch.nn.Module
        Maps a batch of observations to a row of values for each.
    shape : tuple of int
        The shape of one observation.
    n_actions : int
        The number of values in a row.
    device : str or None
        Where to move the module. None leaves it where it is, and "auto" takes a GPU if there is
        one.
    max_grad_norm : float
        The norm that a larger gradient is scaled down to.
    seed : int
        The seed of what the module draws while it is trained.

    Attributes
    ----------
    n_weights : int
        The number of trained weights.
    device : torch.device
        Where the copies are.

    Examples
    --------
    >>> head = TorchHead(torch.nn.Linear(1, 1), (1,), 1, None, 10.0, 0)
    >>> head.set_weights(np.array([2.0, 1.0]))
    >>> head.values(TARGET, np.array([[3.0]], np.float32)).item()
    7.0
    """

    def __init__(
        self,
        module: torch.nn.Module,
        shape: tuple[int, ...],
        n_actions: int,
        device: str | None,
        max_grad_norm: float,
        seed: int,
    ) -> None:
        self._shape, self._n_actions = shape, n_actions
        self._max_grad_norm, self._seed = max_grad_norm, seed
        self.n_weights = 0
        self._first: dict[str, torch.Tensor] = {}
        self._adopt(module, None if device is None else _read_device(device))

    @torch.inference_mode(False)
    def _adopt(self, module: torch.nn.Module, device: torch.device | None = None) -> None:
        """Start learning from `module`. If it is refused, the head is as it was."""
        # A module serves its latest agent, and an earlier one carries on with a copy.
        heirs = self._heirs_to(module)
        with _on_trial(module, device) as device:
            batch = fitting_batch(module, self._shape, self._n_actions, device)
            self._check_size(module)
            rng = RngScope(device, lambda: check_copy(copy_module(module), module, batch))
            online, target = _Copy(copy_module(module)), _Copy(copy_module(module))
        for owner, heir in heirs.items():
            owner._keep_average_in(heir)
        self.device, self._dtype, self._rng = device, batch.dtype, rng
        self._online, self._target = online, target
        self._adam = Adam(online.trained, self._max_grad_norm)
        self.n_weights = sum(parameter.numel() for parameter in online.trained)
        if _shapes(self._first) != _shapes(tensors := online.tensors()):
            self._first = {name: t.detach().to("cpu", copy=True) for name, t in tensors.items()}
        self._keep_average_in(module)

    def _heirs_to(self, module: torch.nn.Module) -> dict[TorchHead, torch.nn.Module]:
        """Find the other heads that train a part of `module`, and a module of its own for each."""
        parts = {id(module), *(id(p) for p in module.parameters() if p.requires_grad)}
        with _heads_lock:
            # Another head may first adopt an edit of its own, and must not ask this one in turn.
            listed = self in _heads
            _heads.discard(self)
            try:
                return {
                    head: head._heir()
                    for head in [*_heads]
                    if parts & {id(head.module), *map(id, head.module.parameters())}
                }
            finally:
                if listed:
                    _heads.add(self)

    def _heir(self) -> torch.nn.Module:
        try:
            return self.export()
        except ValueError:
            # The caller has rebuilt the module for the other agent, and it no longer fits this one.
            # The parameters that were taken out of it still hold the average.
            heir = _Copy(copy_module(self._online.module))
            heir.assign(dict(zip(self._average.trained_names, self._average.trained, strict=True)))
            return heir.module

    def _check_size(self, module: torch.nn.Module) -> None:
        size = sum(p.numel() for p in module.parameters() if p.requires_grad)
        if self.n_weights and size != self.n_weights:
            raise ValueError(
                f"network was changed to have {size} weights to train, but the agent has "
                f"{self.n_weights}; undo the change, or give the module to a new agent"
            )
        if not size:
            raise ValueError("network has no parameters to train")

    def _keep_average_in(self, module: torch.nn.Module) -> None:
        self._average, self._watch = _Copy(module), EditWatch(module)
        with _heads_lock:
            _heads.add(self)

    def _follow_edits(self, thorough: bool = True) -> None:
        """Take on what the caller has done to the module. Being thorough reads every weight."""
        if self._watch.replaced():
            self._adopt_again()
        elif self._watch.parameters_written(thorough):
            self._start_from(self._average.tensors())
        elif thorough and self._watch.buffers_changed():
            # A module may change its own buffers whenever it is run, so Adam is not restarted.
            buffers = dict(self.module.named_buffers())
            self._online.assign(buffers)
            self._target.assign(buffers)
            self._watch.record()

    @torch.inference_mode(False)
    def _adopt_again(self) -> None:
        self._adopt(self.module)
        # The new memory may belong to the caller's checkpoint or to another module, which learning
        # must not write into.
        for tensor in (*self._average.trained, *self.module.buffers()):
            tensor.data = tensor.detach().clone()
        self._watch = EditWatch(self.module)

    def _forward(self, module: torch.nn.Module, rows: NDArray[Any]) -> torch.Tensor:
        inputs = torch.from_numpy(rows.reshape(len(rows), *self._shape))
        values: torch.Tensor = module(inputs.to(self.device).to(self._dtype))
        return values

    def values(self, which: int, rows: NDArray[Any]) -> NDArray[Any]:
        """Evaluate one of the copies.

        Parameters
        ----------
        which : int
            `ONLINE`, `TARGET` or `AVERAGE`.
        rows : ndarray of shape (n, size)
            Flattened observations.

        Returns
        -------
        ndarray of shape (n, n_actions)
            The action values.
        """
        # Each update starts by asking the target, so no edit is averaged away before it is seen.
        self._follow_edits(thorough=which == TARGET)
        module = (self._online, self._target, self._average)[which].module
        with torch.no_grad():
            return self._forward(module.eval() if module.training else module, rows).numpy(
                force=True
            )

    def values_to_train(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Evaluate the online copy in training mode, for the `descend` that comes next.

        Parameters
        ----------
        rows : ndarray of shape (n, size)
            Flattened observations.

        Returns
        -------
        ndarray of shape (n, n_actions)
            The action values.
        """
        online, updates = self._online, self._adam.updates
        try:
            online.set_training(True)
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                self._rng.seeded(self._seed + updates),
            ):
                self._outputs = self._forward(online.module, rows)
        finally:
            online.set_training(False)
        if updates % CHECK_INTERVAL == 0:
            check_registered(self._outputs, self._online.trained)
        return self._outputs.numpy(force=True)

    def descend(self, gradients: NDArray[np.float32], learning_rate: float, share: float) -> None:
        """Take one step of Adam, and move the average towards the result.

        Parameters
        ----------
        gradients : ndarray of shape (n, n_actions)
            The gradient of the loss with respect to what `values_to_train` last gave.
        learning_rate : float
            Adam's step size.
        share : float
            The part of the way that the average moves.
        """
        trained, outputs = self._online.trained, self._outputs
        found = torch.autograd.grad(
            outputs, trained, torch.from_numpy(gradients).to(outputs), materialize_grads=True
        )
        # After weights are assigned, the core's average spans a tenth of the updates since then.
        # The core does not hear of edits to the module, so the same rule is applied here.
        share = max(share, 1 / (1 + self._adam.updates / 10))
        with torch.no_grad():
            self._adam.step(found, learning_rate)
            try:
                torch._foreach_lerp_(self._average.trained, trained, share)
                if self._online.has_buffers:
                    torch._foreach_copy_([*self.module.buffers()], [*self._online.module.buffers()])
            finally:
                self._watch.record()

    def start_training(self) -> None:
        """Take on any edits to the module, so that the updates to come do not average them away."""
        self._follow_edits()

    def update_target(self) -> None:
        """Make the target a copy of the online network."""
        self._target.assign(self._online.tensors())

    def reset(self) -> None:
        """Go back to the first parameters."""
        self._follow_edits()
        self._start_from(self._first)

    def get_weights(self) -> Floats:
        """Read the average.

        Returns
        -------
        ndarray of shape (n_weights,)
            The trained parameters, flattened in the module's order.
        """
        self._follow_edits(thorough=False)
        flat = torch.cat([parameter.reshape(-1) for parameter in self._average.trained])
        return _as_array(flat).astype(np.float64)

    def set_weights(self, weights: Floats) -> None:
        """Set every copy, and restart Adam.

        Parameters
        ----------
        weights : ndarray of shape (n_weights,)
            As `get_weights` gives them.
        """
        self._follow_edits()
        trained = self._online.trained
        parts = torch.split(torch.from_numpy(weights), [parameter.numel() for parameter in trained])
        with torch.no_grad():
            for parameter, part in zip(trained, parts, strict=True):
                parameter.copy_(part.reshape(parameter.shape))
        self._start_from(self._online.tensors())

    def _start_from(self, tensors: dict[str, torch.Tensor]) -> None:
        for each in (self._online, self._target, self._average):
            each.assign(tensors)
        self._watch.record()
        self._adam.restart()

    def export(self) -> torch.nn.Module:
        """Copy the average.

        Returns
        -------
        torch.nn.Module
            A module in evaluation mode that shares no layer with the head.
        """
        self._follow_edits()
        return copy_module(self.module).eval()

    @property
    def module(self) -> torch.nn.Module:
        """The module that holds the average."""
        return self._average.module

    @property
    def recipe(self) -> dict[str, Any] | None:
        """The settings that rebuild the module if it is a `ConvNet`, and otherwise None."""
        return self.module.settings if type(self.module) is ConvNet else None

    def _groups(self) -> dict[str, dict[str, torch.Tensor]]:
        return {
            "online": self._online.tensors(),
            "target": self._target.tensors(),
            "first": self._first,
            **{
                f"adam.{part}": dict(zip(self._online.trained_names, tensors, strict=True))
                for part, tensors in self._adam.state.items()
            },
            # The caller's module comes last, so that a bad file leaves it as it was.
            "average": self._average.tensors(),
        }

    def state(self) -> State:
        """Copy out all that learning depends on.

        Returns
        -------
        dict
            The tensors of each copy and of Adam as arrays by name, the updates and the seed.
        """
        self._follow_edits()
        return {
            group: {name: _as_array(tensor) for name, tensor in tensors.items()}
            for group, tensors in self._groups().items()
        } | {"updates": self._adam.updates, "seed": self._seed}

    @torch.no_grad()
    def restore(self, state: State) -> None:
        """Take back a state, on a newly built head.

        Parameters
        ----------
        state : dict
            What `state` gave, for a module with the same names and shapes.
        """
        self._adam.updates, self._seed = int(state["updates"]), int(state["seed"])
        for group, tensors in self._groups().items():
            if (own := _shapes(tensors)) != (saved := _shapes(state[group])):
                raise ValueError(
                    f"network has the names and shapes {own}, but the saved one {saved}"
                )
            if any(np.isnan(array).any() for array in state[group].values()):
                raise ValueError("the saved network holds NaN")
            for name, tensor in tensors.items():
                tensor.copy_(torch.tensor(state[group][name]))
        self._watch.record()


@contextmanager
def _on_trial(module: torch.nn.Module, device: torch.device | None) -> Iterator[torch.device]:
    """Put a module in evaluation mode, and on `device` if one is given. An error undoes both."""
    places = {tensor.device for tensor in named_tensors(module).values()} or {torch.device("cpu")}
    if any(place.type == "meta" for place in places):
        raise ValueError("network is on the meta device, so has no values; see Module.to_empty")
    if device is None and len(places) > 1:
        raise ValueError(
            f"network is spread over the devices {sorted(map(str, places))}; pass device= to move "
            "it to one"
        )
    modes = [(part, part.training) for part in module.modules()]
    moves = device is not None and places != {device}
    try:
        (module.to(device) if moves else module).eval()
        yield device or next(iter(places))
    except BaseException:
        for part, training in modes:
            part.training = training
        if moves and len(places) == 1:
            module.to(places.pop())
        raise


def _shapes(tensors: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def _as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()


def _read_device(name: str) -> torch.device:
    if name == "auto":
        name = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {name!r} cannot be used ({error}); pass device='cpu'") from error
