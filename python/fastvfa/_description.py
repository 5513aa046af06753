"""An object as plain data that is the same in every process, to tell whether two are the same."""

import functools
import inspect
import types
from collections import deque
from typing import Any

import numpy as np

from fastvfa.saving import Saveable

# Their classes are known by name, and their code is not read.
LIBRARIES = {"builtins", "abc", "typing", "enum", "numpy", "gymnasium", "torch", "numba", "fastvfa"}
DEEPEST = 30


def describe(thing: Any) -> Any:
    """Its data, and the code of its classes and functions with the values that they use."""
    seen: dict[int, tuple[int, Any]] = {}

    def visit(part: Any, depth: int) -> Any:
        if part is None or isinstance(part, int | float | complex | str | bytes | np.generic):
            return repr(part)
        if isinstance(part, np.ndarray) and part.dtype != object:
            return part
        if isinstance(part, set | frozenset):
            return sorted(map(repr, part))
        if not isinstance(part, tuple):  # equal tuples may or may not be one object
            if id(part) in seen:
                return seen[id(part)][0]
            seen[id(part)] = len(seen), part
        name = getattr(part if isinstance(part, type) else type(part), "__qualname__", "")
        return name, [visit(inner, depth + 1) for inner in _parts(part) if depth < DEEPEST]

    return visit(thing, 0)


def _parts(thing: Any) -> list[Any]:
    match thing:
        case list() | tuple() | deque() | np.ndarray():
            return list(thing)
        case dict():
            return [part for pair in thing.items() for part in pair]
        case Saveable():
            return [type(thing), thing._settings, getattr(thing, "weights", None)]
        case functools.partial():
            return [thing.func, thing.args, thing.keywords]
        case types.CodeType():
            return [thing.co_code, thing.co_consts, thing.co_names]
        case types.ModuleType():
            return [thing.__name__]
        case types.MethodType():
            return [thing.__func__, thing.__self__]
        case types.BuiltinFunctionType() | types.MethodWrapperType():
            return [thing.__qualname__, thing.__self__]  # such as a list's __getitem__
        case type() | types.FunctionType() if str(thing.__module__).split(".")[0] in LIBRARIES:
            return [thing.__qualname__]
        case type():
            members = {name: x for name, x in vars(thing).items() if name[0] != "_" or callable(x)}
            return [thing.__bases__, members]
        case types.FunctionType():
            return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, _used_by(thing)]
    if (wrapped := inspect.getattr_static(thing, "__wrapped__", None)) and callable(thing):
        return [wrapped]  # as numba keeps the Python function
    if type(thing).__module__.startswith("torch") and hasattr(thing, "detach"):
        return [thing.detach().cpu().double().numpy()]
    return [type(thing), dict(sorted(getattr(thing, "__dict__", {}).items()))]


def _used_by(function: types.FunctionType) -> dict[str, Any]:
    """What it captures, and the globals that it names, less the code of other modules."""
    used = inspect.getclosurevars(function)
    return dict(used.nonlocals) | {
        name: value
        for name, value in used.globals.items()
        if not callable(value) or getattr(value, "__module__", None) == function.__module__
    }
