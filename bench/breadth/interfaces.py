"""Python environments, files and the command line."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np

import fastvfa as fv
import limits
from breadth.features import unit_cube
from case import case
from targets.replay import filled, numpy_ring, states
from timing import Work

FOLDER = tempfile.TemporaryDirectory()


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return Work(1, lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def python_environment(kind, steps=5_000):
    env = gymnasium.make("Acrobot-v1")
    agent = kind.for_env(env, seed=0)

    def alone():
        for step in range(steps):
            env.step(1) if step % 500 else env.reset()

    return Work(steps, lambda: agent.learn(env, steps)), Work(steps, alone)


for name in fv.__all__:
    kind = getattr(fv, name)
    if (
        isinstance(kind, type)
        and issubclass(kind, fv.Agent)
        and kind not in (fv.Agent, fv.RuleAgent)
    ):
        row = f"`learn` in Gymnasium's Acrobot, {name}"
        case(row, "the environment alone", kind=kind)(python_environment)


@case("`Transitions` of 200,000 rows of 12 numbers", "NumPy's copies and checks", 1)
def table(rows=200_000):
    obs, rewards = unit_cube(rows + 1, 12), np.ones(rows)
    columns = {"obs": obs[:-1], "reward": rewards, "next_obs": obs[1:]}

    def theirs():
        return [(column.copy(), np.isfinite(column).all()) for column in columns.values()]

    limit = limits.streaming(rows, 2 * obs.nbytes, obs.nbytes)
    return Work(rows, lambda: fv.Transitions(**columns)), Work(rows, theirs), limit


def learner_and_arrays(size):
    agent = fv.Sarsa(fv.TileCoder([-1.2, -0.07], [0.6, 0.07], size=size), 3)
    agent.learn("MountainCar-v0", 10_000)
    return agent, [agent.weights, np.zeros_like(agent.weights)]  # a trace as well


def buffer_and_arrays(rows):
    obs = states(rows, (27,), np.float32)
    return filled(fv.ReplayBuffer, obs), numpy_ring(obs)


def file_work(make, size, loading):
    (thing, arrays), ours, theirs = (
        make(size),
        Path(FOLDER.name, "a.vfa"),
        Path(FOLDER.name, "a.npz"),
    )

    def savez():
        with theirs.open("wb") as file:
            np.savez(file, *arrays)
            os.fsync(file.fileno())

    if not loading:
        return Work(1, lambda: thing.save(ours)), Work(1, savez)
    thing.save(ours)
    savez()
    return Work(1, lambda: fv.load(ours)), Work(1, lambda: dict(np.load(theirs)))


for call in ("save", "load"):
    for name, make, size in [
        ("6 M weights", learner_and_arrays, 2_000_000),
        ("a buffer of 300,000 rows", buffer_and_arrays, 300_000),
    ]:
        arguments = {"make": make, "size": size, "loading": call == "load"}
        case(f"`{call}`, {name}", "NumPy's `.npz`", 1, **arguments)(file_work)


NUMPY_FIT = """
import sys, numpy as np
table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
x = np.cos(np.pi * table[:, :2] @ np.indices((8, 8)).reshape(2, -1))
np.linalg.solve(x[:-1].T @ (x[:-1] - 0.99 * x[1:]), x[:-1].T @ table[:-1, 2])
"""


@case("`fastvfa fit`, a CSV of 1,000 rows", "`loadtxt` and LSTD in NumPy", rows=1_000)
@case("`fastvfa fit`, a CSV of 1 M rows", "`loadtxt` and LSTD in NumPy", 1, rows=1_000_000)
def fit_command(rows):
    path = Path(FOLDER.name, "log.csv")
    np.savetxt(path, unit_cube(rows, 3), "%.6f", ",", header="a,b,reward", comments="")
    ours = python("-m", "fastvfa", "fit", path, "--obs", "a,b", "--ends", "truncated")
    return ours, python("-c", NUMPY_FIT, path)


@case("`fastvfa train MountainCar-v0`, a whole process", "importing Gymnasium")
def train_command():
    return python("-m", "fastvfa", "train", "MountainCar-v0"), python("-c", "import gymnasium")
