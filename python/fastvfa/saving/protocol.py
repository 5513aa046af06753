"""The one state protocol behind `save`, `load`, `pickle`, `copy` and `repr`."""

import copy
import hashlib
import inspect
import json
import os
import re
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any, ClassVar, Never, Self, cast

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import read_only
from fastvfa.saving import file_format
from fastvfa.saving.migrations import migrate_settings, migrate_state
from fastvfa.saving.spaces import build_space, describe_space
from fastvfa.saving.stored_arrays import Member, Stored

type State = dict[str, Any]

_BLOCK = re.compile(r"replay\.(rows|masks|frames\.\d+)")  # what the core saves by `Archive::block`


class Saveable:
    """An object that its constructor's arguments and its state rebuild exactly.

    Both are trees of JSON values, NumPy arrays and other such objects.
    """

    _classes: ClassVar[dict[str, type[Saveable]]] = {}
    _public_class: ClassVar[type[Saveable]]
    _settings: dict[str, Any]

    def __init_subclass__(cls) -> None:
        # A user's subclass is saved as the class of ours that it extends.
        if cls.__module__.startswith("fastvfa."):
            cls._public_class = Saveable._classes[cls.__name__] = cls

    def save(self, path: str | os.PathLike[str], *, data: bool | None = None) -> None:
        """Write the object to a file that `fastvfa.load` opens.

        A failure leaves any earlier file at `path` whole. A large replay buffer is written without
        a copy, so another thread that uses it, or its agent, waits until that is done.

        Parameters
        ----------
        path : str or path-like
            Where to write. The usual ending is ``.vfa``.
        data : bool, optional
            Which stored transitions the file holds. By default it keeps an agent's own experience
            and leaves out those that came from a log, by `fit` or `partial_fit`. True keeps both,
            and False neither. The loaded object predicts and acts the same in every case.
        """
        arrays: list[NDArray[Any]] = []
        data = None if data is None else _core.read_flag(data, "data")
        # A replay buffer lends its own memory, and other threads wait until that is written.
        with closing(_core.Loans()) as loans:
            tree = loans.during(partial(_encode, self, arrays, data))
            file_format.write(path, tree, arrays, when_written=loans.close)

    def _state(self, data: bool | None = True) -> State:
        """Return everything that the settings alone do not determine. `data` is as for `save`."""
        return {}

    def _file_settings(self) -> dict[str, Any]:
        return self._settings

    def _restore(self, state: State) -> None:
        """Restore the result of `_state`, on a newly built object."""

    def _build(self, settings: dict[str, Any]) -> None:
        self._public_class.__init__(self, **settings)

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...], State]:
        # Our classes annotate all their attributes, so any others were added by the user's code.
        classes = self._public_class.__mro__
        ours = {name for c in classes for name in get_annotations(c, format=Format.FORWARDREF)}
        added = {name: value for name, value in vars(self).items() if name not in ours}
        state = {"state": self._state(), "added": added, "version": file_format.VERSION}
        return _construct, (type(self), self._settings, file_format.VERSION), state

    def __setstate__(self, state: State) -> None:
        vars(self).update(state["added"])
        self._restore(migrate_state(state.get("version", 1), self._settings, state["state"]))

    def __repr__(self) -> str:
        order = dict.fromkeys([*inspect.signature(self._public_class).parameters, *self._settings])
        shown = [name for name in order if name in self._settings]
        settings = ", ".join(f"{name}={_brief(self._settings[name])}" for name in shown)
        return f"{type(self).__name__}({settings})"


class Setting[T]:
    """A read-only attribute that shows one of the constructor's arguments."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Saveable | None, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = instance._settings[self._name]
        if isinstance(value, np.ndarray):
            return cast(T, read_only(value.copy()))
        return copy.deepcopy(value) if isinstance(value, list) else value

    def __set__(self, instance: Saveable, value: Never) -> None:
        raise AttributeError(f"{self._name} is fixed when the {type(instance).__name__} is made")


def load(path: str | os.PathLike[str], *, network: Any = None, device: Any = None) -> Any:
    """Load an object from a file that its `save` method wrote.

    No code from the file is run. An object of your own subclass comes back as the fastvfa class
    that it extends.

    Parameters
    ----------
    path : str or path-like
        The file.
    network : torch.nn.Module or None, default None
        For an agent that was trained on your own PyTorch module: a module built the same way, whose
        tensors are filled in from the file.
    device : str, torch.device or None, default None
        For an agent on PyTorch: where to move it. None leaves a given `network` where it is.

    Returns
    -------
    object
        The learner, feature map, buffer, schedule, exploration policy or environment.

    Raises
    ------
    ValueError
        If the file is damaged, is not a fastvfa file, or is of a newer format.

    Examples
    --------
    >>> import fastvfa as fv
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "table.vfa")
    ...     fv.OneHot(5).save(path)
    ...     fv.load(path)
    OneHot(n=5, start=0)
    """
    given = {name: x for name, x in (("network", network), ("device", device)) if x is not None}
    with file_format.opened(path) as (tree, arrays):
        loaded = _decode(tree, arrays, tree["version"], given)
    if not isinstance(loaded, Saveable):
        raise ValueError(f"{os.fspath(path)} holds no fastvfa object")
    return loaded


def settings_digest(objects: Iterable[Saveable]) -> str:
    """Return a hash of the objects' classes and settings, which is the same in any process."""
    hashed = hashlib.sha256()
    for each in objects:
        arrays: list[NDArray[Any]] = []
        tree = [type(each).__qualname__, _encode(each._file_settings(), arrays, True)]
        hashed.update(json.dumps([tree, [array.shape for array in arrays]], default=str).encode())
        for array in arrays:
            hashed.update(array.tobytes())
    return hashed.hexdigest()


def unsaved_function(*_: object) -> Never:
    """Raise an error in place of a function that a loaded object had, since files hold no code."""
    raise ValueError("this object had a function, which its file could not hold; assign it again")


def _construct(cls: type[Saveable], settings: dict[str, Any], version: int = 1) -> Any:
    """Build an object from its settings. Pickles call this by name; format 1 passes no version."""
    built = cls.__new__(cls)
    built._build(migrate_settings(version, cls._public_class.__name__, dict(settings)))
    return built


def _encode(value: Any, arrays: list[NDArray[Any]], data: bool | None) -> Any:
    if isinstance(value, Saveable):
        return {
            "class": value._public_class.__name__,
            "settings": _encode(value._file_settings(), arrays, data),
            "state": _encode(value._state(data), arrays, data),
        }
    if isinstance(value, Space):
        return {"space": describe_space(value)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, dict):
        return {"fields": {name: _encode(item, arrays, data) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays, data) for item in value]
    return {"function": None} if callable(value) else value


def _decode(value: Any, arrays: list[Stored], version: int, given: State | None = None) -> Any:
    match value:
        case {"class": name, "settings": settings, "state": state}:
            if name not in Saveable._classes:
                raise ValueError(f"this version of fastvfa has no class {name!r}")
            settings = _decode(settings, arrays, version)
            if given and settings.get("network") is None:
                raise ValueError(
                    f"its {name} has no PyTorch network, so takes no {', '.join(given)}"
                )
            if given and "network" in given:
                settings["device"] = None  # The caller's module stays where it is, unless asked.
            built = _construct(Saveable._classes[name], settings | (given or {}), version)
            built._restore(migrate_state(version, settings, _decode(state, arrays, version)))
            return built
        case {"array": position}:
            return arrays[position].whole()
        case {"space": fields}:
            return build_space(fields)
        case {"function": _}:
            return unsaved_function
        case {"fields": fields}:
            return {
                name: _unread(name, item, arrays) or _decode(item, arrays, version)
                for name, item in fields.items()
            }
        case list():
            return [_decode(item, arrays, version) for item in value]
    return value


def _unread(name: str, value: Any, arrays: list[Stored]) -> Member | None:
    """Return a block of a replay buffer as it lies in the file, for the core to read into place."""
    is_block = _BLOCK.fullmatch(name) and isinstance(value, dict) and "array" in value
    array = arrays[value["array"]] if is_block else None
    return array if isinstance(array, Member) and array.is_bytes else None


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        if value.size > 12:
            return f"<array of shape {value.shape}>"
        return " ".join(
            np.array2string(value, separator=", ", formatter={"all": "{:g}".format}).split()
        )
    if isinstance(value, list) and len(value) > 12:
        return f"<list of {len(value)}>"
    return " ".join(repr(value).split()) if callable(value) else repr(value)
