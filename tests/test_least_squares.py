import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
import reference
from streams import (
    KINDS,
    as_transitions,
    random_rows,
    stacked,
)

GAMMA = 0.9
SPARSE = ["tiles", "hashed", "one-hot", "sparse", "signed", "mixed", "sparse+bias"]


def solved(features, rows, lam, ridge, rhos=None, discounts=GAMMA):
    discounts = discounts * ~np.array([row.terminated for row in rows])
    a, b = reference.lstd_equations(
        [features(row.obs) for row in rows],
        [features(row.next_obs) for row in rows],
        [row.reward for row in rows],
        discounts,
        [row.ends for row in rows],
        lam,
        rhos,
    )
    return np.linalg.solve(a + ridge * np.eye(len(b)), b)


def chained(obs, reward):
    return fv.Transitions(obs=obs[:-1], reward=reward, next_obs=obs[1:])


@pytest.mark.parametrize("lam", [0, 0.6, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_every_solver_matches_the_dense_equations(rng, kind, lam):
    features, draw = KINDS[kind]
    rows, rhos, discounts = (
        random_rows(draw, rng, 700),
        rng.uniform(0, 1.5, 700),
        rng.choice([0, 0.8, 1], 700),
    )
    data, expected = (
        as_transitions(rows, rho=rhos, discount=discounts),
        solved(features, rows, lam, 0.5, rhos, discounts),
    )
    for learner in (fv.LSTD, fv.RecursiveLSTD):
        assert_allclose(
            learner(features, lam=lam, ridge=0.5).fit(data).weights, expected, atol=1e-9
        )
    if kind in SPARSE:
        assert_allclose(
            fv.LSTD(features, lam=lam, ridge=0.5, solver="iterative").fit(data).weights,
            expected,
            atol=1e-4,
        )


@pytest.mark.parametrize("kind", ["tiles", "fourier"])
def test_lsmc_is_regression_on_the_returns(rng, kind):
    features, draw = KINDS[kind]
    rows, returns = random_rows(draw, rng, 500), [0.0]
    rows[-1].terminated = True
    for row in reversed(rows):
        row.terminated = row.ends
        returns.insert(0, row.reward + GAMMA * returns[0] * (not row.ends))
    x = features(stacked([row.obs for row in rows]))
    expected = np.linalg.solve(x.T @ x + np.eye(features.n_features), x.T @ returns[:-1])
    assert_allclose(
        fv.LSMC(features, gamma=GAMMA, ridge=1).fit(as_transitions(rows)).weights,
        expected,
        atol=1e-9,
    )


@pytest.mark.parametrize("kind", ["tiles", "signed", "dense"])
def test_recursive_lstd_is_exact_after_every_row(rng, kind):
    features, draw = KINDS[kind]
    rows, ours = (
        random_rows(draw, rng, 120),
        fv.RecursiveLSTD(features, gamma=GAMMA, lam=0.8, ridge=1),
    )
    for count, row in enumerate(rows, 1):
        expected = (
            row.reward
            + GAMMA * ours.predict(row.next_obs) * (not row.terminated)
            - ours.predict(row.obs)
        )
        assert ours.update(
            row.obs, row.reward, row.next_obs, row.terminated, row.truncated
        ) == pytest.approx(expected)
        assert_allclose(ours.weights, solved(features, rows[:count], 0.8, 1), atol=1e-10)


@pytest.mark.long
def test_recursive_lstd_does_not_drift_over_a_million_rows(rng):
    features = fv.TileCoder([0, 0], 1, tiles=3, tilings=4)
    data = chained(rng.random((10**6 + 1, 2)), rng.normal(1, 1, 10**6))
    recursive, batch = (
        kind(features, lam=0.9, ridge=1).fit(data).weights for kind in (fv.RecursiveLSTD, fv.LSTD)
    )
    assert_allclose(recursive, batch, atol=1e-8, rtol=0)


def test_recursive_lstd_survives_a_zero_denominator():
    lstd = fv.RecursiveLSTD(fv.DenseInput(1), gamma=1, ridge=1)
    lstd.update([1], 1, [2], truncated=True)  # A + ridge = 0
    assert np.isfinite(lstd.weights).all()
    lstd.update([2], 1, None, True)
    assert_allclose(lstd.weights, [3 / 4])
    lstd.update([1], 2, None, True)
    assert_allclose(lstd.weights, [1])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(fv.LSTD, {}), (fv.LSTD, {"lam": 0.4}), (fv.LSMC, {}), (fv.RecursiveLSTD, {"lam": 0.4})],
)
def test_boyans_chain(kind, settings):
    data = fv.collect("BoyanChain-v0", steps=100_000, seed=0)
    assert_allclose(
        kind(fv.DenseInput(4), gamma=1, **settings).fit(data).weights, [-24, -16, -8, 0], atol=0.15
    )


@pytest.mark.parametrize("kind", [fv.LSTD, fv.RecursiveLSTD])
def test_the_default_ridge_suits_repeated_features_on_any_scale(rng, kind):
    x = rng.normal(size=(3001, 3))
    values = x @ [1, -2, 3]
    scaled = np.c_[x * [1e-9, 1, 1e9], x[:, 1], np.zeros(len(x))]
    model = kind(fv.DenseInput(5), gamma=GAMMA).fit(
        chained(scaled, values[:-1] - GAMMA * values[1:])
    )
    assert_allclose(model.predict(scaled), values, atol=1e-4)


@pytest.mark.parametrize("kind", [fv.LSTD, fv.RecursiveLSTD])
def test_the_default_ridge_suits_tiles(rng, kind):
    obs = rng.random((6001, 2))
    values = np.sin(4 * obs).sum(axis=1)
    rewards = values[:-1] - GAMMA * values[1:] + rng.normal(0, 0.1, 6000)
    model = kind(fv.TileCoder([0, 0], 1, tiles=5, tilings=8), gamma=GAMMA).fit(
        chained(obs[:-500], rewards[:-500])
    )
    assert np.abs(model.predict(obs[-500:]) - values[-500:]).mean() < 0.05


def test_equations_with_no_solution_are_an_error():
    endless = chained(np.tile([0, 1], 51)[:-1], np.ones(100))
    with pytest.raises(ValueError, match="raise ridge"):
        fv.LSTD(fv.OneHot(2), gamma=1, ridge=0).fit(endless)
    with pytest.raises(fv.DivergenceError, match="did not converge"):
        fv.LSTD(fv.OneHot(2), gamma=1, ridge=0, solver="iterative").fit(endless)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fv.LSTD(fv.DenseInput(10**6)),
        lambda: fv.LSPI(fv.DenseInput(10**5), 10),
        lambda: fv.RecursiveLSTD(fv.SparseInput(10**6)),
        lambda: fv.LSMC(fv.SparseInput(10**6), solver="direct"),
    ],
)
def test_a_matrix_beyond_memory_is_refused_at_once(make):
    with pytest.raises(ValueError, match=r"1000000 × 1000000 .* GB.* use fewer features"):
        make()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (fv.LSTD, {"lam": 0.5}),
        (fv.LSTD, {"solver": "iterative"}),
        (fv.RecursiveLSTD, {"lam": 0.5}),
        (fv.LSPI, {"n_actions": 2}),
        (fv.LSTDQ, {"n_actions": 2}),
    ],
)
def test_a_constant_added_to_every_reward_only_shifts_the_values_of_tiles(rng, kind, settings):
    features, obs, reward = (
        fv.TileCoder([0, 0], 1, tiles=5, tilings=8),
        rng.random((501, 2)),
        rng.normal(size=500),
    )
    rows = {"obs": obs[:-1], "next_obs": obs[1:], "action": rng.random(500) < 0.1}
    plain, shifted = (
        kind(features, gamma=0.99, **settings)
        .fit(fv.Transitions(**rows, reward=reward + c))
        .weights
        for c in (0, -10)
    )
    assert_allclose(8 * (shifted - plain), -1000, atol=1e-3)


def test_recursive_and_batch_lstd_agree_under_the_default_ridge(rng):
    features, draw = KINDS["tiles"]
    data = as_transitions(random_rows(draw, rng, 700))
    for rows in (30, 700):
        recursive, batch = (
            kind(features, lam=0.7).fit(data[:rows]) for kind in (fv.RecursiveLSTD, fv.LSTD)
        )
        assert_allclose(recursive.weights, batch.weights, atol=1e-9)


def test_undiscounted_values_need_episodes_that_end():
    with pytest.raises(ValueError, match="lower gamma"):
        fv.LSTD(fv.OneHot(2), gamma=1).fit(chained(np.array([0, 1, 0]), [1, 1]))


def test_the_recursive_form_follows_the_default_ridge_as_rows_get_longer():
    rng = np.random.default_rng(0)
    rows = [rng.choice(40, min(2 + step // 4, 12), replace=False) for step in range(61)]
    batch, recursive = fv.LSTD(fv.SparseInput(40)), fv.RecursiveLSTD(fv.SparseInput(40))
    for learner in (batch, recursive):
        for obs, next_obs in itertools.pairwise(rows):
            learner.update(obs, obs[0] / 40, next_obs)
    np.testing.assert_allclose(recursive.weights, batch.weights, atol=1e-8)
