"""The record of a call to `learn`."""

import math
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers

# The columns of the table that has a row for each window. The first two are sums up to its end.
STEPS, REWARD, TD_ERROR, VALUE, STEP_SIZE, EXPLORATION, OPTIMISM = range(7)

EPISODE = np.dtype([("returns", "f8"), ("lengths", "i8"), ("steps", "i8")])


class History:
    """The episodes that ended during one call to `learn`, and how learning went, by window.

    `learn` returns one, and passes it to its callback while it grows. ``len(history)`` is the
    number of episodes, which are listed in order. In a continuing task there are none, and
    `reward_rate` and `reward_rates` show how the agent did.

    The call's steps are split into at most 1,000 windows, which end at `window_steps`. For each
    there is an entry in `reward_rates`, `td_errors`, `mean_values`, `step_sizes`, `explorations`
    and `optimism`.

    Attributes
    ----------
    total_steps : int
        The transitions of the call so far, including those of unfinished episodes.
    seconds : float
        The time that the call has taken so far.

    Notes
    -----
    The n-step, λ-return, Monte Carlo, batch least-squares, `DQN` and `PQN` methods learn from a
    transition later, so their `td_errors` are one-step errors and not a training loss. `LSTD` and
    `LSPI` report on their latest solution, which they renew as the data grow by half. `DQN` counts
    its network as zero until ``learning_starts``.

    `SwiftTD` and `SwiftSarsa` report the single step size that would move the state's value as far
    as theirs do. With a default ``alpha``, a method that waits for returns has no step size until
    its first update. With ``n_outputs``, errors and values are means over the outputs. In a vector
    environment, a transition counts in the window in which it is learned, so a callback may see NaN
    in the latest windows.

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

    With γ = 0.5 its value is 4, so the TD error falls to zero as the value rises to that.

    >>> history = fv.TD(fv.OneHot(1), gamma=0.5, alpha=1, lam=0).learn(env, 4)
    >>> history.td_errors.tolist(), history.step_sizes.tolist()
    ([2.0, 1.0, 0.5, 0.25], [1.0, 1.0, 1.0, 1.0])
    """

    def __init__(self) -> None:
        self.total_steps = 0
        self.seconds = 0.0
        self._count = 0
        self._rows = np.empty(0, EPISODE)
        self._start = 0  # the agent's own step count when the call began
        self._reward = 0.0
        self._windows = np.empty((0, OPTIMISM + 1))
        self._scores: list[tuple[int, float]] = []  # each with the agent's step count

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
    def td_errors(self) -> Floats:
        """The mean absolute TD error of each window's transitions, in the rewards' units.

        It is the δ that `update` would return. A method that learns later, such as Monte Carlo,
        `DQN` or `LSPI`, gives the one-step error of each new transition, under the values that it
        was acting by.
        """
        return self._windows[:, TD_ERROR]

    @property
    def mean_values(self) -> Floats:
        """The mean value of the states that each window visited, as they were reached.

        For an agent, that is the value of the best legal action.
        """
        return self._windows[:, VALUE]

    @property
    def step_sizes(self) -> Floats:
        """The mean α or learning rate that each window used. Least squares has none, so NaN."""
        return self._windows[:, STEP_SIZE]

    @property
    def explorations(self) -> Floats:
        """The ε at the end of each window, or a softmax's temperature. NaN for a predictor."""
        return self._windows[:, EXPLORATION]

    @property
    def optimism(self) -> Floats:
        """What optimism was taking from each reward, at the end of each window.

        That margin draws an optimistic agent to what it has neglected, besides its ε. It is 0 once
        the search is over and for any other agent, and NaN for a predictor.
        """
        return self._windows[:, OPTIMISM]

    @property
    def scores(self) -> Floats:
        """The mean return of the greedy policy, at each evaluation that `eval_every` asked for."""
        return np.array([score for _, score in self._scores], np.float64)

    @property
    def score_steps(self) -> Integers:
        """The agent's own step count, over all calls, at each of the `scores`."""
        return np.array([step for step, _ in self._scores], np.int64)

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
        # A pickle from an earlier release has no record of the rewards, or of anything else.
        vars(self).update(vars(History()) | {"_reward": math.nan} | state)
        if "_totals" in state:
            window, totals = vars(self).pop("_window"), [*vars(self).pop("_totals"), self._reward]
            steps = np.minimum(range(window, self.total_steps + window, window), self.total_steps)
            self._windows = np.full((len(steps), OPTIMISM + 1), np.nan)
            self._windows[:, STEPS], self._windows[:, REWARD] = steps, totals[: len(steps)]

    def _cumulative(self) -> tuple[Integers, Floats]:
        """Return the step count and the sum of the rewards, at the start and after each window."""
        steps, totals = np.vstack([[0, 0], self._windows[:, [STEPS, REWARD]]]).T
        return self._start + steps.astype(np.int64), totals

    def _recent_rate(self) -> float:
        """Return the reward per step in about the last tenth of the call."""
        steps, totals = self._cumulative()
        first = (len(steps) - 1) * 9 // 10
        return float((totals[-1] - totals[first]) / (steps[-1] - steps[first]))

    def _recent_score(self) -> str:
        """Return what a progress bar shows."""
        greedy = f", greedy {self._scores[-1][1]:.4g}" if self._scores else ""
        if len(self):
            return f"return {self.returns[-100:].mean():.4g}{greedy}"
        return f"reward per step {self._recent_rate():.4g}{greedy}"

    def _read(self, monitor: _core.Monitor, explores: bool) -> None:
        """Copy the monitor's windows, which the loop goes on changing."""
        self._reward, self._windows = monitor.reward, monitor.table()
        if not explores:
            self._windows[:, EXPLORATION:] = np.nan

    def _add(self, done: dict[str, Any], steps_before: int) -> None:
        """Take in what the loop did, which began when the agent had taken `steps_before`."""
        if not self.total_steps:
            self._start = steps_before
        self._extend(done["returns"], done["lengths"], steps_before + done["ends"])
        self.total_steps += done["steps"]

    def _extend(self, returns: Floats, lengths: Integers, steps: Integers) -> None:
        end = self._count + len(returns)
        if end > len(self._rows):
            earlier, self._rows = self._rows, np.empty(len(self._rows) + end, EPISODE)
            self._rows[: len(earlier)] = earlier
        rows = self._rows[self._count : end]
        rows["returns"], rows["lengths"], rows["steps"] = returns, lengths, steps
        self._count = end
