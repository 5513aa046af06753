"""The suite runs again at each instruction level that this run does not use."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fastvfa import _isa

pytestmark = pytest.mark.once


def python_at(level, *arguments):
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    return subprocess.run(
        [sys.executable, *arguments],
        env={**inherited, "FASTVFA_ISA": level},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("level", [level for level in _isa.AVAILABLE if level != _isa.LEVEL])
def test_the_suite_passes_at_another_level(level):
    # Collecting a file imports its libraries, so those with nothing to repeat are left out.
    files = [
        path
        for path in sorted(Path(__file__).parent.glob("test_*.py"))
        if not re.search(r"^pytestmark = .*mark\.once", path.read_text("utf-8"), re.MULTILINE)
    ]
    options = ["-q", "-n0", "-m", "not once", "-pno:cacheprovider"]
    result = python_at(level, "-m", "pytest", *options, *files)
    assert result.returncode == 0, result.stdout[-5000:]


def test_a_file_and_a_sparse_run_are_the_same_at_every_level(tmp_path):
    program = "import sys, fastvfa as fv; a = fv.Sarsa.for_env('Acrobot-v1', seed=0)"
    program += "; a.learn('Acrobot-v1', 20_000); a.save(sys.argv[1])"
    for level in _isa.AVAILABLE:
        python_at(level, "-c", program, tmp_path / level).check_returncode()
    assert len({(tmp_path / level).read_bytes() for level in _isa.AVAILABLE}) == 1


def test_an_unknown_level_is_refused():
    message = python_at("mmx", "-c", "import fastvfa").stderr
    assert f"this machine runs {_isa.AVAILABLE[0]}" in message
