"""Noticing what a caller does to a module that an agent keeps its average in."""

from collections.abc import Callable
from typing import Any

import torch


class EditWatch:
    """Tells whether a module has been changed since `record` was last called.

    Parameters
    ----------
    module : torch.nn.Module
        The module to watch. Its tensors must be on one device.

    Examples
    --------
    >>> watch = EditWatch(layer := torch.nn.Linear(4, 2))
    >>> _ = layer.bias.data.add_(1)
    >>> watch.replaced(), watch.parameters_written(thorough=True)
    (False, True)
    """

    def __init__(self, module: torch.nn.Module) -> None:
        # The module's own tables are read directly, since `parameters()` is too slow for each step.
        parts = [*module.modules()]
        self._tables: list[Any] = [t for part in parts for t in (part._parameters, part._modules)]
        self._members = [member for table in self._tables for member in table.values()]
        self._ids = [*map(id, self._members)]
        parameters: list[torch.Tensor] = [*module.parameters()]
        self._trained = [parameter for parameter in parameters if parameter.requires_grad]
        self._parameters = _Contents(parameters)
        self._buffer_tables = [part._buffers for part in parts]
        self._buffers = _Contents(self._list_buffers())
        self._versions = self._list_versions()

    def record(self) -> None:
        """Take the values that the module holds now as unedited."""
        self._versions = self._list_versions()
        self._parameters.record()
        if self._buffers.holds(buffers := self._list_buffers()):
            self._buffers.record()
        else:
            self._buffers = _Contents(buffers)

    def replaced(self) -> bool:
        """Tell whether a layer, a parameter or a parameter's memory is not the one it was.

        Returns
        -------
        bool
            True if so. The module then needs a new watch.
        """
        ids = [id(member) for table in self._tables for member in table.values()]
        return ids != self._ids or self._parameters.moved()

    def parameters_written(self, thorough: bool) -> bool:
        """Tell whether a parameter has been written in place.

        Parameters
        ----------
        thorough : bool
            Whether to compare the contents too. PyTorch counts the writes to a tensor, but not
            those that go through `.data` or NumPy.

        Returns
        -------
        bool
            True if one has.
        """
        return self._list_versions() != self._versions or (thorough and self._parameters.differ())

    def buffers_changed(self) -> bool:
        """Tell whether a buffer has been written or replaced.

        Returns
        -------
        bool
            True if one has.
        """
        return not self._buffers.holds(self._list_buffers()) or self._buffers.differ()

    def _list_versions(self) -> list[int]:
        return [parameter._version for parameter in self._trained]

    def _list_buffers(self) -> list[torch.Tensor]:
        return [x for table in self._buffer_tables for x in table.values() if x is not None]


class _Contents:
    """A record of the bytes of some tensors."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors, self._ids = tensors, [*map(id, tensors)]
        self._dense = [t for t in tensors if t.layout == torch.strided and t.numel()]
        self._addresses = [tensor.data_ptr() for tensor in self._dense]
        self._views: list[Any] = [*map(_bytes_of, self._dense)]
        self._kept: list[Any]
        self._equal: Callable[[Any, Any], bool]
        if all(view.is_cpu for view in self._views):
            # Python compares bytes many times faster than PyTorch does on a CPU.
            self._views = [view.numpy().data for view in self._views]
            self._kept, self._equal = [*map(bytearray, self._views)], bytearray.__eq__
            self._targets: list[Any] = [memoryview(kept) for kept in self._kept]
        else:
            with torch.inference_mode(False):
                self._kept, self._equal = [view.clone() for view in self._views], torch.equal
            self._targets = self._kept

    def holds(self, tensors: list[torch.Tensor]) -> bool:
        return [*map(id, tensors)] == self._ids and not self.moved()

    def moved(self) -> bool:
        return [tensor.data_ptr() for tensor in self._dense] != self._addresses

    def record(self) -> None:
        for target, view in zip(self._targets, self._views, strict=True):
            target[:] = view

    def differ(self) -> bool:
        return not all(map(self._equal, self._kept, self._views, strict=True))


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """A view of the memory that a tensor spans, in whatever order its axes lie."""
    span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.detach().as_strided((span,), (1,)).view(torch.uint8)
