import os
import re
import runpy
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A shell ignores Ctrl-C in a background job, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests already run in a process for each core, so threads in a library would only compete.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    # The run at another instruction level is by far the longest test, so it must not start last.
    items.sort(key=lambda item: item.path.name != "test_levels.py")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def example():
    """Runs one of the examples as a module, and gives its names."""
    folder = Path(__file__).parents[1] / "examples"
    return lambda name: SimpleNamespace(**runpy.run_path(str(folder / f"{name}.py")))


def pytest_addoption(parser):
    parser.addoption(
        "--skip-missing",
        action="store_true",
        help="skip what needs a library that is not installed, as on a very new Python",
    )


def skipped_if_missing(report, config):
    lacking = report.failed and re.search(
        r"No module named '(?!fastvfa)(\w+)", str(report.longrepr)
    )
    if lacking and config.getoption("--skip-missing"):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, f"needs {lacking[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skipped_if_missing((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skipped_if_missing((yield), item.config)
