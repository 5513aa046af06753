"""Gymnasium wrappers."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import instance_of
from fastvfa.envs.spaces import flat_space
from fastvfa.features.base import Features, read_features


class FeatureObservation(
    gymnasium.ObservationWrapper[Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """A Gymnasium wrapper that replaces each observation with its features.

    It lets an agent from another library learn on a fastvfa feature map.

    Parameters
    ----------
    env : gymnasium.Env
        The environment to wrap.
    features : Features
        A feature map of its observations.
    indices : bool, default False
        False gives the dense vector as float32, in a ``Box`` space. True gives the indices of a
        binary map's active features as int32, in a ``MultiDiscrete`` space.

    Examples
    --------
    >>> import fastvfa as fv
    >>> tiles = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tilings=4)
    >>> env = fv.wrappers.FeatureObservation(fv.envs.MountainCar(), tiles, indices=True)
    >>> env.reset(seed=0)[0].shape
    (4,)
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], features: Features, *, indices: bool = False
    ) -> None:
        instance_of(env, gymnasium.Env, "env", "a gymnasium.Env")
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
        """Encode one observation of the wrapped environment.

        Parameters
        ----------
        observation : array-like, tuple or dict
            The observation.

        Returns
        -------
        ndarray
            Its features, or the indices of the active ones.
        """
        if self.indices:
            return self.features.indices(observation)
        return self.features(observation).astype(np.float32)
