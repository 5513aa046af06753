"""Keeping a learner's file up to date while it learns."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fastvfa.interaction.history import History
from fastvfa.interaction.run import Watcher
from fastvfa.saving.atomic import check_writable, remove_scratch_files
from fastvfa.signals import cleanup_on_termination, signals_postponed

type Location = str | os.PathLike[str]

#: The seconds between saves, and before the first if there is no file yet.
INTERVAL, FIRST_INTERVAL = 60.0, 1.0

#: However slow a save is, it takes no more than this share of the time.
LARGEST_SHARE = 0.05


def read_location(given: object, name: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be a path or None, got {type(given).__name__}")
    if not os.fspath(given):
        raise ValueError(f"{name} is empty; expected a path")
    return Path(given)


class Checkpoints(Watcher):
    """Saves about once a minute, at the end, and when a signal stops the run."""

    def __init__(self, path: Location, learner: Any) -> None:
        self._name = read_location(path, "checkpoint")
        self.path, self._learner = check_writable(path), learner
        self._due = time.monotonic() + min(
            INTERVAL, INTERVAL if self.path.exists() else FIRST_INTERVAL
        )
        self._is_whole = True  # false from the start of an update until it has finished

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def watching(self, history: History) -> Iterator[None]:
        remove_scratch_files(self.path)
        with cleanup_on_termination():
            try:
                yield
                self._save()
            except KeyboardInterrupt as interrupt:
                if self._is_whole:
                    with suppress(KeyboardInterrupt):
                        self._save()
                    interrupt.add_note(f"after {self._learner.steps:,} steps; saved {self._name}")
                raise

    @contextmanager
    def learning(self) -> Iterator[None]:
        # Python code may run in the middle of an update, where Ctrl-C would leave it half made.
        with signals_postponed(unless_repeated=True):
            self._is_whole = False
            yield
            self._is_whole = True

    def paused(self, history: History, passed_period: bool) -> None:
        if not self.is_due():
            return
        try:
            self._save()
        except OSError as error:  # A disk that is full for a while should not end a long run.
            self._due = time.monotonic() + INTERVAL
            warnings.warn(f"could not save {self._name}, and will try again: {error}", stacklevel=6)

    def _save(self) -> None:
        started, training = time.monotonic(), self._learner._training
        with signals_postponed():
            training.is_checkpoint = True
            try:
                self._learner.save(self.path)
            finally:
                training.is_checkpoint = False
        now = time.monotonic()
        self._due = now + max(INTERVAL, (now - started) * (1 / LARGEST_SHARE - 1))
