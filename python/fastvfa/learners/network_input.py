"""The input of a network, which is either the observation itself or its features."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, integers, read_dtype, read_shape
from fastvfa.envs.spaces import flat_space
from fastvfa.features import Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners.base import Learner
from fastvfa.saving import Setting

type Labels = Sequence[Sequence[int]]


class OnNetwork(Learner):
    """The settings of a learner whose values come from a network."""

    _input_shape: tuple[int, ...]
    obs_shape = Setting[tuple[int, ...] | Features]()
    obs_dtype = Setting[str]()
    labels = Setting[Labels]()
    hidden = Setting[tuple[int, ...]]()
    normalize = Setting[bool]()

    @property
    def features(self) -> Features | None:  # type: ignore[override]
        """The feature map in front of the network, or None if the network takes observations."""
        return self.obs_shape if isinstance(self.obs_shape, Features) else None

    def _read_input(
        self, obs_shape: Shape | Features, obs_dtype: DTypeLike, labels: Labels
    ) -> _core.NetworkInput:
        """Record a new learner's input, and return it as the core takes it."""
        dtype, rows = read_dtype(obs_dtype, "obs_dtype"), integers(labels, "labels")
        as_bytes = dtype in ("uint8", "bool")
        if rows.size and (rows.shape[1:] != (3,) or isinstance(obs_shape, Features)):
            raise ValueError(
                "labels must be rows of (dimension, start, count), with no feature map"
            )
        if isinstance(obs_shape, Features):
            source = _core.NetworkInput(obs_shape)
            self._input_shape = (source.size,)
        else:
            obs_shape = read_shape(obs_shape, "obs_shape")
            source = _core.NetworkInput(obs_shape, as_bytes, rows.tolist())
            self._input_shape = (source.size,) if rows.size else obs_shape
        dtype = dtype if as_bytes else "float32"
        self._keep(obs_shape=obs_shape, obs_dtype=dtype, labels=rows.tolist())
        return source


def input_for(session: EnvSession) -> tuple[Shape, dict[str, Any]]:
    """Return the `obs_shape` for an environment, and the other settings that describe its input."""
    space, env = session.observation_space, session.env
    flat = flat_space(space)
    counts = flat.high - flat.low + 1
    # A category with two values needs no one-hot encoding, since one input tells them apart.
    named = np.flatnonzero(flat.categorical & (counts > 2))
    labels = np.column_stack([named, flat.low[named], counts[named]])
    small = flat.categorical.all() and flat.low.min() >= 0 and flat.high.max() <= 255
    settings: dict[str, Any] = {
        "obs_dtype": np.uint8 if small else space.dtype or np.float32,
        "labels": labels,
    }
    if isinstance(env, gymnasium.vector.SyncVectorEnv):
        env = env.envs[0]
    while isinstance(env, gymnasium.Wrapper) and not len(labels):
        stacks = isinstance(env, gymnasium.wrappers.FrameStackObservation)
        if stacks and flat.shape[:1] == (vars(env)["stack_size"],):
            settings["frame_stack"] = flat.shape[0]
        env = env.env
    return flat.shape, settings
