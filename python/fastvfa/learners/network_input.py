"""The settings that describe a network: its input, and the native one's layers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import gymnasium
import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, import_extra, integers, one_of, read_dtype, read_shape
from fastvfa.envs.spaces import flat_space
from fastvfa.features import Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners.base import Learner
from fastvfa.learners.pictures import picture_of
from fastvfa.saving import Setting

if TYPE_CHECKING:
    import torch

type Labels = Sequence[Sequence[int]]
type Convolutions = Sequence[Sequence[int]]
type LayerNorm = bool | Literal["all"]


class OnNetwork(Learner):
    """The settings of a learner whose values come from a network."""

    _input_shape: tuple[int, ...]
    obs_shape = Setting[tuple[int, ...] | Features]()
    obs_dtype = Setting[str]()
    labels = Setting[Labels]()
    hidden = Setting[tuple[int, ...]]()
    convolutions = Setting[Convolutions]()
    layer_norm = Setting[LayerNorm]()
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

    def _keep_layers(
        self,
        hidden: Sequence[int],
        convolutions: Convolutions,
        layer_norm: LayerNorm,
        normalize: bool,
    ) -> None:
        filters = integers(convolutions, "convolutions")
        if filters.size and filters.shape[1:] != (3,):
            raise ValueError("convolutions must be rows of (filters, size, stride)")
        if filters.size and len(self._input_shape) not in (2, 3, 4):
            raise ValueError(
                f"convolutions needs pictures, but the network's input is {self._input_shape}"
            )
        self._keep(
            hidden=read_shape(hidden, "hidden"),
            convolutions=filters.tolist(),
            layer_norm=one_of(layer_norm, ["all"], "layer_norm")
            if isinstance(layer_norm, str)
            else _core.read_flag(layer_norm, "layer_norm"),
            normalize=_core.read_flag(normalize, "normalize"),
        )

    def _network_options(self, seed: int) -> _core.NetworkOptions:
        options = _core.NetworkOptions()
        if self.convolutions:
            options.picture = _core.Picture(*picture_of(self._input_shape))
            options.convolutions = [_core.Filters(*layer) for layer in self.convolutions]
        options.hidden, options.normalizes_hidden = self.hidden, bool(self.layer_norm)
        options.normalizes_convolutions = self.layer_norm == "all"
        options.normalize, options.seed = self.normalize, seed
        options.dueling = self._settings.get("dueling", False)
        options.starts_at_zero = self._uses_actions and self.initial_value is not None
        return options

    def _native_twin(self, n_outputs: int) -> torch.nn.Module:
        import_extra("torch", "torch")
        from fastvfa.learners.torch_head.twin import native_twin

        return native_twin(self.weights, self._input_shape, n_outputs, self._settings)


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
