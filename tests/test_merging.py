"""Adding up the least-squares sums of several workers."""

import copy
import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
from streams import (
    KINDS,
    N_ACTIONS,
    as_transitions,
    random_rows,
)
from test_least_squares import GAMMA


def build_mergeable(kind, features, **settings):
    return kind(features, *[N_ACTIONS] * (kind is fv.LSTDQ), gamma=GAMMA, **settings)


@pytest.mark.parametrize(
    ("kind", "settings"), [(fv.LSMC, {}), (fv.LSTD, {"lam": 0.5}), (fv.LSTDQ, {})]
)
@pytest.mark.parametrize(
    ("feature_kind", "solver"), [("tiles", "direct"), ("dense", "direct"), ("signed", "iterative")]
)
def test_merged_workers_equal_one(rng, kind, settings, feature_kind, solver):
    features, draw = KINDS[feature_kind]
    rows = random_rows(draw, rng, 600)
    rows[349].truncated = True
    data = as_transitions(rows, "next_action")
    whole, first, second = (
        build_mergeable(kind, features, solver=solver, **settings) for _ in range(3)
    )
    first.partial_fit(data[:350]).merge(copy.deepcopy(second.fit(data[350:])))
    assert first.steps == 600
    assert_allclose(first.weights, whole.fit(data).weights, atol=1e-8)


def test_only_like_learners_merge():
    lstd = fv.LSTD(fv.TileCoder([0], [1]))
    for other, cause in [
        (fv.LSTD(fv.TileCoder([0], [2])), "features"),
        (fv.LSTD(lstd.features, gamma=0.5), "gamma"),
        (fv.LSMC(lstd.features), "lam=1"),
        (fv.TD(lstd.features), "another LSTD"),
        (lstd, "same learner"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            lstd.merge(other)


def _acts_like(action):
    agent = fv.Sarsa(fv.OneHot(4), 2, seed=0)
    agent.weights = np.eye(2)[[action] * 4]
    return functools.partial(agent.act, greedy=True)


@pytest.mark.parametrize(
    "always",
    [
        lambda action: lambda _: action,
        lambda action: [lambda _: 0, lambda _: 1][action],
        lambda action: np.full(4, action).__getitem__,
        lambda action: dict.fromkeys(range(4), action).get,
        _acts_like,
    ],
)
def test_merging_tells_one_function_from_another(always, tmp_path):
    data = fv.collect("ChainWalk4-v0", steps=100, seed=0)
    first, same, other = (
        fv.LSTDQ(fv.OneHot(4), 2, policy=always(action)).fit(data) for action in (0, 0, 1)
    )
    with pytest.raises(ValueError, match="other has policy"):
        first.merge(other)
    other.save(tmp_path / "other.vfa")
    with pytest.raises(ValueError, match="assign policy again"):
        first.merge(fv.load(tmp_path / "other.vfa"))
    assert first.merge(same).steps == 200


def test_merging_judges_functions_by_what_they_do():
    data, rng = fv.collect("ChainWalk4-v0", steps=300, seed=0), np.random.default_rng(0)

    def fitted(helper):
        return fv.LSTDQ(fv.OneHot(4), 2, policy=lambda state: helper(state)).fit(data)

    with pytest.raises(ValueError, match="chooses otherwise"):
        fitted(lambda state: 0).merge(fitted(lambda state: int(state == 3)))
    coins = [fitted(lambda _, bias=bias: int(rng.random() < bias)) for bias in (0.1, 0.1, 0.9)]
    assert coins[0].merge(coins[1]).steps == 600
    with pytest.raises(ValueError, match="chooses otherwise"):
        coins[0].merge(coins[2])


@pytest.mark.once
def test_a_function_that_comes_back_from_other_processes_merges():
    import joblib

    table = np.array([1, 1, 0, 0])

    def fit(seed):
        data = fv.collect("ChainWalk4-v0", steps=100, seed=seed)
        return fv.LSTDQ(fv.OneHot(4), 2, policy=lambda state: table[state]).fit(data)

    parts = joblib.Parallel(n_jobs=2)(joblib.delayed(fit)(seed) for seed in (1, 2))
    assert functools.reduce(fv.LSTDQ.merge, parts, fit(0)).steps == 300
