"""Running cases in a child process, where a crash, a hang or a grab for memory is a result."""

import collections
import dataclasses
import itertools
import multiprocessing
import os
import platform
import resource
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

#: Multiplies the number of cases, for a longer search than the suite has time for.
EFFORT = int(os.environ.get("FASTVFA_TEST_EFFORT", "1"))

CHILDREN = multiprocessing.get_context("forkserver")
# A CUDA build of PyTorch maps more than the cap on memory allows, so it must be loaded first.
CHILDREN.set_forkserver_preload(["fastvfa", "fastvfa.sklearn", "pytest", "torch"])

# AddressSanitizer reserves terabytes of address space, and is several times slower.
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
needs_plain_heap = pytest.mark.skipif(
    SANITIZED or platform.libc_ver()[0] != "glibc", reason="measures glibc's own heap"
)
SPARE_BYTES, CASE_SECONDS = 1 << 30, 100 if SANITIZED else 10


def cap_memory():
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES, hard_limit))


def run_cases(cases, arguments, folder, position, label, report):
    os.chdir(folder)
    warnings.simplefilter("ignore")  # NumPy's, about the absurd numbers
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for at, (name, case) in itertools.islice(enumerate(cases(*arguments)), position.value, None):
        position.value, label.value = at + 1, name.encode()[: len(label) - 1]
        # Libraries and threads that earlier cases loaded must not use up this one's share.
        if not SANITIZED:
            cap_memory()
        # Processor time, so that a busy machine fails nothing; the alarm is for a deadlock.
        signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
        signal.alarm(12 * CASE_SECONDS)
        try:
            case()
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            told = f"{type(error).__name__}: {error!s:.200}"
            report.send((name, f"{told} at {Path(place.filename).name}:{place.lineno}"))


def failures(cases, *arguments, folder):
    """Runs each (label, function) of `cases(*arguments)`, and lists each (label, fault).

    After a child dies, another carries on from the next case.
    """
    found, position, label = [], CHILDREN.RawValue("q"), CHILDREN.RawArray("c", 300)
    while True:
        (inbox, report), first = CHILDREN.Pipe(duplex=False), position.value
        shared = cases, arguments, folder, position, label, report
        (child := CHILDREN.Process(target=run_cases, args=shared, daemon=True)).start()
        report.close()
        with inbox, suppress(EOFError):
            while True:
                found.append(inbox.recv())
        child.join()
        if child.exitcode == 0:
            assert position.value, "there were no cases"
            print(position.value, "cases")
            return found
        assert child.exitcode < 0 or SANITIZED, f"the cases could not be made, after {found}"
        assert position.value > first, f"the child died between cases, after {found}"
        death = "hung" if -child.exitcode in (signal.SIGPROF, signal.SIGALRM) else "crashed"
        found.append((label.value.decode(errors="ignore"), f"{death} ({child.exitcode})"))


def assert_all_pass(cases, *arguments, folder):
    """One fault fails many cases, so the report shows a few for each."""
    alike = collections.defaultdict(list)
    for label, fault in failures(cases, *arguments, folder=folder):
        alike[fault.split(":")[0], fault.split(" at ")[-1]].append(f"{label}: {fault}")
    if alike:
        lines = (
            f"{len(group)} like " + "\n  ".join(group[: 5 * EFFORT]) for group in alike.values()
        )
        pytest.fail("\n".join(lines), pytrace=False)


def is_finite(result):
    if dataclasses.is_dataclass(result):
        return all(is_finite(getattr(result, field.name)) for field in dataclasses.fields(result))
    if isinstance(result, tuple | list):
        return all(map(is_finite, result))
    return not isinstance(result, float | np.floating | np.ndarray) or np.isfinite(result).all()
