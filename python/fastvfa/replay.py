"""Replay buffers, for any training loop."""

from dataclasses import dataclass
from inspect import cleandoc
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
    """Transitions drawn from a replay buffer.

    The arrays are new and contiguous, so ``torch.from_numpy`` takes them without a copy. Each
    transition starts a window of up to `n_step` steps, which is shorter at the end of an episode
    and for the newest transitions. Its target is ``reward + discount * v(next_obs)``.

    Attributes
    ----------
    obs : ndarray of shape (n, ...)
        The observation at the start of the window.
    action : ndarray of shape (n, ...)
        The action taken there.
    reward : ndarray of shape (n,)
        The discounted sum of the window's rewards, as float32.
    next_obs : ndarray of shape (n, ...)
        The observation after the window's last step.
    discount : ndarray of shape (n,)
        The buffer's `gamma` to the power of the window's length, or 0 after termination, as
        float32.
    terminated : ndarray of shape (n,)
        Whether the episode terminated at the window's last step.
    next_mask : ndarray of shape (n, n_actions) or None
        The legal actions in `next_obs`. None if the buffer was never given a mask.
    indices : ndarray of shape (n,)
        The slots in the buffer, for `PrioritizedReplayBuffer.update_priorities`.
    weights : ndarray of shape (n,)
        The importance weights, as float32. They are all 1 without priorities.

    Examples
    --------
    >>> import fastvfa as fv
    >>> buffer = fv.ReplayBuffer(10, (2,), gamma=0.5)
    >>> buffer.add([0, 0], 1, 3.0, [0, 1])
    >>> batch = buffer.sample(1)
    >>> next_value = 10.0
    >>> (batch.reward + batch.discount * next_value).tolist()
    [8.0]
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
    """A ring of the latest transitions, from which batches are drawn uniformly.

    ``len(buffer)`` is the number of transitions that it holds. The parameters are also read-only
    attributes.

    Parameters
    ----------
    capacity : int
        The most transitions that it keeps, over all environments. A new one replaces the oldest.
    obs_shape : int or tuple of int
        The shape of one observation; ``()`` for a single number.
    obs_dtype : dtype, default float32
        The type in which observations are stored and returned.
    action_shape : int or tuple of int, default ()
        The shape of one action.
    action_dtype : dtype, default int64
        The type in which actions are stored and returned.
    n_step : int, default 1
        The most rewards that a sampled return sums. Above 1, each `obs` must be the `next_obs`
        before it, unless the episode has ended.
    gamma : float, default 0.99
        The discount, from 0 to 1.
    n_envs : int or None, default None
        The number of environments. If it is given, every argument of `add` has a leading axis of
        this length, and each environment's episodes are followed separately.
    frame_stack : int, default 1
        The number of frames along the first axis of `obs_shape`, oldest first. Where observations
        exceed 128 bytes, a frame that consecutive ones share is stored once.
    seed : int or None, default None
        The seed of the samples. None takes one from the operating system.

    Notes
    -----
    Memory is taken as the buffer fills, and saving or loading needs as much again. An observation
    of more than 128 bytes is stored once, if it is also the `next_obs` of the transition before.
    With ``frame_stack=4``, a million transitions of ``(4, 84, 84)`` bytes take 7.3 GB, in episodes
    of 500 steps. Frames are shared only after their bytes have been compared. So transitions that
    do not follow each other cost more memory, but come back whole.

    A bad transition raises ``ValueError`` or ``TypeError``, and nothing of that call is stored.
    That covers NaN, infinities, and a value that an integer type would change, such as 0.5 or 256
    for ``uint8``.

    Calls keep the GIL, so threads can share a buffer. A call that has to convert its arguments may
    release it, and a second thread then gets a ``RuntimeError``.

    References
    ----------
    Lin (1992). Self-improving reactive agents based on reinforcement learning, planning and
    teaching. Machine Learning 8.

    Examples
    --------
    >>> import fastvfa as fv
    >>> buffer = fv.ReplayBuffer(1_000, (2,), n_step=2, gamma=0.5, seed=0)
    >>> buffer.add([0, 0], 1, 4.0, [0, 1])
    >>> buffer.add([0, 1], 0, 2.0, [1, 1], terminated=True)
    >>> batch = buffer.sample(100)
    >>> batch.obs.shape
    (100, 2)
    >>> sorted(set(batch.reward.tolist()))  # 2, and 4 + 0.5 * 2
    [2.0, 5.0]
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

    add = _core.documented(
        _core.ReplayBuffer.add,
        cleandoc(
            """Store one transition, or with `n_envs` one for each environment.

            With `n_envs`, every argument has a leading axis for the environments. If any value is
            refused, nothing of the call is stored.

            Parameters
            ----------
            obs : array-like
                The observation, of shape `obs_shape`.
            action : array-like
                The action taken, of shape `action_shape`.
            reward : float or array-like
                The reward that followed.
            next_obs : array-like or None
                The observation that followed. Without `n_envs`, it may be None on termination.
            terminated : bool or array-like, default False
                Whether the episode reached a terminal state, so that nothing is bootstrapped.
            truncated : bool or array-like, default False
                Whether the episode was cut short, so that `next_obs` still has a value.
            next_mask : array-like of bool or None, default None
                The legal actions in `next_obs`, along the last axis.
            valid : bool or array-like or None, default None
                False leaves a transition out, such as the step that a Gymnasium vector
                environment spends on a reset. None stores them all.
            """
        ),
    )
    extend = _core.documented(
        _core.ReplayBuffer.extend,
        cleandoc(
            """Store consecutive steps, as a call of `add` for each would.

            Every argument has a first axis for time, and then one for the environments if the
            buffer has `n_envs`. If any value is refused, nothing of the call is stored.

            Parameters
            ----------
            obs, action, reward, next_obs : array-like
                As for `add`, for each step.
            terminated, truncated : bool or array-like, default False
                As for `add`, for each step.
            next_mask : array-like of bool or None, default None
                As for `add`, for each step.
            valid : bool or array-like or None, default None
                As for `add`, for each step.
            """
        ),
    )
    sample = _core.documented(
        _core.ReplayBuffer._sample,
        cleandoc(
            """Draw transitions uniformly, with replacement.

            Parameters
            ----------
            n : int
                The number of transitions, which may exceed the number stored.

            Returns
            -------
            ReplayBatch
                The transitions, with their n-step returns.
            """
        ),
    )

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
        """Treat the latest transition as truncated, so that the next one starts an episode.

        Call it when you reset an environment before its episode has ended.

        Parameters
        ----------
        env : int or None, default None
            The index of the environment. None ends the episode of every environment.
        """
        for stream in range(self.n_envs or 1) if env is None else [_core.read_integer(env, "env")]:
            self._end_episode(stream)

    def _state(self, data: bool | None = True) -> State:
        return self._get_state(data)

    def _restore(self, state: State) -> None:
        self._set_state(state)


class PrioritizedReplayBuffer(ReplayBuffer):
    """A replay buffer that draws transitions in proportion to their priorities.

    A transition of priority p is drawn with a probability proportional to ``(p + eps) ** alpha``.
    A new transition gets the greatest priority so far.

    Parameters
    ----------
    capacity : int
        The most transitions that it keeps, over all environments.
    obs_shape : int or tuple of int
        The shape of one observation; ``()`` for a single number.
    alpha : float, default 0.6
        How strongly priorities count, from 0 to 4. At 0 the draws are uniform.
    eps : float, default 1e-6
        Added to each priority, so that a transition with no error can still be drawn.
    **settings
        The other keyword arguments of `ReplayBuffer`.

    Notes
    -----
    With N transitions, one that is drawn with probability P has the weight (N·P)^−β, divided by the
    greatest weight in the whole buffer. An index names a slot, so update a priority before a new
    transition takes that slot.

    References
    ----------
    Schaul, Quan, Antonoglou and Silver (2016). Prioritized experience replay. ICLR.

    Examples
    --------
    >>> import fastvfa as fv
    >>> buffer = fv.PrioritizedReplayBuffer(1_000, (), eps=0, seed=0)
    >>> buffer.extend([0, 1], [0, 0], [0.0, 1.0], [1, 2])
    >>> buffer.update_priorities([0, 1], [0.0, 4.0])
    >>> buffer.sample(3).indices.tolist()
    [1, 1, 1]
    """

    alpha = Setting[float]()
    eps = Setting[float]()

    sample = _core.documented(
        _core.ReplayBuffer._sample_by_priority,
        cleandoc(
            """Draw transitions by priority, with replacement.

            Parameters
            ----------
            n : int
                The number of transitions, which may exceed the number stored.
            beta : float, default 0.4
                How much of the sampling bias the weights undo, from 0 (none) to 1 (all).

            Returns
            -------
            ReplayBatch
                The transitions. Their `weights` are ``(N * P) ** -beta``, divided by the greatest
                such weight in the whole buffer. N is the number of transitions stored, and P the
                probability of drawing this one.
            """
        ),
    )
    update_priorities = _core.documented(
        _core.ReplayBuffer._update_priorities,
        cleandoc(
            """Set the priorities of transitions that were sampled.

            Parameters
            ----------
            indices : array-like of shape (n,)
                The `indices` of a batch. They name slots, so use them before new transitions
                replace those.
            priorities : array-like of shape (n,) or (n, 1)
                Numbers of at least 0, such as absolute TD errors. The buffer applies `eps` and
                `alpha` itself.
            """
        ),
    )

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
