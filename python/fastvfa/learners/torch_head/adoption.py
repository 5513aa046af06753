"""Taking over a caller's module, and keeping its copies in step with what the caller does to it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch

from fastvfa.learners.torch_head.adam import Adam
from fastvfa.learners.torch_head.checks import check_copy, fitting_batch, named_tensors
from fastvfa.learners.torch_head.copying import copy_module
from fastvfa.learners.torch_head.edits import EditWatch
from fastvfa.learners.torch_head.rng import RngScope

# Every head, so that one which takes a module can find those that use it. A sweep may make heads on
# several threads.
_heads: WeakSet[AdoptedModule] = WeakSet()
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


class AdoptedModule:
    """A caller's module with its online and target copies, on which `TorchHead` learns.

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
    device : torch.device or None
        Where to move the module. None leaves it where it is.
    max_grad_norm : float
        The norm that a larger gradient is scaled down to.

    Attributes
    ----------
    n_weights : int
        The number of trained weights.
    device : torch.device
        Where the copies are.

    Examples
    --------
    >>> AdoptedModule(torch.nn.Linear(4, 2), (4,), 2, None, 10.0).n_weights
    10
    """

    def __init__(
        self,
        module: torch.nn.Module,
        shape: tuple[int, ...],
        n_actions: int,
        device: torch.device | None,
        max_grad_norm: float,
    ) -> None:
        self._shape, self._n_actions, self._max_grad_norm = shape, n_actions, max_grad_norm
        self.n_weights = 0
        self._first: dict[str, torch.Tensor] = {}
        self._adopt(module, device)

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
        if shapes_of(self._first) != shapes_of(tensors := online.tensors()):
            self._first = {name: t.detach().to("cpu", copy=True) for name, t in tensors.items()}
        self._keep_average_in(module)

    def _heirs_to(self, module: torch.nn.Module) -> dict[AdoptedModule, torch.nn.Module]:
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


def shapes_of(tensors: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    """List the shapes of some tensors.

    Parameters
    ----------
    tensors : dict
        Tensors or arrays, by name.

    Returns
    -------
    dict of str to tuple of int
        The shape of each.
    """
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}
