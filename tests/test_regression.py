"""Fitting values that are already known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from streams import (
    KINDS,
    stacked,
)


@pytest.mark.parametrize("feature_kind", KINDS)
def test_regression_by_replay_reaches_the_closed_form(rng, feature_kind):
    features, draw = KINDS[feature_kind]
    obs, values = stacked([draw(rng) for _ in range(300)]), rng.normal(size=300)
    x = features(obs)
    expected = np.linalg.solve(x.T @ x + 0.1 * np.eye(features.n_features), x.T @ values)
    assert_allclose(
        fv.ValueRegression(features, ridge=0.1).fit(obs, values).weights, expected, atol=1e-9
    )
    replayed = fv.ValueRegression(features, method="replay", ridge=0.1, seed=0).fit(obs, values)
    assert replayed.converged
    assert_allclose(replayed.weights, expected, atol=1e-4)


def test_regression_by_sgd_is_one_pass_in_order(rng):
    x, values, weights = rng.normal(size=(50, 3)), rng.normal(size=50), np.zeros(3)
    for row, value in zip(x, values, strict=True):
        weights += 0.05 * (value - weights @ row) * row
    assert_allclose(
        fv.ValueRegression(fv.DenseInput(3), "sgd", alpha=0.05).fit(x, values).weights, weights
    )


@pytest.mark.parametrize("method", ["lstsq", "sgd", "replay"])
def test_regression_resumes_from_a_file_and_refuses_bad_rows(rng, tmp_path, method):
    x = rng.normal(size=(2000, 2)) * [1, 3]
    whole = fv.ValueRegression(fv.DenseInput(2), method, seed=0).fit(x, x.sum(axis=1))
    fv.ValueRegression(fv.DenseInput(2), method, seed=0).fit(x[:99], x[:99].sum(axis=1)).save(
        tmp_path / "r.vfa", data=True
    )
    resumed = fv.load(tmp_path / "r.vfa")
    with pytest.raises(ValueError, match="row 1: values"):
        resumed.fit(x[:2], [0, np.nan])
    assert_array_equal(resumed.partial_fit(x[99:], x[99:].sum(axis=1)).weights, whole.weights)
    assert_allclose(whole.weights, [1, 1], atol=1e-4)


@pytest.mark.parametrize("method", ["lstsq", "sgd", "replay"])
def test_the_callers_array_is_neither_kept_nor_frozen(rng, method):
    obs, values = rng.normal(size=(50, 3)), rng.normal(size=50)
    model, twin = (
        fv.ValueRegression(fv.DenseInput(3), method, seed=0).partial_fit(given, values)
        for given in (obs, obs.copy())
    )
    obs[:] = 0
    assert np.array_equal(model.weights, twin.weights)
