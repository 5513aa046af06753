"""Treating a scheduler's SIGTERM, and the SIGHUP of a closed terminal, as Ctrl-C is treated."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Windows has no SIGHUP.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """The process was asked to stop by the signal `number`."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextmanager
def cleanup_on_termination() -> Iterator[None]:
    """Let a stop signal unwind this block, as Ctrl-C does, before it ends the process.

    A signal that the program ignores or handles itself, as under ``nohup``, is left alone.
    """
    unhandled = [number for number in STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # the signal often comes twice, and must not stop the cleaning
            raise Terminated(number)

    try:
        with _handled(unhandled, unwind):
            yield
    except KeyboardInterrupt:
        if received:
            signal.raise_signal(received[0])
        raise


@contextmanager
def signals_postponed(*, unless_repeated: bool = False) -> Iterator[None]:
    """Hold back Ctrl-C and the stop signals until this block has finished.

    With `unless_repeated`, a second Ctrl-C stops the block at once, in case it hangs.
    """
    received: list[int] = []
    yields = unless_repeated and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def hold(number: int, _: object) -> None:
        if yields and number == signal.SIGINT and number in received:
            received.clear()
            raise KeyboardInterrupt
        received.append(number)

    try:
        with _handled([signal.SIGINT, *STOP_SIGNALS], hold):
            yield
    finally:
        for number in received[:1]:
            signal.raise_signal(number)


@contextmanager
def _handled(numbers: list[Any], handler: Callable[[int, Any], None]) -> Iterator[None]:
    # Only the main thread receives signals, and only it may set their handlers.
    in_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, own in earlier.items():
            signal.signal(number, own)
