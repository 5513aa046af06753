"""What the runs of one sweep share, in whichever thread or process they are made."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

from fastvfa.envs import make
from fastvfa.sweeps.registrations import Registrations


class Brake:
    """Stops the runs on this process's threads when a sweep ends, which joblib does not do."""

    def __init__(self) -> None:
        self.applied, self._running, self._changed = False, 0, threading.Condition()

    def __reduce__(self) -> tuple[type[Brake], tuple[()]]:
        return Brake, ()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._changed:
            self.check()
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def check(self) -> None:
        if self.applied:
            raise InterruptedError("the sweep has stopped")

    def apply(self) -> None:
        with self._changed:
            self.applied = True
            self._changed.wait_for(lambda: self._running == 0)


class NativeEnvs(threading.local):
    """Each thread's native environments, since making one can take longer than a short run.

    A seed decides everything that such an environment does next, so no run can affect another.
    """

    def __init__(self) -> None:
        self._made: dict[tuple[str, str], Any] = {}
        self._recordings: dict[str, tuple[int, Any]] = {}

    def __reduce__(self) -> tuple[type[NativeEnvs], tuple[()]]:
        return NativeEnvs, ()

    def get(self, id: str, purpose: str) -> Any:
        if (id, purpose) not in self._made:
            self._made[id, purpose] = make(id)
        return self._made[id, purpose]

    def recording[T](self, id: str, seed: int, record: Callable[[], T]) -> T:
        """Keep only the last seed's, since a sweep runs all its points for one seed at a time."""
        if id not in self._recordings or self._recordings[id][0] != seed:
            self._recordings[id] = seed, record()
        return cast(T, self._recordings[id][1])


@dataclass(frozen=True)
class Shared:
    is_kept: bool = False  # whether the runs go into a folder
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells one sweep from another
    brake: Brake = field(default_factory=Brake)
    envs: NativeEnvs = field(default_factory=NativeEnvs)
    registrations: Registrations = field(default_factory=Registrations)
