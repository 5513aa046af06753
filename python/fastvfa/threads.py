"""How many threads a large batch call may use."""

from fastvfa import _core


def set_num_threads(n: int) -> None:
    """Set how many threads a large batch call may use, in the whole process.

    Threads are used to encode a batch, to value it with a linear learner, and to sum least squares.
    No result depends on their number. Factorizations, networks and TD updates always use one.

    Parameters
    ----------
    n : int
        The most threads, from 1 to 1,024. A process starts with 1, which suits running one process
        for each core.

    Examples
    --------
    >>> import fastvfa as fv
    >>> before = fv.get_num_threads()
    >>> fv.set_num_threads(2)
    >>> fv.get_num_threads()
    2
    >>> fv.set_num_threads(before)
    """
    _core.set_thread_count(_core.read_integer(n, "n"))


def get_num_threads() -> int:
    """Return how many threads a large batch call may use.

    Returns
    -------
    int
        The number that `set_num_threads` last set, or 1.
    """
    return _core.thread_count()
