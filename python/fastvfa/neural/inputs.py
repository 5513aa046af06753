"""What a network is fed: an observation's own numbers, or its features."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, read_dtype, read_shape
from fastvfa.features import Features, OneHot
from fastvfa.interaction.spaces import flat_space

# Up to this many states are told apart by an input each.
LARGEST_ONE_HOT = 4096


def read_input(
    obs_shape: Shape | Features, obs_dtype: DTypeLike
) -> tuple[_core.NetworkInput, tuple[int, ...], dict[str, Any]]:
    """As the core takes it, the shape that the network sees, and as settings."""
    dtype = read_dtype(obs_dtype, "obs_dtype")
    as_bytes = dtype in ("uint8", "bool")
    settings = {"obs_shape": obs_shape, "obs_dtype": dtype if as_bytes else "float32"}
    if isinstance(obs_shape, Features):
        return _core.NetworkInput(obs_shape), (obs_shape.n_features,), settings
    shape = read_shape(obs_shape, "obs_shape")
    return _core.NetworkInput(shape, as_bytes), shape, settings | {"obs_shape": shape}


def input_for(space: spaces.Space[Any]) -> tuple[Shape | Features, DTypeLike]:
    """`obs_shape` and `obs_dtype` for an observation space."""
    flat = flat_space(space)
    counts = flat.high - flat.low + 1
    if flat.categorical.all() and math.prod(counts.tolist()) <= LARGEST_ONE_HOT:
        return OneHot(counts.reshape(flat.shape), start=flat.low.reshape(flat.shape)), np.float32
    return flat.shape, space.dtype or np.float32
