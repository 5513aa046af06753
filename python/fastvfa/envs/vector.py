"""Several native environments that step together."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import at_least, generator_words, instance_of, read_seed
from fastvfa.envs.native import NativeEnv, runs_in_core
from fastvfa.envs.registry import make

MOST_ENVS = 65_536


def read_num_envs(given: object, name: str) -> int:
    if (count := at_least(given, 1, name)) > MOST_ENVS:
        raise ValueError(f"{name} is {count:,}, and the limit is {MOST_ENVS:,}")
    return count


def is_env_function(source: object) -> bool:
    return callable(source) and not isinstance(source, gymnasium.Env | VectorEnv)


def made_by(function: Any, kinds: Any = gymnasium.Env) -> Any:
    env = function()
    if not isinstance(env, kinds):
        raise TypeError(f"the function returned a {type(env).__name__}; expected a gymnasium.Env")
    return env


def make_vec(env_or_id: Any, num_envs: int, **settings: Any) -> VectorEnv[Any, Any, Any]:
    """Make a Gymnasium vector environment of several copies of one environment.

    Copies of a native environment, a `CompiledEnv` among them, are stepped together without
    leaving C++. Any other environment gives a `gymnasium.vector.SyncVectorEnv`. Both kinds reset
    an environment on the step after its episode ends, and seed copy i with ``seed + i``.

    Parameters
    ----------
    env_or_id : str, gymnasium.Env or callable
        An id, as for `make`, an environment to copy, or a function that makes one.
    num_envs : int
        The number of copies, up to 65,536.
    **settings
        With an id, the settings that `make` is given.

    Returns
    -------
    gymnasium.vector.VectorEnv
        The copies.

    Examples
    --------
    >>> import fastvfa as fv
    >>> envs = fv.envs.make_vec("CartPole-v1", 16)
    >>> envs.reset(seed=0)[0].shape
    (16, 4)
    """
    num_envs = read_num_envs(num_envs, "num_envs")
    if isinstance(env_or_id, str):
        make_one = partial(make, env_or_id, **settings)
    elif settings:
        raise TypeError(f"{', '.join(settings)} can only be given with an id")
    elif is_env_function(env_or_id):
        make_one = partial(made_by, env_or_id)
    else:
        instance_of(env_or_id, gymnasium.Env, "env_or_id", "an environment, an id or a function")
        make_one = partial(copy.deepcopy, env_or_id)
    envs: list[Any] = [make_one() for _ in range(num_envs)]
    if len({id(env.unwrapped) for env in envs}) < num_envs:
        raise ValueError("the function returned the same environment twice; it must make a new one")
    if isinstance(env_or_id, gymnasium.Env):  # Its copies would all draw the same numbers.
        for env in envs:
            env.unwrapped.np_random = np.random.default_rng()
            if isinstance(env.unwrapped, NativeEnv):
                env.unwrapped._native.seed(generator_words(None))
    if runs_in_core(envs[0], NativeEnv):
        return NativeVectorEnv(envs)
    return SyncVectorEnv([partial(envs.__getitem__, index) for index in range(num_envs)])


class NativeVectorEnv(VectorEnv[Any, Any, Any]):
    """What `make_vec` returns for a native environment. It owns the copies that it is given."""

    def __init__(self, envs: list[NativeEnv]) -> None:
        self._envs, self.num_envs = envs, len(envs)
        self._native = _core.NativeEnv.together([env._native for env in envs])
        self._calls = 0  # lets `learn` tell whether anyone else has stepped the environments
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.max_episode_steps = envs[0].max_episode_steps
        self.single_observation_space = envs[0].observation_space
        self.single_action_space = envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode in every environment.

        Parameters
        ----------
        seed : int, sequence of int or None, default None
            Copy i is seeded with ``seed + i``, or ``seed[i]``. None continues each
            copy's random sequence.
        options : dict or None, default None
            Must be empty.

        Returns
        -------
        obs : ndarray of shape (num_envs, ...)
            The first observations.
        info : dict
            Holds ``"action_mask"`` if the environment has masks, and is otherwise empty.
        """
        if options:
            raise ValueError(f"options must be empty, got {options}")
        if seed is not None:
            self._seed(seed)
        obs, *_, info = self._step_all(np.zeros(self.num_envs, int), resets=True)
        return obs, info

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take an action in every environment, or reset it if it is not in an episode.

        Parameters
        ----------
        actions : array-like of shape (num_envs,) or (num_envs, 1)
            An action for each copy, as in `action_space`. That of a copy which is reset is
            ignored.

        Returns
        -------
        obs : ndarray of shape (num_envs, ...)
            The next observations.
        reward, terminated, truncated : ndarray of shape (num_envs,)
            The outcome of each copy's step.
        info : dict
            As for `reset`.
        """
        return self._step_all(actions, resets=False)

    def _seed(self, seed: int | Sequence[int]) -> None:
        if not isinstance(seed, Sequence):
            first = read_seed(seed) or 0
            seed = range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"seed has {len(seed)} entries; expected {self.num_envs}")
        for env, own in zip(self._envs, [*map(read_seed, seed)], strict=True):
            env._native.seed(generator_words(own))

    def _step_all(self, actions: ArrayLike, resets: bool) -> tuple[Any, Any, Any, Any, Any]:
        obs, reward, terminated, truncated, masks = self._native.step_all(actions, resets)
        self._calls += 1
        space = self.observation_space
        info = {"action_mask": masks, "_action_mask": np.ones(len(obs), bool)} if masks.size else {}
        obs = obs.astype(space.dtype).reshape(space.shape or ())
        return obs, reward, terminated, truncated, info

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._envs,), {"_calls": self._calls}
