import copy
import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference
from streams import (
    AGENT_KINDS,
    KINDS,
    N_ACTIONS,
    action_features,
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


@pytest.mark.parametrize("kind", AGENT_KINDS)
def test_lstdq_matches_the_dense_equations_for_every_form_of_policy(rng, kind):
    features, draw = AGENT_KINDS[kind]
    rows = random_rows(draw, rng, 400)
    greedy = fv.Sarsa(features, N_ACTIONS)
    greedy.weights = rng.normal(size=greedy.weights.shape)
    mixed = np.array([0.2, 0, 0.8])

    def expected(chances, rows=rows):
        a, b = reference.lstd_equations(
            [action_features(features, row.obs)[row.action] for row in rows],
            [chances(row) @ action_features(features, row.next_obs) for row in rows],
            [row.reward for row in rows],
            [GAMMA * (not row.terminated) for row in rows],
            [True] * len(rows),
            0,
        )
        return np.linalg.solve(a + np.eye(len(b)), b)

    def check(policy, data, wanted):
        ours = fv.LSTDQ(features, N_ACTIONS, policy=policy, gamma=GAMMA, ridge=1).fit(data)
        assert_allclose(ours.weights.ravel(), wanted, atol=1e-9)

    def logged(row):
        return np.eye(N_ACTIONS)[row.next_action]

    check(None, as_transitions(rows, "next_action"), expected(logged))
    known = [row for row in rows if row.terminated or not (row.truncated or row is rows[-1])]
    check(None, as_transitions(rows), expected(logged, known))
    check(lambda _: 1, as_transitions(rows), expected(lambda _: np.eye(N_ACTIONS)[1]))
    check(lambda _: mixed, as_transitions(rows), expected(lambda _: mixed))
    check(
        greedy,
        as_transitions(rows),
        expected(lambda row: np.eye(N_ACTIONS)[greedy.q_values(row.next_obs).argmax()]),
    )

    singly = fv.LSTDQ(features, N_ACTIONS, policy=lambda _: mixed, gamma=GAMMA, ridge=1)
    for row in rows[:60]:
        singly.update(row.obs, row.action, row.reward, row.next_obs, row.terminated, row.truncated)
    assert_allclose(singly.weights.ravel(), expected(lambda _: mixed, rows[:60]), atol=1e-9)


def test_a_saved_lstdq_asks_for_its_function_again(tmp_path):
    data = fv.collect("ChainWalk4-v0", steps=100, seed=0)
    model = fv.LSTDQ(fv.OneHot(4), 2, policy=lambda state: 1).fit(data)
    model.save(tmp_path / "q.vfa")
    loaded = fv.load(tmp_path / "q.vfa")
    with pytest.raises(ValueError, match="assign it again"):
        loaded.partial_fit(data)
    loaded.policy = model.policy
    assert_array_equal(loaded.partial_fit(data).weights, model.partial_fit(data).weights)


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
        tmp_path / "r.vfa"
    )
    resumed = fv.load(tmp_path / "r.vfa")
    with pytest.raises(ValueError, match="row 1: values"):
        resumed.fit(x[:2], [0, np.nan])
    assert_array_equal(resumed.partial_fit(x[99:], x[99:].sum(axis=1)).weights, whole.weights)
    assert_allclose(whole.weights, [1, 1], atol=1e-4)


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


@pytest.mark.parametrize("kind", AGENT_KINDS)
def test_the_logged_policy_needs_rows_in_order_or_their_next_actions(rng, kind):
    features, draw = AGENT_KINDS[kind]
    rows = random_rows(draw, rng, 200)
    shuffled = [rows[at] for at in rng.permutation(len(rows))]
    model = fv.LSTDQ(features, N_ACTIONS, gamma=GAMMA, ridge=1)
    weights = model.fit(as_transitions(rows, "next_action")).weights
    with pytest.raises(ValueError, match="no next_action, LSTDQ needs rows in time order"):
        model.fit(as_transitions(shuffled))
    assert_array_equal(model.weights, weights)
    assert_allclose(model.fit(as_transitions(shuffled, "next_action")).weights, weights, atol=1e-9)


def test_the_order_of_sparse_matrix_rows_is_checked():
    from scipy.sparse import csr_array, csr_matrix

    for form in (csr_array, csr_matrix):
        x = form(np.eye(4))
        data = fv.Transitions(obs=x[:3], action=[0, 1, 0], reward=[1, 2, 3], next_obs=x[1:])
        model = fv.LSTDQ(fv.SparseInput(4), 2).fit(data)
        with pytest.raises(ValueError, match="row 2: obs is not"):
            model.fit(data[np.array([1, 2, 0])])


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


@pytest.mark.once
def test_a_function_that_comes_back_from_other_processes_merges():
    import joblib

    table = np.array([1, 1, 0, 0])

    def fit(seed):
        data = fv.collect("ChainWalk4-v0", steps=100, seed=seed)
        return fv.LSTDQ(fv.OneHot(4), 2, policy=lambda state: table[state]).fit(data)

    parts = joblib.Parallel(n_jobs=2)(joblib.delayed(fit)(seed) for seed in (1, 2))
    assert functools.reduce(fv.LSTDQ.merge, parts, fit(0)).steps == 300


def test_the_recursive_form_follows_the_default_ridge_as_rows_get_longer():
    rng = np.random.default_rng(0)
    rows = [rng.choice(40, min(2 + step // 4, 12), replace=False) for step in range(61)]
    batch, recursive = fv.LSTD(fv.SparseInput(40)), fv.RecursiveLSTD(fv.SparseInput(40))
    for learner in (batch, recursive):
        for obs, next_obs in itertools.pairwise(rows):
            learner.update(obs, obs[0] / 40, next_obs)
    np.testing.assert_allclose(recursive.weights, batch.weights, atol=1e-8)


def test_a_row_that_waits_for_its_next_action_is_not_dropped_in_silence():
    learner = fv.LSTDQ(fv.OneHot(3), 2, gamma=0.5)
    learner.update(0, 0, 1.0, 1)
    with pytest.raises(ValueError, match="next_action"):
        learner.update(2, 0, 1.0, 1)
    learner.update(1, 1, 4.0, 2, terminated=True)
    assert learner.q_values(0)[0] == pytest.approx(3)
