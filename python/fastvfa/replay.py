"""Replay buffers, for any training loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvfa import _core
from fastvfa._arguments import (
    Integers,
    Shape,
    generator_words,
    read_dtype,
    read_frame_stack,
    read_seed,
    read_shape,
)
from fastvfa.saving import Saveable, Setting, State


@dataclass(slots=True, eq=False)
class ReplayBatch:
    """Sampled rows, as fresh contiguous arrays. A target is `reward + discount * v(next_obs)`.

    `reward` is the n-step sum; `next_obs`, `next_mask` and `terminated` are those of its last step.
    `next_mask` is None if the buffer was never given one.
    """

    obs: NDArray[Any]
    action: NDArray[Any]
    reward: NDArray[np.float32]
    next_obs: NDArray[Any]
    discount: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    next_mask: NDArray[np.bool_] | None
    indices: Integers
    weights: NDArray[np.float32]


class ReplayBuffer(Saveable, _core.ReplayBuffer):
    """A ring of the last `capacity` transitions, over all environments (Lin 1992).

    With `frame_stack`, the first axis of `obs_shape` holds that many frames, oldest first, and
    each is stored once.
    """

    _priorities: _core.PriorityOptions | None = None
    capacity = Setting[int]()
    obs_shape = Setting[tuple[int, ...]]()
    obs_dtype = Setting[str]()
    action_shape = Setting[tuple[int, ...]]()
    action_dtype = Setting[str]()
    n_step = Setting[int]()
    gamma = Setting[float]()
    n_envs = Setting[int | None]()
    frame_stack = Setting[int]()
    seed = Setting[int | None]()

    sample = _core.ReplayBuffer._sample

    def __init__(
        self,
        capacity: int,
        obs_shape: Shape,
        *,
        obs_dtype: DTypeLike = np.float32,
        action_shape: Shape = (),
        action_dtype: DTypeLike = np.int64,
        n_step: int = 1,
        gamma: float = 0.99,
        n_envs: int | None = None,
        frame_stack: int = 1,
        seed: int | None = None,
    ) -> None:
        obs_shape = read_shape(obs_shape, "obs_shape")
        self._settings = {
            "capacity": _core.read_integer(capacity, "capacity"),
            "obs_shape": obs_shape,
            "obs_dtype": read_dtype(obs_dtype, "obs_dtype"),
            "action_shape": read_shape(action_shape, "action_shape"),
            "action_dtype": read_dtype(action_dtype, "action_dtype"),
            "n_step": _core.read_integer(n_step, "n_step"),
            "gamma": _core.read_number(gamma, "gamma"),
            "n_envs": None if n_envs is None else _core.read_integer(n_envs, "n_envs"),
            "frame_stack": read_frame_stack(frame_stack, obs_shape),
            "seed": read_seed(seed),
        }
        _core.ReplayBuffer.__init__(
            self,
            self.capacity,
            _core.Column(self.obs_shape, np.dtype(self.obs_dtype)),
            _core.Column(self.action_shape, np.dtype(self.action_dtype)),
            self.n_step,
            self.gamma,
            self.n_envs,
            self.frame_stack,
            self._priorities,
            generator_words(self.seed),
            ReplayBatch,
        )

    def end_episode(self, env: int | None = None) -> None:
        """Take the last row as truncated: of one environment, or by default of each."""
        for stream in range(self.n_envs or 1) if env is None else [_core.read_integer(env, "env")]:
            self._end_episode(stream)

    def _state(self, data: bool | None = True) -> State:
        return self._get_state(data)

    def _restore(self, state: State) -> None:
        self._set_state(state)


class PrioritizedReplayBuffer(ReplayBuffer):
    """Samples a row in proportion to (priority + eps)^alpha (Schaul and others 2016).

    A new row gets the greatest priority so far. The other settings are `ReplayBuffer`'s.
    """

    alpha = Setting[float]()
    eps = Setting[float]()

    sample = _core.ReplayBuffer._sample_by_priority
    update_priorities = _core.ReplayBuffer._update_priorities

    def __init__(
        self,
        capacity: int,
        obs_shape: Shape,
        *,
        alpha: float = 0.6,
        eps: float = 1e-6,
        **settings: Any,
    ) -> None:
        alpha, eps = _core.read_number(alpha, "alpha"), _core.read_number(eps, "eps")
        self._priorities = _core.PriorityOptions(alpha, eps)
        super().__init__(capacity, obs_shape, **settings)
        self._settings |= {"alpha": alpha, "eps": eps}
