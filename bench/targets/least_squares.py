"""Recursive, batch and iterative LSTD, and LSPI."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.linalg.blas import dger

import fastvfa as fv
from baselines import numba_td
from case import case
from streams import mountain_car_rows, sparse_stream, tile_rows, wandering_states
from timing import Work


def chained(obs, rewards):
    return fv.Transitions(obs=obs[:-1], reward=rewards[:-1], next_obs=obs[1:])


def blas_recursive_lstd(rows, rewards, size):
    inverse, w, z = np.asfortranarray(np.eye(size)), np.zeros(size), np.zeros(size)
    for now, after, reward in zip(rows, rows[1:], rewards, strict=False):
        z *= 0.99 * 0.9
        z[now] += 1
        column = inverse @ z
        row = inverse[now].sum(axis=0) - 0.99 * inverse[after].sum(axis=0)
        gain = column / (1 + row @ z)
        w += gain * (reward + 0.99 * w[after].sum() - w[now].sum())
        dger(-1.0, gain, row, a=inverse, overwrite_a=True)
    return w


@case("Recursive LSTD(0.9), 1,701 features", "NumPy with BLAS", tilings=21, tiles=8)
@case("Recursive LSTD(0.9), 180 features", "NumPy with BLAS", tilings=5, tiles=5)
@case("Recursive LSTD(0.9), 1,024 features, by `update`", "NumPy with BLAS", 4, singly=True)
@case("Recursive LSTD(0.9), 1,024 features", "NumPy with BLAS", 6)
def recursive(tilings=16, tiles=7, singly=False):
    states = wandering_states(1_500, 2)
    rows, rewards = tile_rows(states, tilings, tiles), np.sin(6 * states.sum(axis=1))
    size, data = tilings * (tiles + 1) ** 2, chained(rows, rewards)

    def ours():
        lstd = fv.RecursiveLSTD(fv.SparseInput(size), gamma=0.99, lam=0.9, ridge=1)
        if not singly:
            return lstd.fit(data).weights
        for now, after, reward in zip(rows, rows[1:], rewards, strict=False):
            lstd.update(now, reward, after)
        return lstd.weights

    assert np.allclose(ours(), blas_recursive_lstd(rows, rewards, size))
    return Work(len(rows), ours), Work(len(rows), lambda: blas_recursive_lstd(rows, rewards, size))


@case(
    "Batch LSTD, 20,000 rows, 1,080 features",
    "numba and SciPy",
    n=20_000,
    dims=3,
    tilings=5,
    tiles=5,
)
@case(
    "Batch LSTD, 1 M rows, 1,024 features",
    "numba and SciPy",
    10,
    n=1_000_000,
    dims=2,
    tilings=16,
    tiles=7,
)
def batch(n, dims, tilings, tiles):
    states = wandering_states(n + 1, dims)
    rewards, size = np.sin(6 * states.sum(axis=1)), tilings * (tiles + 1) ** dims
    data, coder = (
        chained(states, rewards),
        fv.TileCoder(np.zeros(dims), 1, tiles=tiles, tilings=tilings),
    )

    def ours():
        return fv.LSTD(coder, gamma=0.99, ridge=1e-3).fit(data).weights

    def theirs():
        rows = tile_rows(states, tilings, tiles)
        parts = np.ones(rows.size), rows.ravel(), np.arange(0, rows.size + 1, tilings)
        x = scipy.sparse.csr_array(parts, shape=(len(rows), size))
        now = x[:-1]
        a = (now.T @ (now - 0.99 * x[1:])).toarray() + 1e-3 * np.eye(size)
        return scipy.linalg.solve(a, now.T @ rewards[:-1])

    assert np.allclose(ours(), theirs(), atol=1e-4)
    return Work(n, ours), Work(n, theirs)


def td_pass():
    """One pass of TD(0.9), written in numba, with 32 of 209,952 features active."""
    rows, rewards, size = sparse_stream(100_000)
    numba_td.td_lambda(rows[:3], rewards, size, 1e-4, 0.99, 0.9)
    return Work(len(rows), lambda: numba_td.td_lambda(rows, rewards, size, 1e-4, 0.99, 0.9))


@case("Iterative LSTD(0), 100,000 rows, 209,952 features", "a numba TD(0.9) pass", 1, n=100_000)
@case("Iterative LSTD(0), 1 M rows, 209,952 features", "a numba TD(0.9) pass", 1, n=1_000_000)
def iterative(n):
    rows, rewards, size = sparse_stream(n)
    data = chained(rows, rewards)
    return Work(n, lambda: fv.LSTD(fv.SparseInput(size), gamma=0.99).fit(data).weights), td_pass()


@case("Iterative LSPI, 50,000 rows, 200,000 features, each iteration", "a numba TD(0.9) pass")
def iterative_lspi(steps=50_000, iterations=4):
    log = fv.collect("Acrobot-v1", steps=steps, seed=0)
    # A random policy seldom reaches the goal, so the reward is the height of the elbow.
    fields = {
        name: getattr(log, name)
        for name in ("obs", "action", "next_obs", "terminated", "truncated")
    }
    data = fv.Transitions(**fields, reward=-log.next_obs[:, 0])
    coder = fv.TileCoder(
        data.obs.min(axis=0), data.obs.max(axis=0), tiles=6, tilings=16, size=200_000
    )
    agent = fv.LSPI(coder, 3, gamma=0.99, max_iterations=iterations)
    return Work(steps * iterations, lambda: agent.fit(data)), td_pass()


@case("Dense LSTD, 300 rows, 20 features", "NumPy", 1, n=300, size=20)
@case("Dense LSTD, 200,000 rows, 20 features", "NumPy", 1, n=200_000, size=20)
@case("Dense LSTD, 500,000 rows, 10 features", "NumPy", 1, n=500_000, size=10)
@case("Dense LSTD, 10,000 rows, 1,500 features", "NumPy", 1, n=10_000, size=1_500)
@case("Dense LSTD, 50,000 rows, 256 features", "NumPy", 1, n=50_000, size=256)
@case("Dense LSTD, 200,000 rows, 50 features", "NumPy", 1, n=200_000, size=50)
def dense(n, size):
    x = np.random.default_rng(0).normal(size=(n + 1, size))
    rewards = x.sum(axis=1)
    data = chained(x, rewards)

    def ours():
        return fv.LSTD(fv.DenseInput(size), gamma=0.99, ridge=1e-3).fit(data).weights

    def theirs():
        a = x[:-1].T @ (x[:-1] - 0.99 * x[1:]) + 1e-3 * np.eye(size)
        return np.linalg.solve(a, x[:-1].T @ rewards[:-1])

    assert np.allclose(ours(), theirs())
    return Work(n, ours), Work(n, theirs)


@case("LSPI, one iteration on 20,000 rows, 1,536 weights", "MushroomRL", 50)
def lspi():
    if "MUSHROOM_PYTHON" not in os.environ:
        raise ModuleNotFoundError(name="MUSHROOM_PYTHON")
    rows = mountain_car_rows(20_000)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/rows.npz", **rows)
        command = (
            os.environ["MUSHROOM_PYTHON"],
            Path(__file__).parents[1] / "baselines/mushroom_lspi.py",
            f"{folder}/rows.npz",
        )
        mushroom = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert "ready\n" in mushroom.stdout

    def theirs():
        print(file=mushroom.stdin, flush=True)
        assert mushroom.stdout.readline() == "done\n"

    data, coder = (
        fv.Transitions(**rows),
        fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=7, tilings=8),
    )
    return Work(1, lambda: fv.LSPI(coder, 3, max_iterations=1).fit(data)), Work(1, theirs)
