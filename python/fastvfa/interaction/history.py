"""The record of a call to `learn`."""

import math
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers

MOST_WINDOWS = 1000


class History:
    """The episodes that ended during one call to an agent's `learn`, and its reward per step.

    `learn` returns one, and passes it to its callback while it grows. ``len(history)`` is the
    number of episodes, which are listed in order. In a continuing task there are none, and
    `reward_rate` and `reward_rates` show how the agent did.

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

    This task pays 2 on every step, and never ends.

    >>> env = fv.FiniteMDP([[[1.0]]], [[2.0]])
    >>> history = fv.Sarsa.for_env(env, seed=0).learn(env, 5_000)
    >>> history
    <History: no episode ended in 5000 steps, reward per step 2, lately 2>
    >>> history.window_steps[:3].tolist(), history.reward_rates[:3].tolist()
    ([10, 20, 30], [2.0, 2.0, 2.0])
    """

    def __init__(self) -> None:
        self.total_steps = 0
        self.seconds = 0.0
        self._count = 0
        self._rows = np.empty(0, [("returns", "f8"), ("lengths", "i8"), ("steps", "i8")])
        self._start = 0  # the agent's own step count when the call began
        self._reward = 0.0
        self._window = 1
        self._totals: list[float] = []  # the sum of the rewards up to the end of each full window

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
    def reward_rate(self) -> float:
        """The mean reward per step of the call, with unfinished episodes; NaN before any step."""
        return self._reward / self.total_steps if self.total_steps else math.nan

    @property
    def reward_rates(self) -> Floats:
        """The mean reward per step in each window of the call.

        There are at most 1,000 windows. Their length is a power of ten, which grows with the call,
        and the last may be shorter.
        """
        steps, totals = self._cumulative()
        return np.diff(totals) / np.diff(steps)

    @property
    def window_steps(self) -> Integers:
        """The agent's own step count, over all calls, at the end of each window."""
        return self._cumulative()[0][1:]

    @property
    def steps_per_second(self) -> float:
        """The speed of the call: `total_steps` over `seconds`, or 0 before any time has passed."""
        return self.total_steps / self.seconds if self.seconds else 0.0

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        if not len(self) and not math.isnan(self.reward_rate):
            return (
                f"<History: no episode ended in {self.total_steps} steps, "
                f"reward per step {self.reward_rate:.4g}, lately {self._recent_rate():.4g}>"
            )
        recent = f", last returns average {self.returns[-100:].mean():.4g}" if len(self) else ""
        return f"<History: {len(self)} episodes in {self.total_steps} steps{recent}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release has no record of the rewards.
        vars(self).update(vars(History()) | {"_reward": math.nan} | state)

    def _cumulative(self) -> tuple[Integers, Floats]:
        """Return the step count and the sum of the rewards, at the start and after each window."""
        steps, totals = np.arange(len(self._totals) + 1) * self._window, [0.0, *self._totals]
        if steps[-1] < self.total_steps and not math.isnan(self._reward):
            steps, totals = np.append(steps, self.total_steps), [*totals, self._reward]
        return self._start + steps, np.array(totals)

    def _recent_rate(self) -> float:
        """Return the reward per step in about the last tenth of the call."""
        steps, totals = self._cumulative()
        first = (len(steps) - 1) * 9 // 10
        return float((totals[-1] - totals[first]) / (steps[-1] - steps[first]))

    def _reward_sum(self, more_steps: int) -> _core.RewardSum:
        """Make room for this many more steps, and return the sum for the loop to carry on."""
        while self.total_steps + more_steps > MOST_WINDOWS * self._window:
            self._window, self._totals = 10 * self._window, self._totals[9::10]
        left = self._window - self.total_steps % self._window
        return _core.RewardSum(self._reward, self._window, left)

    def _add(self, done: dict[str, Any], steps_before: int) -> None:
        """Take in what the loop did, which began when the agent had taken `steps_before`."""
        if not self.total_steps:
            self._start = steps_before
        self._extend(done["returns"], done["lengths"], steps_before + done["ends"])
        self.total_steps += done["steps"]
        self._reward = done["reward"]
        self._totals += done["window_totals"]

    def _extend(self, returns: Floats, lengths: Integers, steps: Integers) -> None:
        end = self._count + len(returns)
        if end > len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty(end, self._rows.dtype)])
        rows = self._rows[self._count : end]
        rows["returns"], rows["lengths"], rows["steps"] = returns, lengths, steps
        self._count = end
