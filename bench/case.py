"""A row of the table: our work beside a baseline's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from timing import Work


@dataclass(frozen=True)
class Case:
    name: str
    baseline: str
    target: float | None  # the ratio to reach; None for a shape that is only watched
    prepare: Callable[[], tuple[Work, ...]]  # ours, the baseline's, and perhaps the machine's limit


CASES: list[Case] = []


def case(name: str, baseline: str, target: float | None = None, **arguments: object):
    """Register a function that prepares both sides. Stack several to vary its arguments."""

    def register(prepare):
        CASES.append(Case(name, baseline, target, partial(prepare, **arguments)))
        return prepare

    return register
