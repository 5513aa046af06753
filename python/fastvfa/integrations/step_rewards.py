"""The single rewards behind the n-step returns of a replay buffer."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastvfa.replay import ReplayBuffer

# Each row of a saved buffer starts with these. `last` is twice the slot where its window ends,
# plus 1 if the episode terminated there.
_SAVED_RETURN = np.dtype([("reward", "=f4"), ("discount", "=f4"), ("last", "=u4")])


class StepRewards:
    """Keeps each reward of a ring whose environments all add a row at every step.

    The ring keeps only the sum of each window, which is not enough to clip the rewards in it.

    Parameters
    ----------
    size : int
        The number of steps that the ring keeps.
    n_envs : int
        The number of rows in a step.
    n_steps : int
        The most rewards in a window.

    Examples
    --------
    >>> steps = StepRewards(10, 1, 2)
    >>> for reward in (1.0, 2.0, 3.0):
    ...     steps.add(np.array([reward]), np.array([False]))
    >>> rewards, counts = steps.windows(np.array([1]))
    >>> rewards.tolist(), counts.tolist()
    ([[2.0, 3.0]], [2])
    """

    def __init__(self, size: int, n_envs: int, n_steps: int) -> None:
        self._rewards = np.zeros((size, n_envs), np.float32)
        self._ends = np.zeros((size, n_envs), bool)
        self._offsets = np.arange(n_steps) * n_envs
        self._newest = size - 1

    @classmethod
    def of_ring(cls, ring: ReplayBuffer) -> Self:
        """Work the rewards out from a ring's sums, to within the rounding of those.

        Parameters
        ----------
        ring : ReplayBuffer
            A buffer whose `n_step` is above 1.

        Returns
        -------
        StepRewards
            As if it had been given the same rows.
        """
        n_envs, n_steps, gamma = ring.n_envs or 1, ring.n_step, ring.gamma
        size, kept, state = ring.capacity // n_envs, len(ring) // n_envs, ring._state()
        steps = cls(size, n_envs, n_steps)
        if not kept:
            return steps
        added = int(np.ravel(state["replay.added"])[0]) // n_envs
        order = np.arange(added - kept, added) % size
        rows = state["replay.rows"].view(np.uint8).reshape(kept, n_envs, -1)
        returns = rows[order, :, : _SAVED_RETURN.itemsize].copy().view(_SAVED_RETURN)[..., 0]
        counts = (returns["last"].astype(int) // 2 // n_envs - order[:, None]) % size + 1

        # A reward is its own sum less γ times the next sum. If the next window ends a step later,
        # that took away too much: γⁿ times the reward n steps on, which the loop puts back.
        rewards = returns["reward"].astype(np.float64)
        rewards[:-1] -= gamma * rewards[1:] * (counts[:-1] > 1)
        factors = np.zeros_like(rewards)
        factors[:-1] = gamma**n_steps * ((counts[:-1] == n_steps) & (counts[1:] == n_steps))
        reach = n_steps
        while reach < kept:
            rewards[:-reach] += factors[:-reach] * rewards[reach:]
            factors[:-reach] *= factors[reach:]
            reach *= 2

        steps._rewards[order], steps._ends[order], steps._newest = rewards, counts == 1, order[-1]
        # An episode that is still going has rows whose windows are open.
        steps._ends[order[-1]] = state["replay.streams"].reshape(n_envs, n_steps)[:, 1] < 0
        return steps

    def add(self, reward: NDArray[Any], ended: NDArray[np.bool_]) -> None:
        """Store one step.

        Parameters
        ----------
        reward, ended : ndarray of shape (n_envs,)
            Each environment's reward, and whether its episode ended.
        """
        self._newest = (self._newest + 1) % len(self._rewards)
        self._rewards[self._newest], self._ends[self._newest] = reward, ended

    def end_episode(self, env: int) -> None:
        """Take an environment's newest row as the last of its episode.

        Parameters
        ----------
        env : int
            The environment.
        """
        self._ends[self._newest, env] = True

    def windows(self, slots: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[Any]]:
        """Look up the rewards that follow some rows.

        Parameters
        ----------
        slots : ndarray of shape (n,)
            The `indices` of a sample from the ring.

        Returns
        -------
        rewards : ndarray of shape (n, n_steps)
            The rewards from each row on.
        counts : ndarray of shape (n,)
            How many of them are in the window, which stops at the end of an episode and at the
            newest row.
        """
        size, n_envs = self._rewards.shape
        places = slots[:, None] + self._offsets
        ends = self._ends.take(places, mode="wrap")
        ends[:, -1] = True
        later_steps = (self._newest - slots // n_envs) % size
        counts = np.minimum(ends.argmax(axis=1), later_steps) + 1
        return self._rewards.take(places, mode="wrap"), counts
