"""Recursive and batch LSTD, and LSPI."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.linalg.blas import dger

import fastvfa as fv
from case import case
from streams import mountain_car_rows, tile_rows, wandering_states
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
    7,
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


@case("Dense LSTD, 500,000 rows, 10 features", "NumPy", n=500_000, size=10)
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
