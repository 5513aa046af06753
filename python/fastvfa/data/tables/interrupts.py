"""Getting Ctrl-C out of DuckDB as the exception that it was."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any


@contextmanager
def restoring_interrupts(stop_query: Callable[[], None]) -> Iterator[None]:
    """If the block fails after a signal handler raised, raise the handler's exception instead.

    DuckDB runs the handlers during a query, and turns what they raise into a RuntimeError of its
    own. From version 2.0 that does not hold the original, so it is noted as the handler raises it.
    DuckDB would also wait for its other threads to finish the query, unless `stop_query` is called.
    """
    raised: list[BaseException] = []

    def noting(handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)
            stop_query()
            raise

    # Handlers run only on the main thread, and only it may set them.
    numbers = (
        signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    )
    wrapped = {
        number: partial(noting, handler)
        for number in numbers
        if callable(handler := signal.getsignal(number))
    }
    try:
        for number, wrapper in wrapped.items():
            signal.signal(number, wrapper)
        yield
    except Exception:
        if raised:
            raise raised[-1] from None
        raise
    finally:
        for number, wrapper in wrapped.items():
            original = wrapper.args[0]
            if signal.getsignal(number) is wrapper:  # A handler may have set another.
                signal.signal(number, original)
