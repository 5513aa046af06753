"""Checks on settings, over the extension's reader of numbers and arrays."""

import functools
import importlib
import inspect
import os
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Shape = int | Sequence[int]


def floats(value: ArrayLike, name: str) -> Floats:
    """A float64 copy."""
    return np.array(_core.read_real_array(value, name), np.float64, order="C")


def integers(value: Any, name: str) -> Integers:
    """An int64 copy."""
    return _core.read_integers(value, name).copy()


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lock a copy that is handed out, since writing into it would change nothing else."""
    array.flags.writeable = False
    return array


def at_least(value: object, least: int, name: str) -> int:
    number = _core.read_integer(value, name)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}")
    return number


def one_of(value: object, choices: Iterable[str], name: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def instance_of[T](value: object, kind: type[T], name: str, expected: str) -> T:
    if not isinstance(value, kind):
        came = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise TypeError(f"{name} must be {expected}, got {came}")
    return value


@functools.lru_cache  # Reading a signature takes longer than making a small learner.
def settings_of(kind: type) -> tuple[str, ...]:
    parameters = inspect.signature(kind).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


def check_settings(kind: type, names: Iterable[str]) -> None:
    known = settings_of(kind)
    for name in names:
        if name not in known:
            raise TypeError(f"{kind.__name__} has no setting {name!r}; it has {', '.join(known)}")


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'this needs {module}; in a clone of fastvfa, run pip install ".[{extra}]"', name=module
        ) from error


def spread(values: NDArray[Any], shape: tuple[int, ...], name: str) -> NDArray[Any]:
    """One number repeated to `shape`, or an array that already has it."""
    if values.shape not in ((), shape):
        raise ValueError(f"{name} has shape {values.shape}; expected one number or shape {shape}")
    return np.full(shape, values)


def read_shape(value: object, name: str) -> tuple[int, ...]:
    lengths = _core.read_integers(value, name)
    if lengths.ndim > 1 or lengths.size > 30 or (lengths < 1).any():
        raise ValueError(f"{name} must be up to 30 positive integers, got {value!r}")
    return tuple(lengths.ravel().tolist())


def read_dtype(value: Any, name: str) -> str:
    try:
        dtype = np.dtype(value)
    except TypeError, ValueError, SyntaxError:
        dtype = np.dtype(object)
    if value is None or dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TypeError(f"{name} must be a real NumPy type such as float32, got {value!r}")
    return str(dtype.name)


def read_frame_stack(value: object, obs_shape: tuple[int, ...]) -> int:
    frames = at_least(value, 1, "frame_stack")
    if (obs_shape or (1,))[0] % frames:
        raise ValueError(
            f"frame_stack is {frames}, but obs_shape is {obs_shape}; expected the frames along its "
            "first axis"
        )
    return frames


def read_seed(seed: object) -> int | None:
    if isinstance(seed, int) and not isinstance(seed, bool) and seed >= 0:
        return seed  # of any size
    return None if seed is None else at_least(seed, 0, "seed")


def generator_words(seed: int | np.random.SeedSequence | None) -> list[int]:
    """The state in which the core's generator gives the stream of NumPy's `default_rng(seed)`."""
    if seed is None:  # Fresh entropy needs no mixing, which is a third of making a small learner.
        *words, last = struct.unpack("4Q", os.urandom(32))
        return [*words, last | 1]  # The increment must be odd.
    state = np.random.PCG64(seed).state["state"]
    return [*divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)]
