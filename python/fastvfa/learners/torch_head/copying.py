"""Copying a PyTorch module so that the copy's functions use the copy's own layers.

`copy.deepcopy` shares functions. A lambda, a hook or a compiled `forward` that refers to a layer
would therefore go on calling the original's layer from within the copy.
"""

import copy
import dis
import functools
import gc
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from fastvfa.saving import Saveable

# Nothing is copied through these. A hook that mentions the agent must not copy the agent.
_OPAQUE = type, ModuleType, CodeType, FrameType, Saveable, torch.Tensor


def copy_module(module: torch.nn.Module, memo: dict[int, Any] | None = None) -> torch.nn.Module:
    """Make a deep copy of a module, and of each function in it that refers to its parts.

    A compiled function that refers to them is replaced by the function that was compiled, as
    PyTorch does when it copies a module after `module.compile()`.

    Parameters
    ----------
    module : torch.nn.Module
        The module to copy. It is not changed.
    memo : dict or None, default None
        The memo of a `copy.deepcopy` that this copy is a part of.

    Returns
    -------
    torch.nn.Module
        The copy. A route to a layer that cannot be seen from outside, such as a weak reference,
        still leads to the original, which `checks.check_copy` finds out.

    Raises
    ------
    ValueError
        If the module holds something that cannot be copied.
    """
    # TorchScript would copy each parameter as a clone, which stays tied to the original.
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise ValueError("network holds TorchScript, which cannot be copied; use torch.compile")
    try:
        with torch.inference_mode(False), torch.enable_grad():
            return _Copier(module, {} if memo is None else memo).run()
    except (TypeError, RuntimeError, copy.Error) as error:
        raise ValueError(f"network cannot be copied: {error}") from error


def has_bound_functions(module: torch.nn.Module) -> bool:
    """Tell whether a function in a module refers to the module's parts other than by argument.

    Parameters
    ----------
    module : torch.nn.Module
        The module to look through.

    Returns
    -------
    bool
        True if `copy_module` would have to rebuild a function.
    """
    return any(isinstance(thing, FunctionType) for thing in _survey(module)[1].values())


def run_eagerly(module: torch.nn.Module) -> None:
    """Turn off `torch.compile(module)` in a copy that has rebuilt functions.

    The compiler can take a rebuilt function for the original, and then runs code that reads the
    original's layers.

    Parameters
    ----------
    module : torch.nn.Module
        The copy. Its tensors keep their names.
    """
    for part in module.modules():
        if "dynamo_ctx" in vars(part):
            vars(part)["forward"] = part._orig_mod


class _Globals(dict[str, Any]):
    """A function's globals with a few names replaced. The others stay live in `base`."""

    def __init__(self, original: dict[str, Any]) -> None:
        # The interpreter reads the special names straight from the dictionary.
        super().__init__({name: x for name, x in original.items() if name.startswith("__")})
        self.base: dict[str, Any] = original
        if isinstance(original, _Globals):
            self.update(original)
            self.base = original.base

    def __missing__(self, name: str) -> Any:
        return self.base[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.base


class _Copier:
    """Makes a deep copy, then replaces the functions in it that lead to the original."""

    def __init__(self, module: torch.nn.Module, memo: dict[int, Any]) -> None:
        self._module, self._memo = module, memo
        self._found, self._bound = _survey(module)
        self._rebuilt: dict[int, Any] = {}

    def run(self) -> torch.nn.Module:
        # PyTorch refuses to copy the results of a forward pass that a module has kept.
        for key, thing in self._found.items():
            is_result = isinstance(thing, torch.Tensor) and not thing.is_leaf
            if is_result and not isinstance(thing._base, torch.nn.Parameter):
                self._memo[key] = thing.detach().clone()
        self._memo.setdefault(id(self._memo), []).append(self._found)  # keeps those ids in use
        twin = copy.deepcopy(self._module, self._memo)

        # The methods of a class are shared, so the copy shadows those that name a global layer.
        for part in self._module.modules():
            for name, method in _methods(part).items():
                if id(method) in self._bound and id(part) in self._memo:
                    own = self._memo[id(part)]
                    vars(own)[name] = functools.partial(self._rebind(method), own)

        # Rebuilding a function copies what it captured, which may hold more functions.
        done = {id(self._memo)}
        while pending := self._memo.keys() - done:
            done |= pending
            for key in pending:
                self._rebind_within(self._memo[key])

        if self._rebuilt:
            run_eagerly(twin)
        return twin

    def _rebind_within(self, holder: Any) -> None:
        if isinstance(holder, functools.partial):
            state = self._rebind(holder.func), self._rebind(holder.args), holder.keywords
            holder.__setstate__((*state, vars(holder)))  # type: ignore[attr-defined]
        for slots in (holder, getattr(holder, "__dict__", None)):
            if isinstance(slots, dict | list) and not isinstance(holder, MethodType):
                for key, value in [
                    *(slots.items() if isinstance(slots, dict) else enumerate(slots))
                ]:
                    if (new := self._rebind(value)) is not value:
                        slots[key] = new

    def _rebind(self, value: Any) -> Any:
        """Functions, methods and tuples cannot be changed in place, so this makes new ones."""
        if isinstance(value, FunctionType) and id(value) in self._bound:
            return self._rebuilt.get(id(value)) or self._rebuild(value)
        if isinstance(value, MethodType) and id(value.__func__) in self._bound:
            return MethodType(self._rebind(value.__func__), value.__self__)
        if type(value) is tuple:
            items = tuple(map(self._rebind, value))
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return items
        return value

    def _rebuild(self, function: FunctionType) -> Any:
        if (eager := _uncompiled(function)) is not None:
            return self._captured(eager)
        cells = function.__closure__ or ()
        unfilled = [c for c in cells if id(c) in self._bound and id(c) not in self._rebuilt]
        self._rebuilt |= {id(cell): CellType() for cell in unfilled}
        named = {name: x for name, x in _globals_of(function).items() if id(x) in self._bound}
        scope = _Globals(function.__globals__) if named else function.__globals__
        closure = tuple(self._rebuilt.get(id(cell), cell) for cell in cells)

        # The function is registered before it is filled in, since it may refer to itself.
        new = self._rebuilt[id(function)] = FunctionType(function.__code__, scope, closure=closure)
        for cell in unfilled:
            self._rebuilt[id(cell)].cell_contents = self._captured(cell.cell_contents)
        scope.update(self._all_captured(named))
        new.__defaults__ = tuple(map(self._captured, function.__defaults__ or ()))
        new.__kwdefaults__ = self._all_captured(function.__kwdefaults__ or {})
        vars(new).update(self._all_captured(vars(function)))
        return new

    def _all_captured(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self._captured(value) for name, value in values.items()}

    def _captured(self, value: Any) -> Any:
        """What does not lead to the module stays shared, as a list that a hook fills should."""
        if id(value) not in self._bound:
            return value
        known = len(self._memo)
        try:
            return self._rebind(copy.deepcopy(value, self._memo))
        except TypeError, RuntimeError, copy.Error:
            # A logger with an open file may hold the module and never affect its output. Whether
            # sharing it is harmless shows when the copy is checked.
            for key in [*self._memo][known:]:
                del self._memo[key]
            return value


def _survey(module: torch.nn.Module) -> tuple[dict[int, Any], dict[int, Any]]:
    """Find, by id, all that a module refers to, and those of them that lead back to its parts."""
    found: dict[int, Any] = {id(module): module}
    holders = defaultdict(list)
    queue: list[Any] = [module]
    for holder in queue:
        for thing in filter(gc.is_tracked, _referents(holder)):
            holders[id(thing)].append(holder)
            if id(thing) not in found:
                found[id(thing)] = thing
                queue.append(thing)

    queue = [*itertools.chain(module.modules(), module.parameters(), module.buffers())]
    bound = {id(part): part for part in queue}
    for thing in queue:
        for holder in holders[id(thing)]:
            if id(holder) not in bound:
                bound[id(holder)] = holder
                queue.append(holder)
    return found, bound


def _referents(thing: Any) -> list[Any]:
    if isinstance(thing, FunctionType):
        if (eager := _uncompiled(thing)) is not None:
            return [eager]
        given = [*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values()]
        return [*(thing.__closure__ or ()), *given, *_globals_of(thing).values()]
    if isinstance(thing, torch.nn.Module):
        return [*vars(thing).values(), *_methods(thing).values()]
    if isinstance(thing, _OPAQUE) or _in_package(type(thing).__module__, "torch._dynamo"):
        return []
    return gc.get_referents(thing)


def _methods(part: torch.nn.Module) -> dict[str, FunctionType]:
    """The methods that a module has from classes other than PyTorch's."""
    members: dict[str, Any] = {}
    for kind in reversed(type(part).__mro__):
        if not _in_package(kind.__module__, "torch"):
            members |= vars(kind)
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, FunctionType) and name not in vars(part) and name[:2] != "__"
    }


def _globals_of(function: FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    if _in_package(scope.get("__name__"), "torch"):
        return {}
    return {name: scope[name] for name in _global_names(function.__code__) if name in scope}


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _uncompiled(function: FunctionType) -> Callable[..., Any] | None:
    """What `torch.compile` was given, if it made this function."""
    # `functools.wraps` hands the attribute on to a user's own wrapper, which must be kept.
    is_wrapper = function.__globals__.get("__name__") == "torch._dynamo.eval_frame"
    return getattr(function, "_torchdynamo_orig_callable", None) if is_wrapper else None


def _in_package(name: object, package: str) -> bool:
    return f"{name}.".startswith(f"{package}.")
