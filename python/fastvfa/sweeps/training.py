"""Training a learner for its budget, in one call to `learn`.

Scores are taken while the loop pauses. Several shorter calls would not do, since in many
environments the end of a call changes how transitions are batched.
"""

import math
from collections.abc import Callable
from typing import Any

from fastvfa.interaction.history import History
from fastvfa.interaction.run import Watcher
from fastvfa.sweeps.curves import Budget


class Trainer(Watcher):
    """Takes the score at each mark, and stops a run whose episode does not end."""

    def __init__(
        self, learner: Any, budget: Budget, max_steps: int, score: Callable[[Any], None] | None
    ) -> None:
        self._learner, self._budget, self._max_steps, self._score = (
            learner,
            budget,
            max_steps,
            score,
        )
        self._marks: list[float] = budget.marks[::-1].tolist() if score else []

    def train(self, env: Any, **options: Any) -> History:
        options[self._budget.unit] = self._budget.size
        if self._budget.unit == "steps" and self._score:
            # The loop counts a period from the learner's first step, which may be before this run.
            self._watch(math.gcd(int(self._marks[-1]), self._learner.steps))
        elif self._score:
            options["callback"] = self._after_episode
        elif self._budget.unit == "episodes":
            self._watch(self._max_steps)
        history: History = self._learner.learn(env, options.pop("steps", None), **options)
        self._score_up_to(math.inf, leaving=0)
        return history

    def _watch(self, period: int) -> None:
        """Join the next run. `learn` takes no watcher, and a subclass's `learn` must still run."""
        learner, self.period = self._learner, period

        def run(*arguments: Any, **options: Any) -> Any:
            del learner._run
            return learner._run(*arguments, **options | {"scorer": self})

        learner._run = run

    def paused(self, history: History, passed_period: bool) -> None:
        if self._score:
            self._score_up_to(history.total_steps)
        elif passed_period:
            self._check_episodes_end(history)

    def _after_episode(self, history: History) -> None:
        if history.total_steps >= self._max_steps:
            self._check_episodes_end(history)
        self._score_up_to(len(history))

    def _score_up_to(self, done: float, leaving: int = 1) -> None:
        """The last mark is left until `learn` has returned, and no transition waits any more."""
        while self._score and len(self._marks) > leaving and self._marks[-1] <= done:
            self._marks.pop()
            self._score(self._learner)

    def _check_episodes_end(self, history: History) -> None:
        last_end = history.steps[-1] - history._start if len(history) else 0
        if history.total_steps - last_end >= self._max_steps:
            raise ValueError(
                f"a run took {self._max_steps:,} steps without ending an episode; give steps in "
                "place of episodes, give the environment a time limit, or raise max_steps"
            )
