"""Timing several contenders in turn, so that they share whatever the machine is doing."""

import math
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass

SHORTEST_ROUND = 0.01  # seconds; briefer work is repeated


@dataclass(frozen=True)
class Work:
    """`run()` handles `items` steps or rows. Set-up and compilation are already done."""

    items: float
    run: Callable[[], object]


def best_rates(contenders: list[Work], rounds: int, seconds: float) -> list[float]:
    """Items per second for each, from its fastest round."""
    best = [math.inf] * len(contenders)
    deadline = time.perf_counter() + seconds
    for finished in range(rounds):
        if finished >= 2 and time.perf_counter() > deadline:
            break
        for position, work in enumerate(contenders):
            repeats = max(int(SHORTEST_ROUND / best[position]), 1)
            best[position] = min(best[position], timeit.timeit(work.run, number=repeats) / repeats)
    return [work.items / taken for work, taken in zip(contenders, best, strict=True)]
