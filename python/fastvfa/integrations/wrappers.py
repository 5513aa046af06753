"""Gymnasium wrappers."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa.envs.spaces import flat_space
from fastvfa.features.base import Features, read_features


class FeatureObservation(
    gymnasium.ObservationWrapper[Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Replaces each observation with its features, as float32.

    With `indices=True`, binary features come as the indices of the active ones instead.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], features: Features, *, indices: bool = False
    ) -> None:
        self.features, self.indices = read_features(features), _core.read_flag(indices, "indices")
        gymnasium.utils.RecordConstructorArgs.__init__(self, features=features, indices=indices)
        gymnasium.ObservationWrapper.__init__(self, env)
        flat = flat_space(env.observation_space)
        example = self.observation(
            np.clip(0, flat.low, flat.high).reshape(flat.shape).astype(flat.dtype)
        )
        if self.indices:
            self.observation_space = spaces.MultiDiscrete(
                np.full(example.shape, features.n_features), np.int32
            )
        else:
            largest = np.finfo(np.float32).max
            self.observation_space = spaces.Box(-largest, largest, example.shape, np.float32)

    def observation(self, observation: Any) -> NDArray[Any]:
        if self.indices:
            return self.features.indices(observation)
        return self.features(observation).astype(np.float32)
