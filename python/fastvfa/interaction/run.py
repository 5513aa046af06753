"""One call to `learn`: its budget, and what happens whenever the loop pauses."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import at_least
from fastvfa.interaction.history import History
from fastvfa.interaction.session import EnvSession
from fastvfa.interaction.training import Training, on_pause
from fastvfa.progress import progress_bar

type Callback = Callable[[History], object]

#: The most steps and the most episodes to take. None is no limit.
type Limits = tuple[int | None, int | None]

# A callback also runs this often, so that it can stop an episode that never ends.
CALLBACK_STEPS = 10_000

UNLIMITED = 2**63 - 1


class Watcher:
    """Looks at a run while the loop pauses, and changes nothing that the learner learns."""

    #: If it is set, the loop also pauses at each multiple of this in the learner's step count.
    period: int | None = None

    def watching(self, history: History) -> AbstractContextManager[object]:
        """Return the context that the whole run takes place in."""
        return nullcontext()

    def learning(self) -> AbstractContextManager[object]:
        """Return the context for a stretch in which the learner changes."""
        return nullcontext()

    def paused(self, history: History, passed_period: bool) -> None:
        """Look at the run so far."""


def read_limits(steps: object, episodes: object, least: int) -> Limits:
    if steps is None and episodes is None:
        raise TypeError("give a number of steps, or of episodes, or both")
    return (
        None if steps is None else at_least(steps, least, "steps"),
        None if episodes is None else at_least(episodes, least, "episodes"),
    )


def budget_for(
    limits: Limits, pause_steps: int = UNLIMITED, pause_episodes: int = UNLIMITED
) -> _core.Budget:
    steps, episodes = [UNLIMITED if limit is None else limit for limit in limits]
    # They are given by position, which is several times quicker.
    return _core.Budget(steps, episodes, UNLIMITED, False, UNLIMITED, pause_steps, pause_episodes)


class Run:
    """A learner's run in a session. A predictor follows `policy`, and an agent's is None."""

    def __init__(
        self,
        learner: Any,
        session: EnvSession,
        policy: Any,
        limits: Limits,
        callback: Callback | None,
        watchers: Sequence[Watcher],
    ) -> None:
        self._learner, self._session, self._policy = learner, session, policy
        self._limits, self._callback, self._watchers = limits, callback, watchers
        self._training: Training = learner._training
        self._history, self._monitor = History(), _core.Monitor()
        self._periods = [watcher.period for watcher in watchers if watcher.period]
        if callback is not None:
            self._periods.append(CALLBACK_STEPS)
        self._started = time.perf_counter()

    def finish(self, progress: bool | None) -> History:
        """Learn until a limit is reached, or the callback stops the run."""
        history, (steps, episodes) = self._history, self._limits
        total, unit = (episodes, "episode") if steps is None else (steps, "step")
        with self._training.one_thread(), progress_bar(total, unit, progress) as bar:
            try:
                # In reverse, so that they finish in their own order.
                watching = [watcher.watching(history) for watcher in reversed(self._watchers)]
                _within(watching, lambda: self._loop(bar))
            finally:
                # This comes after the checkpoint of an interrupted run, which has to hold the
                # waiting transitions as an unbroken run would have them.
                self._training.catch_up(self._learner)
        return history

    def _loop(self, bar: Any) -> None:
        history, training, learner = self._history, self._training, self._learner
        training.left, stops = self._limits, False
        while not stops and 0 not in self._left():
            on_pause.get()()
            seen = len(history)
            before = self._learning(self._advance)
            if bar is not None:
                done = len(history) if self._limits[0] is None else history.total_steps
                if bar.update(done - bar.n) and history.total_steps:
                    bar.set_postfix_str(history._recent_score())
            for watcher in self._watchers:
                watcher.paused(history, _passed(watcher.period, before, learner.steps))
            if self._callback is not None:
                is_due = _passed(CALLBACK_STEPS, before, learner.steps)
                stops = self._call_back(self._callback, seen, is_due)
        self._learning(self._close)

    def _learning[T](self, work: Callable[[], T]) -> T:
        return _within([watcher.learning() for watcher in self._watchers], work)

    def _left(self) -> Limits:
        steps, episodes = self._limits
        return (
            None if steps is None else steps - self._history.total_steps,
            None if episodes is None else episodes - len(self._history),
        )

    def _advance(self) -> int:
        """Run the loop until it pauses, and return the learner's step count from before."""
        self._training.prepare(self._learner, self._session, self._policy)
        before: int = self._learner.steps
        pause = min([UNLIMITED, *[period - before % period for period in self._periods]])
        budget = budget_for(self._left(), pause, UNLIMITED if self._callback is None else 1)
        done = self._training.advance(self._learner, self._policy, budget, self._monitor)
        self._history._add(done, before)
        self._training.left = self._left()
        self._take_readings()
        return before

    def _close(self) -> None:
        self._training.left = 0, 0
        if self._training.has_several:
            self._training.catch_up(self._learner)
            self._take_readings()

    def _take_readings(self) -> None:
        self._history._read(self._monitor, self._learner._uses_actions)
        self._history.seconds = time.perf_counter() - self._started

    def _call_back(self, callback: Callback, seen: int, is_due: bool) -> bool:
        """Call it for each new episode, though several environments may have ended one at once."""
        history, count = self._history, len(self._history)
        try:
            for shown in range(seen + 1, count + 1) or [count] * is_due:
                history._count = shown
                verdict = callback(history)
                if isinstance(verdict, bool | np.bool_) and verdict:
                    return True
        finally:
            history._count = count
        return False


def _within[T](contexts: list[AbstractContextManager[object]], work: Callable[[], T]) -> T:
    if not contexts:  # A call to `learn` may be for one short episode, so this saving counts.
        return work()
    with ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context)
        return work()


def _passed(period: int | None, before: int, after: int) -> bool:
    return period is not None and after // period > before // period
