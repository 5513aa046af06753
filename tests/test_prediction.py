import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference
from streams import KINDS, as_transitions, random_rows

TRACES = ["accumulating", "replacing", "dutch"]


def predictor(features, trace, **settings):
    kind = fv.TrueOnlineTD if trace == "dutch" else fv.TD
    return kind(features, trace=trace, **settings)


def compare_with_reference(features, rows, trace, lam, alpha, discounts, rhos):
    ours = predictor(features, trace, alpha=alpha, lam=lam)
    plain = reference.TD(features.n_features, lam, trace)
    for step, (row, discount, rho) in enumerate(zip(rows, discounts, rhos, strict=True)):
        delta = ours.update(
            row.obs,
            row.reward,
            row.next_obs,
            row.terminated,
            row.truncated,
            rho=rho,
            discount=discount,
        )
        next_value = 0 if row.terminated else plain.w @ features(row.next_obs)
        expected = plain.update(
            features(row.obs), row.reward, next_value, alpha(step), discount, rho
        )
        assert abs(delta - expected) < 1e-9
        if row.ends:
            plain.cut()
    assert_allclose(ours.weights, plain.w, atol=1e-9, rtol=0)
    assert np.abs(plain.w).max() > 1e-3
    return ours


@pytest.mark.parametrize("lam", [0, 0.3, 0.9, 1])
@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize("kind", KINDS)
def test_updates_match_the_dense_rule(rng, kind, trace, lam):
    features, draw = KINDS[kind]
    rows, alpha = random_rows(draw, rng, 400), fv.Anneal(0.01, 0.002, 300)
    discounts = rng.choice([0, 0.5, 0.99, 1], 400, p=[0.02, 0.08, 0.5, 0.4])
    rhos = rng.choice([0, 0.5, 1, 1.5], 400, p=[0.02, 0.18, 0.6, 0.2])
    stepped = compare_with_reference(features, rows, trace, lam, alpha, discounts, rhos)
    data = as_transitions(rows, rho=rhos, discount=discounts)
    assert_array_equal(
        predictor(features, trace, alpha=alpha, lam=lam).fit(data).weights, stepped.weights
    )


@pytest.mark.parametrize("lam", [1e-9, 0.5, 0.9, 0.99, 1])
@pytest.mark.parametrize("trace", TRACES)
def test_an_endless_stream_stays_exact_as_traces_come_and_go(rng, trace, lam):
    features = fv.SparseInput(3000)
    rows = random_rows(lambda rng: rng.integers(3000, size=3), rng, 6000, end_chance=0)
    ones = np.ones(len(rows))
    compare_with_reference(features, rows, trace, lam, fv.Anneal(0.02, 0.02, 1), ones, ones)


def test_a_trace_that_grows_by_importance_ratios_stays_exact(rng):
    features, draw = KINDS["tiles"]
    rhos = np.tile(np.repeat([4, 0.25], 12), 10)
    rows = random_rows(draw, rng, len(rhos), end_chance=0)
    compare_with_reference(
        features, rows, "accumulating", 1, fv.Anneal(1e-9, 1e-9, 1), np.ones(len(rhos)), rhos
    )


@pytest.mark.parametrize("kind", KINDS)
def test_true_online_is_the_online_lambda_return(rng, kind):
    features, draw = KINDS[kind]
    alpha = fv.Anneal(0.1, 0.02, 40)
    ours, weights = (
        fv.TrueOnlineTD(features, alpha=alpha, gamma=0.95, lam=0.8),
        np.zeros(features.n_features),
    )
    for _ in range(3):
        states, rewards = [draw(rng) for _ in range(15)], rng.normal(size=15)
        alphas = [alpha(ours.steps + t) for t in range(15)]
        weights = reference.online_lambda_return(
            [*map(features, states)], rewards, alphas, 0.95, 0.8, weights
        )
        ours.begin(states[0])
        for state, reward in zip([*states[1:], None], rewards, strict=True):
            ours.step(state, reward, terminated=state is None)
        assert_allclose(ours.weights, weights, atol=1e-10)


@pytest.mark.parametrize("trace", TRACES)
def test_a_stream_is_its_updates_and_returns_fresh_predictions(rng, trace):
    features, draw = KINDS["tiles"]
    streamed, updated = (predictor(features, trace, lam=0.9) for _ in range(2))
    ended = True
    for row in random_rows(draw, rng, 300):
        if ended:
            assert streamed.begin(row.obs) == updated.predict(row.obs)
        updated.update(row.obs, row.reward, row.next_obs, row.terminated, row.truncated)
        prediction = streamed.step(row.next_obs, row.reward, row.terminated, row.truncated)
        assert prediction == updated.predict(row.next_obs)
        ended = row.ends


@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 5.5), (True, False, 1), (True, True, 1)]
)
def test_only_termination_zeroes_the_bootstrap(trace, terminated, truncated, target):
    td = predictor(fv.OneHot(2), trace, alpha=1, gamma=0.9, lam=0.5)
    td.weights = [0, 5]
    assert td.update(0, 1, 1, terminated, truncated) == target
    assert td.predict(0) == target


@pytest.mark.parametrize("trace", TRACES)
def test_the_last_reward_is_credited_before_the_trace_clears(trace):
    td = predictor(fv.OneHot(2), trace, alpha=0.1, gamma=0.9, lam=1)
    td.update(0, 0, 1)
    td.update(1, 1, None, True)
    assert_allclose(td.weights, [0.09, 0.1])


@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize(
    ("next_obs", "end"), [(1, {"terminated": True}), (1, {"truncated": True}), (0, {})]
)
def test_no_trace_leaks_past_an_end_or_a_jump(trace, next_obs, end):
    td = predictor(fv.OneHot(2), trace, alpha=0.5, gamma=1, lam=1)
    td.update(0, 0, next_obs, **end)
    td.update(1, 1, 0, True)
    assert_allclose(td.weights, [0, 0.5])


@pytest.mark.parametrize(("trace", "weight"), [*zip(TRACES, [0.75, 1.0, 1.375], strict=True)])
def test_the_three_traces_differ_on_a_constant_feature(trace, weight):
    td = predictor(fv.Bias(), trace, alpha=0.5, gamma=1, lam=1)
    for last in (False, False, True):
        td.update(0, 1, 0, last)
    assert_allclose(td.weights, [weight])


@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize(
    ("features", "x", "next_x"), [(fv.DenseInput(1), [1], [2]), (fv.SparseInput(1), [0], [0, 0])]
)
def test_divergence_is_reported_while_the_weights_are_finite(trace, features, x, next_x):
    td = predictor(features, trace, alpha=0.1, gamma=0.99)
    td.weights = [1]
    with pytest.raises(fv.DivergenceError, match="lower alpha"):
        [td.update(x, 0, next_x) for _ in range(10_000)]
    assert np.abs(td.weights).max() < 1e10


@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize("features", [fv.DenseInput(1), fv.Concat(fv.OneHot(2), fv.Bias())])
def test_a_trace_that_explodes_with_no_error_stores_no_nan(trace, features):
    td = predictor(features, trace, alpha=0.1, gamma=1, lam=1)
    with pytest.raises(fv.DivergenceError, match="trace"):
        [td.update([int(t == 0)], 0, [0], rho=1e30) for t in range(100)]
    assert not td.weights.any()


def test_off_policy_td_diverges_on_bairds_counterexample():
    x = np.vstack([np.hstack([2 * np.eye(6), np.zeros((6, 1)), np.ones((6, 1))]), [0] * 6 + [1, 2]])
    td = fv.TD(fv.DenseInput(8), alpha=0.01, gamma=0.99)
    td.weights = [1, 1, 1, 1, 1, 1, 10, 1]
    sweeps = np.tile(x, (20_000, 1))
    with pytest.raises(fv.DivergenceError):
        td.partial_fit(
            fv.Transitions(obs=sweeps, reward=np.zeros(len(sweeps)), next_obs=x[[6] * len(sweeps)])
        )


def test_large_honest_values_are_not_divergence():
    td = fv.TD(fv.DenseInput(1), alpha=1e-25, gamma=1)
    td.weights = [1]
    assert td.update([1e12], 0, None, True) == -1e12
    countdown = np.arange(100_000, -1, -1)
    data = fv.Transitions(obs=countdown[:-1], reward=-np.ones(100_000), next_obs=countdown[1:])
    assert fv.TD(fv.OneHot(100_001), alpha=1, gamma=1, lam=1).fit(data).predict(100_000) == -100_000


@pytest.mark.parametrize(
    ("trace", "lam", "alpha", "error"),
    [("accumulating", 0, 0.8, 0.35), ("accumulating", 0.8, 0.3, 0.26), ("dutch", 0.8, 0.4, 0.255)],
)
def test_the_19_state_walk_gives_the_published_errors(trace, lam, alpha, error):
    data = fv.collect(fv.envs.random_walk(), steps=220_000, seed=0)
    ends = np.r_[0, np.flatnonzero(data.terminated) + 1]
    errors = []
    for run in range(200):
        td = predictor(fv.OneHot(21), trace, alpha=alpha, gamma=1, lam=lam)
        for episode in range(10 * run, 10 * run + 10):
            td.partial_fit(data[ends[episode] : ends[episode + 1]])
            errors.append(np.sqrt(np.mean((td.weights[1:-1] - np.arange(-9, 10) / 10) ** 2)))
    assert np.mean(errors) == pytest.approx(error, abs=0.015)


@pytest.mark.parametrize("lam", [0, 0.9, 1])
@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize("scale", [None, 1e-6, 1e6])
def test_the_default_step_size_converges_at_any_scale(trace, lam, scale):
    data = fv.collect(fv.envs.random_walk(5), steps=100_000, seed=1)
    features, states = fv.OneHot(7), np.arange(7)
    if scale:
        features, states = fv.DenseInput(7), scale * np.eye(7)
        data = fv.Transitions(
            obs=states[data.obs],
            reward=data.reward,
            next_obs=states[data.next_obs],
            terminated=data.terminated,
        )
    td = predictor(features, trace, gamma=1, lam=lam).fit(data)
    assert_allclose(td.predict(states[1:-1]), np.arange(-2, 3) / 3, atol=0.15 if lam == 1 else 0.08)


def test_the_default_step_is_safe_on_faint_repeated_and_outlying_features(rng):
    faint = fv.TD(fv.RBF([[0.0], [1]], width=0.5))
    faint.update([-3.5], 1, None, True)
    assert abs(faint.predict([0])) < 1
    repeated = fv.TD(fv.SparseInput(3))
    for _ in range(200):
        repeated.update([0] * 8, 1, None, True)
    assert repeated.predict([0] * 8) == pytest.approx(1)
    x = rng.normal(size=(50_000, 2))
    x[[0, 999]] = [1000, 0]
    assert_allclose(
        fv.ValueRegression(fv.DenseInput(2), "sgd").fit(x, x.sum(axis=1)).weights, [1, 1], atol=1e-3
    )
