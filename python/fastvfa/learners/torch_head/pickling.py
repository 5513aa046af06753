"""Sending a PyTorch module through `pickle` or `copy.deepcopy` with its functions."""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import torch

from fastvfa.learners.torch_head.copying import copy_module, has_bound_functions, run_eagerly

_UNPICKLABLE = pickle.PickleError, AttributeError, TypeError, RuntimeError


class PortableModule:
    """Stands for a module, and comes out of `pickle` or `copy.deepcopy` as a separate module.

    Parameters
    ----------
    module : torch.nn.Module
        The module, which may hold lambdas, hooks or compiled functions.

    Examples
    --------
    >>> layer = torch.nn.Linear(4, 2)
    >>> layer.get_bias = lambda: layer.bias
    >>> twin = pickle.loads(pickle.dumps(PortableModule(layer)))
    >>> twin.get_bias() is twin.bias
    True
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.nn.Module:
        return copy_module(self.module, memo)

    def __reduce__(self) -> tuple[Callable[..., torch.nn.Module], tuple[Any, ...]]:
        # An ordinary module goes as itself, so other references to it in the pickle still hold.
        if not has_bound_functions(self.module):
            with suppress(*_UNPICKLABLE):
                pickle.dumps(self.module)
                return _same, (self.module,)
        pickler = _Pickler(file := io.BytesIO())
        try:
            pickler.dump(copy_module(self.module))
        except _UNPICKLABLE as error:
            raise ValueError(f"network cannot be pickled: {error}") from error
        return _load, (file.getvalue(), pickler.classes)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles functions by value, and leaves classes to the caller's own pickler.

    Loading a class that cloudpickle took by value would overwrite the methods of the live one.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def persistent_id(self, thing: object) -> int | None:
        if not isinstance(thing, type) or thing.__module__ == "builtins":
            return None
        self.classes.append(thing)
        return len(self.classes) - 1


class _Unpickler(pickle.Unpickler):
    classes: list[type]

    def persistent_load(self, position: int) -> type:
        return self.classes[position]


# Pickles refer to these two functions by name, so they must keep their names and their place.
def _same(module: torch.nn.Module) -> torch.nn.Module:
    return module


def _load(data: bytes, classes: list[type]) -> torch.nn.Module:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.classes = classes
    module: torch.nn.Module = unpickler.load()
    run_eagerly(module)
    return module
