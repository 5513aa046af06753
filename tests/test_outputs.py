"""Many predictions from one stream, against a learner for each."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from streams import KINDS, as_transitions, random_rows, stacked

TRACED = [(fv.TD, "accumulating"), (fv.TD, "replacing"), (fv.TrueOnlineTD, "dutch")]
GAMMAS = {"shared": [0.9] * 3, "own": [0.99, 0, 0.5, 0.95, 1, 0.5, 0.97]}


def log(rng, feature_kind, outputs, count=500, **columns):
    features, draw = KINDS[feature_kind]
    data = as_transitions(
        random_rows(draw, rng, count), rho=rng.choice([0.5, 1, 1.5], count), **columns
    )
    return features, data._with(reward=rng.normal(size=(count, outputs)))


def one_by_one(data, learners):
    each = [one.fit(data._with(reward=data.reward[:, k])) for k, one in enumerate(learners)]
    return np.column_stack([one.weights for one in each])


@pytest.mark.parametrize("gammas", GAMMAS.values(), ids=GAMMAS)
@pytest.mark.parametrize("lam", [0, 0.9])
@pytest.mark.parametrize(("kind", "trace"), TRACED)
@pytest.mark.parametrize("feature_kind", KINDS)
def test_each_output_of_td_is_a_learner_of_its_own(rng, feature_kind, kind, trace, lam, gammas):
    settings = {"alpha": 0.003, "lam": lam, "trace": trace}
    for columns in ({}, {"discount": rng.choice([0, 0.8, 1], 500, p=[0.02, 0.49, 0.49])}):
        features, data = log(rng, feature_kind, len(gammas), **columns)
        many = kind(features, gamma=gammas, **settings).fit(data)
        expected = one_by_one(data, [kind(features, gamma=gamma, **settings) for gamma in gammas])
        assert_allclose(many.weights, expected, atol=1e-9)


def test_hundreds_of_outputs_on_an_endless_stream_stay_exact(rng):
    features, gammas = fv.SparseInput(2000), np.r_[np.linspace(0, 1, 150), [0.9] * 150]
    states = rng.integers(2000, size=(3001, 3))
    data = fv.Transitions(obs=states[:-1], reward=rng.normal(size=(3000, 300)), next_obs=states[1:])
    many = fv.TD(features, gamma=gammas, alpha=0.01, lam=0.99).fit(data)
    expected = one_by_one(data, [fv.TD(features, gamma=g, alpha=0.01, lam=0.99) for g in gammas])
    assert_allclose(many.weights, expected, atol=1e-9)


@pytest.mark.parametrize("lam", [0, 0.7])
@pytest.mark.parametrize(
    ("feature_kind", "solver"), [*((kind, "direct") for kind in KINDS), ("tiles", "iterative")]
)
def test_each_output_of_lstd_is_a_learner_of_its_own(rng, feature_kind, solver, lam):
    features, data = log(rng, feature_kind, 3)
    settings = {
        "gamma": 0.8,
        "lam": lam,
        "solver": solver,
        "ridge": None if feature_kind == "tiles" else 0.1,
    }
    expected = one_by_one(data, [fv.LSTD(features, **settings) for _ in range(3)])
    middle = np.flatnonzero(data.starts)[3]
    first, second = (
        fv.LSTD(features, n_outputs=3, **settings).fit(part)
        for part in (data[:middle], data[middle:])
    )
    assert_allclose(
        first.merge(second).weights, expected, atol=1e-3 if solver == "iterative" else 1e-7
    )


MANY = [
    (fv.TD, {"gamma": [0.5, 0.9, 0.95], "lam": 0.9}),
    (fv.TrueOnlineTD, {"n_outputs": 3, "lam": 0.9}),
    (fv.LSTD, {"n_outputs": 3, "lam": 0.9}),
    (fv.LSTD, {"n_outputs": 3, "solver": "iterative"}),
]


@pytest.mark.parametrize(("kind", "settings"), MANY)
def test_every_call_takes_and_gives_vectors_and_a_copy_resumes(rng, tmp_path, kind, settings):
    features, draw = KINDS["tiles"]
    rows, rewards = random_rows(draw, rng, 40, end_chance=0), rng.normal(size=(40, 3))
    streamed, updated = kind(features, **settings), kind(features, **settings)
    assert streamed.begin(rows[0].obs).tolist() == [0, 0, 0]
    for row, reward in zip(rows, rewards, strict=True):
        target = reward + np.multiply(updated.gamma, updated.predict(row.next_obs))
        expected = target - updated.predict(row.obs)
        error = updated.update(row.obs, reward.tolist(), row.next_obs)
        assert error is None if kind is fv.LSTD else np.allclose(error, expected)
        assert_array_equal(streamed.step(row.next_obs, reward), updated.predict(row.next_obs))
        streamed.save(tmp_path / "many.vfa")
        streamed = fv.load(tmp_path / "many.vfa")
    assert streamed.step(None, 1, True).tolist() == [0, 0, 0]

    weights, obs = rng.normal(size=(features.n_features, 3)), stacked([row.obs for row in rows])
    updated.weights = weights
    assert_allclose(updated.predict(obs), features(obs) @ weights)


def test_one_reward_serves_every_horizon():
    states = np.zeros(20_000, int)
    data = fv.Transitions(obs=states, reward=states + 1, next_obs=states)
    assert_allclose(fv.TD(fv.OneHot(1), gamma=[0, 0.5, 0.9]).fit(data).predict(0), [1, 2, 10])


@pytest.mark.parametrize(("kind", "settings"), MANY)
def test_a_bad_vector_changes_nothing(kind, settings):
    learner = kind(fv.OneHot(2), **settings)
    learner.update(0, [1, 2, 3], 1)
    before = pickle.dumps(learner)
    for reward in ([1, 2], [1, 2, np.nan], [[1, 2, 3]] * 2, [1, 2, 1e99]):
        with pytest.raises(ValueError, match="reward"):
            learner.update(1, reward, 0)
        with pytest.raises(ValueError, match="reward"):
            learner.fit(fv.Transitions(obs=[1], reward=[reward], next_obs=[0]))
    assert pickle.dumps(learner) == before


def test_vectors_are_refused_where_they_have_no_meaning():
    data = fv.Transitions(
        obs=[0] * 50,
        reward=[[1, 2]] * 50,
        next_obs=[0] * 50,
        action=[0] * 50,
        terminated=[True] * 50,
    )
    for learner in (fv.TD(fv.OneHot(1)), fv.Sarsa(fv.OneHot(1), 2), fv.LSPI(fv.OneHot(1), 2)):
        with pytest.raises(ValueError, match="n_outputs"):
            learner.fit(data)
    with pytest.raises(ValueError, match="one reward"):
        fv.estimate_value(data, features=fv.OneHot(1), gamma=0.9)
    for kind, settings in [(fv.TD, {"n_outputs": 3}), (fv.LSTD, {"n_outputs": 2}), (fv.TDC, {})]:
        with pytest.raises((ValueError, TypeError), match="gamma"):
            kind(fv.OneHot(1), gamma=[0.5, 0.9], **settings)
