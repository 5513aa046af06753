"""Every least-squares method. Encoding and solving are timed on both sides."""

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse
from scipy.linalg.blas import dger
from scipy.sparse.linalg import LinearOperator, bicgstab

import fastvfa as fv
import limits
from baselines import numba_features
from baselines.numba_rules import GAMMA
from breadth.features import tile_coder, tiles_text
from breadth.sparse_rules import logged
from case import case
from streams import wandering_states
from timing import Work

RIDGE, ITERATIONS = 1.0, 5


def solved(a, b):
    a = a.toarray() if scipy.sparse.issparse(a) else a
    a.flat[:: len(a) + 1] += RIDGE
    return np.linalg.solve(a, b)


def by_action(x, actions, n_actions):
    """x(s, a), with a block of columns for each action."""
    if not scipy.sparse.issparse(x):
        out = np.zeros((len(x), n_actions, x.shape[1]))
        out[np.arange(len(x)), actions] = x
        return out.reshape(len(x), -1)
    columns = x.indices + np.repeat(actions * x.shape[1], np.diff(x.indptr)).astype(np.int32)
    return scipy.sparse.csr_array((x.data, columns, x.indptr), (x.shape[0], n_actions * x.shape[1]))


# Each takes the features of an endless stream, dense or as a SciPy matrix.
def lstd(x, actions, rewards, lam=0):
    z = scipy.signal.lfilter([1], [1, -GAMMA * lam], x[:-1], axis=0) if lam else x[:-1]
    return solved(z.T @ (x[:-1] - GAMMA * x[1:]), z.T @ rewards)


def regression(x, actions, values):
    now = x[:-1]
    return solved(now.T @ now, now.T @ values)


def lsmc(x, actions, rewards):
    return regression(
        x, actions, scipy.signal.lfilter([1], [1, -GAMMA], rewards[::-1])[::-1].copy()
    )


def lstdq(x, actions, rewards):
    return lstd(by_action(x, actions, actions.max() + 1), actions, rewards)


def lspi(x, actions, rewards):
    count, later = actions.max() + 1, actions[1:]
    now = by_action(x[:-1], actions[:-1], count)
    for _ in range(ITERATIONS):
        w = solved(now.T @ (now - GAMMA * by_action(x[1:], later, count)), now.T @ rewards)
        later = (x[1:] @ w.reshape(count, -1).T).argmax(axis=1)
    return w


def fitted_q(x, actions, rewards):
    count, after = actions.max() + 1, x[1:]
    now = by_action(x[:-1], actions[:-1], count)
    gram = now.T @ now + RIDGE * scipy.sparse.eye_array(now.shape[1])
    factors = scipy.linalg.cho_factor(gram.toarray() if scipy.sparse.issparse(gram) else gram)
    w = np.zeros(now.shape[1])
    for _ in range(10 * ITERATIONS):
        targets = rewards + GAMMA * (after @ w.reshape(count, -1).T).max(axis=1)
        w = scipy.linalg.cho_solve(factors, now.T @ targets, check_finite=False)
    return w


def recursive(x, actions, rewards):
    inverse, w = np.asfortranarray(np.eye(x.shape[1]) / RIDGE), np.zeros(x.shape[1])
    for now, difference, reward in zip(x, x[:-1] - GAMMA * x[1:], rewards, strict=False):
        column, row = inverse @ now, difference @ inverse
        gain = column / (1 + row @ now)
        w += gain * (reward - difference @ w)
        dger(-1.0, gain, row, a=inverse, overwrite_a=True)
    return w


def iterative(x, actions, rewards):
    now, difference = x[:-1], x[:-1] - GAMMA * x[1:]
    shape, diagonal = (x.shape[1],) * 2, now.sum(axis=0) + RIDGE
    a = LinearOperator(shape, lambda w: now.T @ (difference @ w) + RIDGE * w)
    return bicgstab(a, now.T @ rewards, rtol=1e-7, M=LinearOperator(shape, lambda r: r / diagonal))[
        0
    ]


# Our class and settings, the baseline, and whether they solve the very same equations.
METHODS = {
    "LSTD(0)": (fv.LSTD, {}, lstd, True),
    "LSTD(0.9)": (fv.LSTD, {"lam": 0.9}, lambda *data: lstd(*data, lam=0.9), True),
    "LSTD(0), iterative": (fv.LSTD, {"solver": "iterative"}, iterative, True),
    "LSMC": (fv.LSMC, {}, lsmc, False),
    "ValueRegression": (fv.ValueRegression, {}, regression, True),
    "RecursiveLSTD(0)": (fv.RecursiveLSTD, {}, recursive, True),
    "LSTDQ": (fv.LSTDQ, {}, lstdq, True),
    "LSPI": (fv.LSPI, {"max_iterations": ITERATIONS, "tolerance": 0}, lspi, False),
    "FittedQ": (fv.FittedQ, {"max_iterations": 10 * ITERATIONS, "tolerance": 0}, fitted_q, False),
}


def fitting(method, features, obs, encoded, flops_a_row, n_actions=3):
    kind, settings, baseline, same = METHODS[method]
    actions, data = logged(obs, np.cos(5 * obs.sum(axis=1)), n_actions, episode=10**9)

    def ours():
        if kind is fv.ValueRegression:
            return kind(features, ridge=RIDGE).fit(data.obs, data.reward).weights
        counts = [n_actions] * issubclass(kind, fv.Agent)
        return kind(features, *counts, gamma=GAMMA, ridge=RIDGE, **settings).fit(data).weights

    def theirs():
        return baseline(encoded(), actions, data.reward)

    assert not same or np.allclose(ours().T.ravel(), theirs(), atol=1e-3)
    return Work(len(data), ours), Work(len(data), theirs), limits.multiplying(flops_a_row)


def dense(method, rows, size):
    x = np.random.default_rng(2).normal(size=(rows + 1, size))
    return fitting(method, fv.DenseInput(size), x, lambda: x, 2 * size**2)


def tiles(method, rows, dims, tilings):
    states, coder = wandering_states(rows + 1, dims, seed=3) * 0.999, tile_coder(dims, tilings)

    def encoded():
        active = numba_features.encode(states, tilings, 6, 0).ravel()
        starts = np.arange(0, active.size + 1, tilings, dtype=np.int32)
        return scipy.sparse.csr_array(
            (np.ones(active.size), active, starts), (rows + 1, coder.n_features)
        )

    return fitting(method, coder, states, encoded, 2 * tilings**2)


for method, rows, size in [
    *[(m, *s) for m in ("LSTD(0)", "LSMC") for s in ((200_000, 10), (30_000, 120), (4_000, 900))],
    ("LSTD(0)", 300, 20),
    ("LSTD(0.9)", 30_000, 120),
    *[("ValueRegression", *s) for s in ((200_000, 10), (30_000, 120), (4_000, 900))],
    *[("RecursiveLSTD(0)", *s) for s in ((5_000, 10), (2_000, 120), (300, 900))],
    *[(m, *s) for m in ("LSTDQ", "LSPI", "FittedQ") for s in ((50_000, 10), (10_000, 120))],
]:
    name = f"{method}, {rows:,} rows, {size} dense features"
    case(name, "NumPy", 1, method=method, rows=rows, size=size)(dense)

for method, rows, dims, tilings in [
    *[(m, 100_000, 2, 7) for m in ("LSTD(0)", "LSMC", "ValueRegression", "LSTDQ")],
    ("LSTD(0)", 100_000, 1, 3),
    ("LSTD(0)", 2_000, 2, 7),
    ("LSTD(0), iterative", 50_000, 4, 13),
    *[(m, 30_000, 2, 7) for m in ("LSPI", "FittedQ")],
]:
    name = f"{method}, {rows:,} rows, {tiles_text(dims, tilings)}"
    case(name, "numba and SciPy", 2, method=method, rows=rows, dims=dims, tilings=tilings)(tiles)
