"""Long logs take shortcuts through least squares, which must not change the answer."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

GAMMA = 0.9
TILES = fv.TileCoder([0, 0], 1, tiles=4, tilings=6)


def log_of(obs, rng, end_chance=0.01, **fields):
    terminated, truncated = rng.random((2, len(obs) - 1)) < end_chance
    return fv.Transitions(
        obs=obs[:-1],
        reward=rng.normal(size=len(obs) - 1),
        next_obs=obs[1:],
        terminated=terminated,
        truncated=truncated,
        **fields,
    )


@pytest.mark.parametrize("end_chance", [0.01, 0.95])
@pytest.mark.parametrize(("gamma", "lam"), [(0.9, 0), (0.9, 0.7), (1, 1), (0, 0)])
@pytest.mark.parametrize("width", [1, 7, 32, 33])
def test_a_dense_log_gives_the_bits_that_its_rows_give_one_by_one(
    rng, width, gamma, lam, end_chance
):
    data = log_of(rng.normal(size=(1301, width)) * rng.uniform(1, 9, width), rng, end_chance)
    whole, single = (fv.LSTD(fv.DenseInput(width), gamma=gamma, lam=lam) for _ in range(2))
    whole.partial_fit(data[:700]).partial_fit(data[700:])
    columns = data.obs, data.reward, data.next_obs, data.terminated, data.truncated
    for row in zip(*columns, strict=True):
        single.update(*row)
    assert_array_equal(whole.weights, single.weights)
    assert whole.steps == single.steps == 1300


@pytest.mark.parametrize("kind", ["tiles", "repeated indices", "no repeats"])
def test_grouped_products_match_the_dense_equations(rng, kind):
    features, obs = {
        "tiles": (TILES, rng.random((9001, 2))),
        "repeated indices": (
            fv.SparseInput(150),
            rng.integers(0, 9, (99, 5))[np.arange(9001) % 99],
        ),
        "no repeats": (fv.SparseInput(200), rng.integers(200, size=(9001, 5))),
    }[kind]
    data = log_of(obs, rng, rho=rng.choice([0, 0.5, 1, 2], 9000))
    x = features(obs)
    weighted = data.rho[:, None] * x[:-1]
    a = weighted.T @ (x[:-1] - GAMMA * ~data.terminated[:, None] * x[1:])
    expected = np.linalg.solve(a + np.eye(len(a)), weighted.T @ data.reward)
    assert_allclose(fv.LSTD(features, gamma=GAMMA, ridge=1).fit(data).weights, expected, atol=1e-9)


@pytest.mark.parametrize("kind", [fv.LSTD, fv.LSMC])
def test_reading_copying_and_saving_grouped_products_change_no_later_bit(rng, tmp_path, kind):
    data = log_of(rng.random((9001, 2)), rng)
    first = kind(TILES, gamma=GAMMA).partial_fit(data[:3000])
    first.save(tmp_path / "sums.vfa")
    first.save(tmp_path / "all.vfa", data=True)
    assert_array_equal(fv.load(tmp_path / "sums.vfa").weights, first.weights)
    expected = kind(TILES, gamma=GAMMA).fit(data).weights
    for learner in (copy.deepcopy(first), fv.load(tmp_path / "all.vfa"), first):
        assert_array_equal(learner.partial_fit(data[3000:]).weights, expected)


def test_grouped_products_merge(rng):
    data = log_of(rng.random((6001, 2)), rng)
    data = data._with(truncated=np.arange(6000) == 2999)
    first, second, whole = (fv.LSTD(TILES).fit(part) for part in (data[:3000], data[3000:], data))
    assert_allclose(first.merge(second).weights, whole.weights, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (fv.LSTD, {"gamma": 0.999}),
        (fv.LSTD, {"gamma": 1, "lam": 0.8}),
        (fv.LSTD, {"average_reward": True}),
        (fv.LSTDQ, {"n_actions": 3, "policy": lambda obs: 2 * int(obs[1] > 0)}),
        (fv.LSPI, {"n_actions": 3, "max_iterations": 2}),
    ],
)
def test_the_iterative_solver_matches_the_direct_one_on_a_trajectory(kind, settings):
    data = fv.collect("MountainCar-v0", steps=3000, seed=0)
    data = data._with(reward=data.obs[:, 0], terminated=data.truncated)
    features = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=10, tilings=8, size=256)
    direct, iterative = (
        kind(features, solver=solver, **settings).fit(data).weights
        for solver in ("direct", "iterative")
    )
    assert_allclose(iterative, direct, atol=1e-4 * np.abs(direct).max())
