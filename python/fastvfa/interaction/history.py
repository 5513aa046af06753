"""The record of a call to `learn`."""

import numpy as np

from fastvfa._arguments import Floats, Integers


class History:
    """The episodes that ended during one call to an agent's `learn`, in order.

    `learn` returns one, and passes it to its callback while it grows. ``len(history)`` is the
    number of episodes.

    Attributes
    ----------
    total_steps : int
        The transitions of the call so far, including those of unfinished episodes.
    seconds : float
        The time that the call has taken so far.

    Examples
    --------
    >>> import fastvfa as fv
    >>> env = fv.envs.MountainCar(max_episode_steps=10)
    >>> history = fv.Sarsa.for_env(env, seed=0).learn(env, 25)
    >>> len(history), history.total_steps
    (2, 25)
    >>> history.returns.tolist(), history.steps.tolist()
    ([-10.0, -10.0], [10, 20])
    """

    def __init__(self) -> None:
        self.total_steps = 0
        self.seconds = 0.0
        self._count = 0
        self._rows = np.empty(0, [("returns", "f8"), ("lengths", "i8"), ("steps", "i8")])

    @property
    def returns(self) -> Floats:
        """The undiscounted return of each episode."""
        return self._rows["returns"][: self._count]

    @property
    def lengths(self) -> Integers:
        """The number of steps in each episode."""
        return self._rows["lengths"][: self._count]

    @property
    def steps(self) -> Integers:
        """The agent's own step count, over all calls, when each episode ended."""
        return self._rows["steps"][: self._count]

    @property
    def steps_per_second(self) -> float:
        """The speed of the call: `total_steps` over `seconds`, or 0 before any time has passed."""
        return self.total_steps / self.seconds if self.seconds else 0.0

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        recent = f", last returns average {self.returns[-100:].mean():.4g}" if len(self) else ""
        return f"<History: {len(self)} episodes in {self.total_steps} steps{recent}>"

    def _extend(self, returns: Floats, lengths: Integers, steps: Integers) -> None:
        end = self._count + len(returns)
        if end > len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty(end, self._rows.dtype)])
        rows = self._rows[self._count : end]
        rows["returns"], rows["lengths"], rows["steps"] = returns, lengths, steps
        self._count = end
