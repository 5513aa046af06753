"""Running a caller's module on trial batches, to refuse one that could not be trained."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def named_tensors(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """List a module's parameters and buffers.

    Parameters
    ----------
    module : torch.nn.Module
        Any module.

    Returns
    -------
    dict of str to torch.Tensor
        The tensors themselves, by name. One that has several names is listed once.
    """
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


@torch.no_grad()
def fitting_batch(
    module: torch.nn.Module, shape: tuple[int, ...], n_actions: int, device: torch.device
) -> torch.Tensor:
    """Check that a module maps observations to action values.

    Parameters
    ----------
    module : torch.nn.Module
        The module, in evaluation mode. This also gives its lazy layers their parameters.
    shape : tuple of int
        The shape of one observation.
    n_actions : int
        The number of values that each observation must get.
    device : torch.device
        Where the module is.

    Returns
    -------
    torch.Tensor
        A batch that the module takes. It is float32, unless only float64 will do.

    Raises
    ------
    ValueError
        If the module fails, or gives another shape.
    """
    batch = torch.zeros((2, *shape), dtype=torch.float32, device=device)
    try:
        _run(module, batch)
    except ValueError:
        if not any(parameter.dtype == torch.float64 for parameter in module.parameters()):
            raise
        batch = batch.double()
    for rows in (2, 1):
        if (given := tuple(_run(module, batch[:rows]).shape)) != (rows, n_actions):
            raise ValueError(
                f"network gave shape {given} for a batch of {rows}; expected {(rows, n_actions)}"
            )
    return batch


def check_copy(twin: torch.nn.Module, module: torch.nn.Module, batch: torch.Tensor) -> None:
    """Check that a copy depends on its own registered tensors, and not on the original's.

    Parameters
    ----------
    twin : torch.nn.Module
        A spare copy. It is run in training mode too, which may change its buffers.
    module : torch.nn.Module
        The module that it was copied from.
    batch : torch.Tensor
        A batch that the module takes.

    Raises
    ------
    ValueError
        If a parameter that affects the output would not be trained, or would be shared.
    """
    if split := named_tensors(twin).keys() ^ named_tensors(module).keys():
        raise ValueError(
            f"network cannot be copied: {sorted(split)} are shared between its layers in a way "
            "that a copy does not keep"
        )
    for training in (False, True):
        twin.train(training)
        with _KeepAwayFrom(module):
            first, second = (_run(twin, batch) for _ in range(2))
        # A tensor that `forward` makes anew each time, such as a first hidden state, is no weight.
        lasting = {id(leaf): leaf for leaf in _leaves(first)}
        check_registered(second, twin.parameters(), lasting.keys())


def check_registered(
    outputs: torch.Tensor, registered: Iterable[torch.Tensor], lasting: Iterable[int] = ()
) -> None:
    """Check that every parameter behind some outputs is one that will be trained.

    Parameters
    ----------
    outputs : torch.Tensor
        The result of a forward pass that recorded gradients.
    registered : iterable of torch.Tensor
        The parameters that will be trained.
    lasting : iterable of int, default ()
        The ids of plain tensors that count as parameters too.

    Raises
    ------
    ValueError
        If there is another.
    """
    known, lasting = set(map(id, registered)), set(lasting)
    for leaf in _leaves(outputs):
        if id(leaf) not in known and (isinstance(leaf, torch.nn.Parameter) or id(leaf) in lasting):
            raise ValueError(
                f"network's output depends on a parameter of shape {tuple(leaf.shape)} that is "
                "not registered in it, so cannot be trained; make its layer an attribute of the "
                "module (torch.nn.ModuleList holds several), or freeze it with "
                "requires_grad_(False)"
            )


class _KeepAwayFrom(TorchFunctionMode):
    """Refuses any operation on a module's tensors, before it can change them."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self._names = {_address(tensor): name for name, tensor in named_tensors(module).items()}
        self._names.pop(0, None)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        for argument in (*args, *(kwargs or {}).values()):
            for item in argument if isinstance(argument, list | tuple) else [argument]:
                if name := self._names.get(_address(item)):
                    raise ValueError(
                        f"network cannot be copied: the copy still uses the original's {name!r}; "
                        "reach that through the module itself, as an attribute of self"
                    )
        return func(*args, **(kwargs or {}))


def _address(thing: object) -> int:
    """Where a tensor's storage starts, which its views share. It is 0 if there is none."""
    try:
        return thing.untyped_storage().data_ptr() if isinstance(thing, torch.Tensor) else 0
    except RuntimeError:  # Sparse tensors and those within vmap have no storage of their own.
        return 0


def _leaves(outputs: torch.Tensor) -> Iterator[torch.Tensor]:
    """The tensors that a backward pass from `outputs` would give a gradient."""
    nodes: list[Any] = [outputs.grad_fn] if outputs.grad_fn else []
    seen = set(nodes)
    for node in nodes:
        if hasattr(node, "variable"):
            yield node.variable
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)


def _run(module: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
    try:
        with _eagerly():
            outputs = module(batch.clone())
    except (RuntimeError, AttributeError, IndexError) as error:
        kind = str(batch.dtype).removeprefix("torch.")
        raise ValueError(
            f"network cannot take a {kind} batch of shape {tuple(batch.shape)}: {error}"
        ) from error
    if not isinstance(outputs, torch.Tensor):
        raise ValueError(f"network gave a {type(outputs).__name__}; expected a tensor of values")
    return outputs


def _eagerly() -> AbstractContextManager[Any]:
    """A trial is not worth compiling. The compiler is slow to import, so it is not asked first."""
    in_use = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if in_use else nullcontext()
