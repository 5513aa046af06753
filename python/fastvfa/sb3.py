"""A replay buffer for Stable-Baselines3's `replay_buffer_class=`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastvfa import replay
from fastvfa._arguments import import_extra

import_extra("stable_baselines3", "sb3")

import torch  # noqa: E402
from stable_baselines3.common import buffers  # noqa: E402
from stable_baselines3.common.type_aliases import ReplayBufferSamples  # noqa: E402


class ReplayBuffer(buffers.ReplayBuffer):
    """`fastvfa.ReplayBuffer` behind Stable-Baselines3's interface, for DQN, SAC and TD3.

    `replay_buffer_kwargs` may give `n_steps` with `gamma`, `frame_stack` and `seed`. Large
    observations are always stored once, so `optimize_memory_usage` changes nothing.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        n_steps: int = 1,
        gamma: float | None = None,
        frame_stack: int = 1,
        seed: int | None = None,
    ) -> None:
        if isinstance(observation_space, spaces.Dict):
            raise ValueError("observation_space is a Dict; flatten it, or use DictReplayBuffer")
        if n_steps != 1 and gamma is None:
            raise ValueError("n_steps needs the model's gamma too, in replay_buffer_kwargs")
        # Not the parent's own __init__, which allocates the arrays that this replaces.
        size = max(buffer_size // n_envs, 1)
        buffers.BaseBuffer.__init__(self, size, observation_space, action_space, device, n_envs)
        self.optimize_memory_usage = optimize_memory_usage
        self.handle_timeout_termination = handle_timeout_termination
        self._ring = replay.ReplayBuffer(
            size * n_envs,
            self.obs_shape,
            obs_dtype=np.dtype(observation_space.dtype),
            action_shape=self.action_dim,
            action_dtype=np.dtype(self._maybe_cast_dtype(action_space.dtype)),
            n_step=n_steps,
            gamma=1 if gamma is None else gamma,
            n_envs=n_envs,
            frame_stack=frame_stack,
            # The model's seed has gone into NumPy's global generator, which is only read here.
            seed=_global_seed() if seed is None else seed,
        )
        self._last_obs: NDArray[Any] | None = None

    @property
    def dones(self) -> dict[int, bool]:  # type: ignore[override]
        """A model that resets early marks the last row here. `add` sees that by itself."""
        return {}

    def add(
        self,
        obs: NDArray[Any],
        next_obs: NDArray[Any],
        action: NDArray[Any],
        reward: NDArray[Any],
        done: NDArray[Any],
        infos: list[dict[str, Any]],
    ) -> None:
        shape = self.n_envs, *self.obs_shape
        obs, next_obs, done = obs.reshape(shape), next_obs.reshape(shape), done.astype(bool)
        if self._last_obs is not None:
            for env in np.flatnonzero((obs != self._last_obs).reshape(self.n_envs, -1).any(axis=1)):
                self._ring.end_episode(int(env))
        terminated = done
        if self.handle_timeout_termination and done.any():
            terminated = done & [not info.get("TimeLimit.truncated") for info in infos]
        self._ring.add(obs, action.reshape(self.n_envs, -1), reward, next_obs, terminated, done)
        if self._ring.n_step > 1:
            self._last_obs = next_obs.copy()
        self.pos = (self.pos + 1) % self.buffer_size
        self.full |= self.pos == 0

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        batch = self._ring.sample(batch_size)
        columns: list[Any] = [
            self._normalize_obs(batch.obs, env),
            batch.action,
            self._normalize_obs(batch.next_obs, env),
            batch.terminated.astype(np.float32)[:, None],
            self._normalize_reward(batch.reward[:, None], env),
            *[batch.discount[:, None]] * (self._ring.n_step > 1),
        ]
        tensors = map(torch.from_numpy, columns)
        on_cpu = self.device.type == "cpu"
        return ReplayBufferSamples(*(tensors if on_cpu else (x.to(self.device) for x in tensors)))

    def reset(self) -> None:
        super().reset()
        self._ring, self._last_obs = replay.ReplayBuffer(**self._ring._settings), None


def _global_seed() -> int:
    state: Any = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    words = [*np.ravel(state.get("key", 0)).tolist(), state.get("pos", 0)]
    return int(np.random.SeedSequence(words).generate_state(1)[0])
