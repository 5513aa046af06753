"""Ctrl-C, SIGTERM and SIGHUP stop a command without losing its work or leaving anything behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fastvfa as fv
from children import needs_linux
from fastvfa.cli import main

pytestmark = [pytest.mark.once, needs_linux]
each_signal = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])

# An environment that says when it is being stepped, and by which process.
MARKED = """
import os, pathlib, gymnasium

class Marked(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        return 0, {}

    def step(self, action):
        return 0, float(action), False, False, {}

gymnasium.register("Marked-v0", entry_point="marked:Marked")
"""


def start(folder, *arguments, **options):
    (folder / "marked.py").write_text(MARKED)

    def restore_signals():  # under nohup, the tests' own process ignores SIGHUP
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    options = {"preexec_fn": restore_signals, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, **options)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(marker):
    status = Path(f"/proc/{marker.stem}/status")
    return status.exists() and "zombie" not in status.read_text()


@each_signal
def test_train_saves_its_agent(tmp_path, number):
    command = ["-m", "fastvfa", "train", "marked:Marked-v0", "--steps", "1e12", "--out", "a.vfa"]
    with start(tmp_path, *command) as process:
        wait_until(lambda: [*tmp_path.glob("*.pid")])
        time.sleep(0.2)
        for _ in range(1 if number == signal.SIGINT else 2):
            process.send_signal(number)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    steps = fv.load(tmp_path / "a.vfa").steps
    assert steps > 0
    assert said == f"fastvfa: interrupted after {steps:,} steps; saved a.vfa\n"


def test_a_signal_during_the_last_save_waits_for_it(tmp_path, monkeypatch):
    save = fv.Sarsa.save

    def interrupted_save(agent, path):
        signal.raise_signal(signal.SIGINT)
        save(agent, path)

    monkeypatch.setattr(fv.Sarsa, "save", interrupted_save)
    assert main(["train", "CartPole-v1", "--steps", "50", "--out", str(tmp_path / "a.vfa")]) == 130
    assert fv.load(tmp_path / "a.vfa").steps == 50


def test_under_nohup_a_hangup_is_ignored(tmp_path):
    command = ["-m", "fastvfa", "train", "marked:Marked-v0", "--steps", "1e12"]
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with start(tmp_path, *command, **ignore) as process:
        wait_until(lambda: [*tmp_path.glob("*.pid")])
        process.send_signal(signal.SIGHUP)
        time.sleep(0.3)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM


SWEEP = """import fastvfa as fv
fv.sweep(fv.Sarsa, "marked:Marked-v0", grid={}, seeds=2, steps=10**12, n_jobs=2)"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["-c", SWEEP], -signal.SIGTERM),
        (
            [
                "-m",
                "fastvfa",
                "sweep",
                "marked:Marked-v0",
                "--grid",
                "lam=0",
                "--steps",
                "1e12",
                "--jobs",
                "2",
            ],
            143,
        ),
    ],
    ids=["program", "command"],
)
def test_a_sweeps_workers_end_with_it(tmp_path, command, status):
    with start(tmp_path, *command, stderr=None) as process:
        wait_until(lambda: len([*tmp_path.glob("*.pid")]) == 2)
        process.terminate()
        assert process.wait(60) == status
    wait_until(lambda: not any(map(is_running, tmp_path.glob("*.pid"))))


READ = "import fastvfa as fv; fv.Transitions.from_table('log.csv', obs='x', ends='terminated')"


@pytest.mark.parametrize(
    "command",
    [["-c", READ], ["-m", "fastvfa", "fit", "log.csv", "--obs", "x", "--ends", "terminated"]],
    ids=["program", "command"],
)
def test_reading_a_table_leaves_no_temporary_folder(tmp_path, command):
    (tmp_path / "log.csv").write_text("x,reward\n" + "0.5,1\n" * 3_000_000)
    (scratch := tmp_path / "scratch").mkdir()
    with start(tmp_path, *command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        wait_until(lambda: [*scratch.glob("fastvfa-*")])
        time.sleep(0.2)
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode in (143, -signal.SIGTERM)
    assert not [*scratch.iterdir()]


def test_a_terminal_that_is_not_utf8_does_not_fail_a_finished_run(tmp_path):
    command = ["-m", "fastvfa", "train", "CartPole-v1", "--steps", "50", "--out", "é.vfa"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    with start(tmp_path, *command, env=ascii_only, stdout=subprocess.PIPE) as process:
        assert process.communicate()[0].endswith("Saved \\xe9.vfa\n")
    assert process.returncode == 0
