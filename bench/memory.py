"""How far a job raises the peak memory of a new process, on Linux."""

import multiprocessing
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Peak:
    """A job's peak, and the size that it is judged against, both in megabytes."""

    used: float
    needed: float


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def forget_peak():
    """Start a new peak, and return the memory that is in use."""
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def in_new_process(function, *arguments):
    """A process that has run other jobs would reuse their freed memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)
