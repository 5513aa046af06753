"""The machine's limit for a job: the time of only that part which no method can avoid."""

import numba
import numpy as np

from timing import Work


def calling() -> Work:
    """One call of a C function from a Python loop."""

    def run(items=range(1000)):
        for _ in items:
            abs(0)

    return Work(1000, run)


def streaming(items: int, read: int, written: int = 0) -> Work:
    """Reading these bytes once, and writing a fresh array of those."""
    source = np.ones(read // 8 + 1, np.int64)
    return Work(items, lambda: (source.max(), np.ones(written // 8 + 1, np.int64)))


def multiplying(flops_an_item: float, dtype=np.float64) -> Work:
    """That arithmetic, at the rate of a large matrix product."""
    square = np.ones((512, 512), dtype)
    return Work(2 * 512**3 / flops_an_item, lambda: square @ square)


@numba.njit(fastmath=True)
def _gather(rows, table):
    total = 0.0
    for row in rows:
        for j in row:
            total += table[np.uint32(j), 0]
    return total


def gathering(rows: np.ndarray, size: int, width: int = 1) -> Work:
    """Reading one weight for each active feature, from a table of that shape."""
    table = np.ones((size, width))
    _gather(rows[:1], table)
    return Work(len(rows), lambda: _gather(rows, table))
