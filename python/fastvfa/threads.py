"""How many threads a large batch call may use."""

from fastvfa import _core


def set_num_threads(n: int) -> None:
    """Let batch encoding, prediction and least squares use up to `n` threads, in this process.

    No result depends on it. The default is 1, which suits a process for each core.
    """
    _core.set_thread_count(_core.read_integer(n, "n"))


def get_num_threads() -> int:
    """What `set_num_threads` last set."""
    return _core.thread_count()
