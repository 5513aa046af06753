"""Values and actions, with no learning."""

import numpy as np
import scipy.sparse

import fastvfa as fv
import limits
from baselines import numba_features, numpy_rules
from breadth.features import (
    BASES,
    LAYOUTS,
    basis,
    basis_text,
    each,
    tile_coder,
    tiles_text,
    unit_cube,
)
from case import case
from timing import Work


def with_weights(features, n_actions=1, kind=None, **settings):
    """A learner's call for its values, and its weights."""
    agent = n_actions > 1
    learner = (kind or (fv.Sarsa if agent else fv.TD))(features, *[n_actions] * agent, **settings)
    learner.weights = weights = np.random.default_rng(4).normal(size=learner.weights.shape)
    return learner.q_values if agent else learner.predict, weights


def tile_values(dims, tilings, size=0, n_actions=1, rows=100_000, **settings):
    states, coder = unit_cube(rows, dims), tile_coder(dims, tilings, size)
    ours, w = with_weights(coder, n_actions, **settings)
    w = w.reshape(coder.n_features, -1)

    def theirs():
        return numba_features.values(numba_features.encode(states, tilings, 6, size), w)

    assert size or np.allclose(ours(states).reshape(rows, -1), theirs())
    limit = limits.gathering(coder.indices(states), *w.shape)
    return Work(rows, lambda: ours(states)), Work(rows, theirs), limit


for shape in [(1, 3), (4, 13), (6, 9, 2**24), (20, 21, 2**22)]:
    arguments = dict(zip(("dims", "tilings", "size"), shape, strict=False))
    case(f"`predict`, {tiles_text(*shape)}", "numba", 2, **arguments)(tile_values)
for count in (2, 7, 100):
    name = f"`q_values`, {count} actions, {tiles_text(3, 11)}"
    case(name, "numba", 2, dims=3, tilings=11, n_actions=count, rows=30_000)(tile_values)
for name, settings in {
    "`predict`, 30 outputs": {"n_outputs": 30},
    "`predict` by `LSTD`": {"kind": fv.LSTD},
    "`predict` by `SwiftTD`": {"kind": fv.SwiftTD},
}.items():
    case(f"{name}, {tiles_text(3, 11)}", "numba", 2, dims=3, tilings=11, **settings)(tile_values)


@case("`predict`, one call, 3-d, 11 tilings", "numba", 2)
def value_call():
    states, active = list(unit_cube(1_000, 3)), np.empty(11, np.int32)
    ours, w = with_weights(tile_coder(3, 11))
    return (
        each(states, lambda state: ours(state)),
        each(states, lambda state: numba_features.value_single(state, 11, 6, w, active)),
        limits.calling(),
    )


@case("`act` greedily, 2 actions, 3-d, 11 tilings", "numba", 2, n_actions=2)
@case("`act` greedily, 100 actions, 3-d, 11 tilings", "numba", 2, n_actions=100)
def acting(n_actions, rows=30_000):
    states, coder = unit_cube(rows, 3), tile_coder(3, 11)
    q_values, w = with_weights(coder, n_actions)
    return (
        Work(rows, lambda: q_values.__self__.act(states, greedy=True)),
        Work(
            rows,
            lambda: numba_features.values(numba_features.encode(states, 11, 6, 0), w).argmax(1),
        ),
        limits.gathering(coder.indices(states), *w.shape),
    )


@case("`predict`, `SparseInput`, 25 indices of 50,000", "numba", 2, size=50_000, csr=False)
@case("`predict`, `SparseInput`, 25 indices of 16 M", "numba", 2, size=2**24, csr=False)
@case("`predict`, `SparseInput`, a CSR matrix", "numba", 2, size=50_000, csr=True)
def sparse_values(size, csr, rows=100_000):
    indices = np.random.default_rng(2).integers(size, size=(rows, 25), dtype=np.int32)
    ours, w = with_weights(fv.SparseInput(size))
    limit = limits.gathering(indices, size)
    if not csr:
        theirs = Work(rows, lambda: numba_features.values(indices, w[:, None]))
        return Work(rows, lambda: ours(indices)), theirs, limit
    parts = unit_cube(rows, 25).ravel(), indices.ravel(), 25 * np.arange(rows + 1, dtype=np.int32)
    x = scipy.sparse.csr_array(parts, shape=(rows, size))
    theirs = Work(rows, lambda: numba_features.csr_values(x.indptr, x.indices, x.data, w))
    return Work(rows, lambda: ours(x)), theirs, limit


@case("`q_values`, `OneHot` of 500 states, 6 actions", "NumPy", 1, n_actions=6)
def table_values(n_actions, rows=100_000):
    states = np.random.default_rng(2).integers(500, size=rows)
    ours, w = with_weights(fv.OneHot(500), n_actions)
    limit = limits.streaming(rows, states.nbytes, 8 * rows * n_actions)
    return Work(rows, lambda: ours(states)), Work(rows, lambda: w.take(states, axis=0)), limit


def dense_values(size, n_actions=1, layout="", numbers=4_000_000, shared=False):
    x = LAYOUTS[layout](unit_cube(numbers // size, size))
    x = x[: len(x) // n_actions * n_actions].reshape(-1, n_actions, size) if shared else x
    ours, w = with_weights((fv.ActionInput if shared else fv.DenseInput)(size), n_actions)
    assert np.allclose(ours(x), x @ w)
    many = n_actions > 20 and not shared
    limit = limits.multiplying(2 * w.size) if many else limits.streaming(len(x), x.nbytes)
    return Work(len(x), lambda: ours(x)), Work(len(x), lambda: x @ w), limit


for name, settings in {
    **{f"`predict`, {n:,} dense features": {"size": n} for n in (10, 300, 10_000)},
    **{f"`predict`, 300 dense features{s}": {"size": 300, "layout": s} for s in LAYOUTS if s},
    **{f"`q_values`, {n} actions, 300 dense": {"size": 300, "n_actions": n} for n in (2, 7, 100)},
    "`q_values`, `ActionInput`, 9 of 40": {"size": 40, "n_actions": 9, "shared": True},
}.items():
    case(name, "NumPy", 1, **settings)(dense_values)


def basis_values(shape, n_actions):
    features, by_numpy = basis(*shape)
    states = unit_cube(2_000_000 // features.n_features, shape[1])
    ours, w = with_weights(features, n_actions)
    return (
        Work(len(states), lambda: ours(states)),
        Work(len(states), lambda: by_numpy(states) @ w),
        limits.multiplying(2 * w.size),
    )


for shape, count in zip(BASES[::2], (1, 3, 1, 100, 18), strict=True):
    name = f"Values of {count}, {basis_text(*shape)}"
    case(name, "NumPy", 1, shape=shape, n_actions=count)(basis_values)


@case("`q_values` by `DQN`, 17-64-64-6", "NumPy", 1, widths=(17, 64, 64, 6))
@case("`q_values` by `DQN`, 100-400-300-18", "NumPy", 1, widths=(100, 400, 300, 18))
@case("`predict` by `NeuralTD`, 17-64-64-1", "NumPy", 1, widths=(17, 64, 64, 1))
def network_values(widths, rows=10_000):
    inputs, *hidden, outputs = widths
    x, layers = unit_cube(rows, inputs).astype(np.float32), numpy_rules.perceptron(widths)
    if outputs == 1:
        ours = fv.NeuralTD(inputs, hidden=hidden).predict
    else:
        ours = fv.DQN(inputs, outputs, hidden=hidden).q_values
    return (
        Work(rows, lambda: ours(x)),
        Work(rows, lambda: numpy_rules.activations(layers, x)),
        limits.multiplying(2 * sum(w.size for w, _ in layers), np.float32),
    )
