"""Writing a run's history for TensorBoard while it grows."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from fastvfa._arguments import import_extra
from fastvfa.interaction.checkpoints import Checkpoints, Location, read_location
from fastvfa.interaction.history import History
from fastvfa.interaction.run import Watcher

#: The seconds between writes.
INTERVAL = 2.0

#: The tag of each of the history's series by window.
TAGS = {
    "reward_rates": "train/reward_rate",
    "td_errors": "learning/td_error",
    "mean_values": "learning/mean_value",
    "step_sizes": "learning/step_size",
    "explorations": "learning/exploration",
    "optimism": "learning/optimism",
}


class TensorBoardLog(Watcher):
    """Writes each window once, at the learner's own step count, by TensorBoard's own writer."""

    def __init__(self, folder: Location, learner: Any, checkpoints: Checkpoints | None) -> None:
        self._folder = read_location(folder, "log")
        import_extra("tensorboard", "tensorboard")
        self._files = import_extra("tensorboard.summary.writer.event_file_writer", "tensorboard")
        self._events = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard")
        if checkpoints and self._folder.resolve().is_relative_to(checkpoints.path):
            raise ValueError(f"checkpoint is {checkpoints.path}, which log needs as a folder")
        if self._folder.exists() and not self._folder.is_dir():
            raise NotADirectoryError(f"cannot log to {self._folder}: it is not a folder")
        self._folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            raise PermissionError(f"cannot log to {self._folder}: it is read-only")
        self._checkpoints, self._due = checkpoints, time.monotonic() + INTERVAL
        self._written, self._scores_written = learner.steps, 0

    @contextmanager
    def watching(self, history: History) -> Iterator[None]:
        # An absolute path, since the writer would take a name such as s3://… for an address.
        with closing(self._files.EventFileWriter(str(self._folder.resolve()))) as self._writer:
            # This tells TensorBoard to drop what a killed run wrote after its last checkpoint.
            self._add(self._written + 1, session_log={"status": "START"})
            try:
                yield
            finally:
                self._write(history, is_last=True)

    def paused(self, history: History, passed_period: bool) -> None:
        # A resumed run starts from the checkpoint, so the curves should reach that far.
        if time.monotonic() >= self._due or (self._checkpoints and self._checkpoints.is_due()):
            self._write(history, is_last=False)
            self._due = time.monotonic() + INTERVAL

    def _write(self, history: History, is_last: bool) -> None:
        steps, count = history.window_steps.tolist(), len(history.window_steps)
        if not is_last:  # The last window that has been learned from may still grow.
            count = int(np.flatnonzero(~np.isnan(history.td_errors)).max(initial=0))
        series = {tag: getattr(history, name) for name, tag in TAGS.items()}
        points: dict[int, dict[str, float]] = {}
        for at in range(np.searchsorted(steps, self._written, side="right"), count):
            points[steps[at]] = point = {tag: values[at] for tag, values in series.items()}
            first, last = np.searchsorted(history.steps, [self._written, steps[at]], side="right")
            if last > first:
                point["train/return"] = history.returns[first:last].mean()
                point["train/episode_length"] = history.lengths[first:last].mean()
            self._written = steps[at]
        for step, score in [*zip(history.score_steps.tolist(), history.scores, strict=True)][
            self._scores_written :
        ]:
            points.setdefault(step, {})["eval/return"] = score
        self._scores_written = len(history.scores)
        for step in sorted(points):
            known = [(tag, value) for tag, value in points[step].items() if not math.isnan(value)]
            self._add(step, summary={"value": [{"tag": t, "simple_value": v} for t, v in known]})
        self._writer.flush()

    def _add(self, step: int, **content: Any) -> None:
        self._writer.add_event(self._events.Event(wall_time=time.time(), step=step, **content))
