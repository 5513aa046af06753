"""A replay buffer for Stable-Baselines3's `replay_buffer_class=`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastvfa import replay
from fastvfa._arguments import import_extra
from fastvfa.integrations.step_rewards import StepRewards

import_extra("stable_baselines3", "sb3")

import torch  # noqa: E402
from stable_baselines3.common import buffers  # noqa: E402
from stable_baselines3.common.type_aliases import ReplayBufferSamples  # noqa: E402


class ReplayBuffer(buffers.ReplayBuffer):
    """`fastvfa.ReplayBuffer` behind Stable-Baselines3's interface, for DQN, SAC and TD3.

    The model gives the positional arguments, and `replay_buffer_kwargs` may give the others.

    Parameters
    ----------
    buffer_size : int
        The number of transitions that it keeps, over all environments.
    observation_space : gymnasium.spaces.Space
        Any space that Stable-Baselines3 takes, except `Dict`.
    action_space : gymnasium.spaces.Space
        The space of the actions.
    device : torch.device or str, default "auto"
        Where samples are put.
    n_envs : int, default 1
        The number of environments.
    optimize_memory_usage : bool, default False
        Changes nothing, since large observations are always stored once.
    handle_timeout_termination : bool, default True
        Whether an episode that a time limit ends counts as truncated, and not as terminated.
    n_steps : int, default 1
        The most rewards that a return sums, as in `NStepReplayBuffer`.
    gamma : float or None, default None
        The model's discount, which `n_steps` above 1 needs. Samples have `discounts` if it is
        given.
    frame_stack : int, default 1
        The number of frames along the first axis of an observation. Each is stored once.
    seed : int or None, default None
        The seed of the samples. None takes it from the model's seed.

    Notes
    -----
    It works with time limits, ``VecNormalize`` and ``save_replay_buffer``. Stable-Baselines3 does
    not pass the model's ``n_steps`` to a buffer class that you choose, so give `n_steps` and
    `gamma` in ``replay_buffer_kwargs``. The samples are then those of its ``NStepReplayBuffer``:
    ``VecNormalize`` normalises and clips each reward, and the results are discounted and summed.

    It differs from Stable-Baselines3's own buffer in two ways. The model may reset its environments
    partway through an episode, as a new call of ``learn`` does. A return then stops there and
    bootstraps, where ``NStepReplayBuffer`` would add rewards from the next episode. And samples
    come from the buffer's own generator, which is saved with the buffer.

    Examples
    --------
    Pass the class to a model as ``replay_buffer_class=fv.sb3.ReplayBuffer``. On its own:

    >>> import fastvfa as fv
    >>> import numpy as np
    >>> from gymnasium.spaces import Discrete
    >>> buffer = fv.sb3.ReplayBuffer(10, Discrete(3), Discrete(2), n_steps=2, gamma=0.5, seed=0)
    >>> zero, one = np.array([0]), np.array([1])
    >>> buffer.add(zero, one, zero, np.array([4.0]), np.array([False]), [{}])
    >>> buffer.add(one, zero, zero, np.array([2.0]), np.array([True]), [{}])
    >>> buffer.sample(100).rewards.unique().tolist()
    [2.0, 5.0]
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
        # The parent's __init__ is skipped, since it allocates the arrays that this class replaces.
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
        self._gives_discounts = gamma is not None
        self._steps = StepRewards(size, n_envs, n_steps) if n_steps > 1 else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_steps" not in state:  # An earlier version pickled only the sums of the rewards.
            self._gives_discounts = self._ring.n_step > 1
            self._steps = StepRewards.of_ring(self._ring) if self._ring.n_step > 1 else None

    @property
    def dones(self) -> dict[int, bool]:  # type: ignore[override]
        """A throwaway mapping, in which a model that resets early marks its last transition.

        The mark is not needed, since `add` notices a reset by itself.
        """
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
        """Store one step of every environment.

        Parameters
        ----------
        obs, next_obs, action, reward : ndarray
            A row for each environment, before any normalisation.
        done : ndarray of shape (n_envs,)
            Whether each episode ended, for any reason.
        infos : list of dict
            Each environment's info, of which "TimeLimit.truncated" is read.
        """
        shape = self.n_envs, *self.obs_shape
        obs, next_obs, done = obs.reshape(shape), next_obs.reshape(shape), done.astype(bool)
        terminated = ended = done
        if self.handle_timeout_termination and (self._steps or done.any()):
            timeout = np.array([bool(info.get("TimeLimit.truncated")) for info in infos])
            terminated, ended = done & ~timeout, done | timeout
        if self._steps:
            self._end_episodes_that_were_reset(obs, self._steps)
        self._ring.add(obs, action.reshape(self.n_envs, -1), reward, next_obs, terminated, ended)
        if self._steps:
            self._steps.add(reward, ended)
            self._last_obs = next_obs.copy()
        self.pos = (self.pos + 1) % self.buffer_size
        self.full |= self.pos == 0

    def _end_episodes_that_were_reset(self, obs: NDArray[Any], steps: StepRewards) -> None:
        """End each episode whose observation jumped, since a model does not report its resets."""
        if self._last_obs is None:
            return
        # The ring compares the stored bytes, by which NaN equals itself and −0.0 is not 0.0.
        now, before = (x.astype(self._ring.obs_dtype, copy=False) for x in (obs, self._last_obs))
        if now.tobytes() != before.tobytes():
            for env in range(self.n_envs):
                if now[env].tobytes() != before[env].tobytes():
                    self._ring.end_episode(env)
                    steps.end_episode(env)

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        """Draw transitions uniformly, with replacement.

        Parameters
        ----------
        batch_size : int
            The number of transitions.
        env : VecNormalize or None, default None
            Normalises the observations, and each reward before it is added to a return.

        Returns
        -------
        ReplayBufferSamples
            Tensors on the buffer's device.
        """
        batch = self._ring.sample(batch_size)
        if self._steps:
            rewards, counts = self._steps.windows(batch.indices)
            powers = self._ring.gamma ** np.arange(self._ring.n_step + 1, dtype=np.float32)
            # The ring's sums cannot be used, since each reward must be clipped before it is added.
            rewards = self._normalize_reward(rewards, env) * powers[:-1]
            within = np.arange(self._ring.n_step) < counts[:, None]
            reward = (rewards * within).sum(axis=1, keepdims=True)
            discounts = [powers[counts, None]]
        else:
            reward, discounts = self._normalize_reward(batch.reward[:, None], env), []
            if self._gives_discounts:
                discounts = [np.full((batch_size, 1), self._ring.gamma, np.float32)]
        columns: list[Any] = [
            self._normalize_obs(batch.obs, env),
            batch.action,
            self._normalize_obs(batch.next_obs, env),
            batch.terminated.astype(np.float32)[:, None],
            reward,
            *discounts,
        ]
        tensors = map(torch.from_numpy, columns)
        on_cpu = self.device.type == "cpu"
        return ReplayBufferSamples(*(tensors if on_cpu else (x.to(self.device) for x in tensors)))

    def reset(self) -> None:
        """Forget every transition."""
        super().reset()
        if self._steps:
            self._steps = StepRewards(self.buffer_size, self.n_envs, self._ring.n_step)
        self._ring, self._last_obs = replay.ReplayBuffer(**self._ring._settings), None


def _global_seed() -> int:
    state: Any = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    words = [*np.ravel(state.get("key", 0)).tolist(), state.get("pos", 0)]
    return int(np.random.SeedSequence(words).generate_state(1)[0])
