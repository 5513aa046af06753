"""Timing several contenders in turn, so that they share whatever the machine is doing."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Work:
    """`run()` handles `items` steps or rows. Set-up and compilation are already done."""

    items: int
    run: Callable[[], object]


def best_rates(contenders: list[Work], rounds: int, seconds: float) -> list[float]:
    """Items per second for each, from its fastest round."""
    best = [float("inf")] * len(contenders)
    deadline = time.perf_counter() + seconds
    for finished in range(rounds):
        if finished >= 2 and time.perf_counter() > deadline:
            break
        for position, work in enumerate(contenders):
            start = time.perf_counter()
            work.run()
            best[position] = min(best[position], time.perf_counter() - start)
    return [work.items / taken for work, taken in zip(contenders, best, strict=True)]
