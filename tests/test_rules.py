"""Each rule beyond TD(λ), against its NumPy reference and the others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference_rules as plain
from streams import AGENT_KINDS, KINDS, N_ACTIONS, action_features, as_transitions, random_rows

SWIFT = {"meta_step": 0.01, "bound": 0.03, "decay": 0.99, "cutoff": 0}
NO_ADAPTATION = {"meta_step": 0, "bound": 1e9, "cutoff": 0}

# The class and its settings; its reference, and what else that needs.
RULES = {
    "monte-carlo": (fv.MonteCarlo, {}, plain.ForwardView, {"lam": 1}),
    "n-step": (fv.NStepTD, {"n": 5}, plain.ForwardView, {"lam": 1}),
    "lambda-return": (fv.LambdaReturn, {"lam": 0.7}, plain.ForwardView, {}),
    **{
        f"{kind.__name__}({lam})": (kind, {"lam": lam, "beta": 0.02} | own, plain.Gradient, other)
        for lam in (0, 0.8, 1)
        for kind, own, other in [
            (fv.TDC, {}, {}),
            (fv.GTD2, {}, {"gtd2": True}),
            (fv.TDRC, {"regularization": 30}, {}),  # enough for its factor to be folded
        ]
    },
    "emphatic(0)": (fv.EmphaticTD, {"lam": 0}, plain.Emphatic, {}),
    "emphatic(0.8)": (fv.EmphaticTD, {"lam": 0.8}, plain.Emphatic, {}),
    "swift": (fv.SwiftTD, {"lam": 0.9} | SWIFT, plain.Swift, {}),
}
CONTROL = {
    "monte-carlo": (fv.MonteCarloControl, {}, plain.ForwardView, {"lam": 1}),
    "n-step": (fv.NStepSarsa, {"n": 5}, plain.ForwardView, {"lam": 1}),
    "lambda-return": (fv.LambdaReturnSarsa, {"lam": 0.7}, plain.ForwardView, {}),
    "swift": (fv.SwiftSarsa, {"lam": 0.9} | SWIFT, plain.Swift, {}),
}


def compare(rng, feature_kind, kind, settings, reference, extra, count=400, tolerance=1e-9):
    features, draw = KINDS[feature_kind]
    rows = random_rows(draw, rng, count)
    rows[-1].truncated = True
    discounts = rng.choice([0, 0.5, 0.95], count, p=[0.02, 0.18, 0.8])
    rhos = rng.choice([0, 0.5, 1, 1.5], count, p=[0.02, 0.18, 0.6, 0.2])
    if kind is fv.SwiftTD:  # its paper has neither ratios nor a discount of zero
        rhos[:], discounts[discounts == 0] = 1, 0.3
    ours = kind(features, alpha=0.005, **settings)
    theirs = reference(features.n_features, 0.005, **settings, **extra)
    for row, discount, rho in zip(rows, discounts, rhos, strict=True):
        flags = row.terminated, row.truncated
        delta = ours.update(row.obs, row.reward, row.next_obs, *flags, rho=rho, discount=discount)
        x, next_x = features(row.obs), features(row.next_obs)
        expected = theirs.update(x, row.reward, next_x, discount * (not row.terminated), rho)
        assert delta == (None if expected is None else pytest.approx(expected, abs=tolerance))
        if row.ends:
            theirs.cut()
    assert_allclose(ours.weights, theirs.w, atol=tolerance, rtol=tolerance)
    assert np.abs(theirs.w).max() > 1e-5
    data = as_transitions(rows, rho=rhos, discount=discounts)
    assert_array_equal(kind(features, alpha=0.005, **settings).fit(data).weights, ours.weights)
    return ours, theirs


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("feature_kind", KINDS)
def test_a_predictor_matches_its_reference(rng, feature_kind, rule):
    ours, theirs = compare(rng, feature_kind, *RULES[rule])
    if hasattr(ours, "secondary_weights"):
        assert_allclose(ours.secondary_weights, theirs.h, atol=1e-9)
    if hasattr(ours, "step_sizes"):
        assert_allclose(ours.step_sizes, np.exp(theirs.beta), rtol=1e-7)
        assert np.ptp(ours.step_sizes) > 1e-5


@pytest.mark.parametrize("rank", [1, 3, 100])
@pytest.mark.parametrize("feature_kind", KINDS)
def test_atd_matches_its_reference(rng, feature_kind, rank):
    settings = {"rank": rank, "lam": 0.5}
    compare(rng, feature_kind, fv.ATD, settings, plain.Accelerated, {}, 60, tolerance=1e-5)


@pytest.mark.parametrize("told", [True, False], ids=["next action given", "next action seen later"])
@pytest.mark.parametrize("rule", CONTROL)
@pytest.mark.parametrize("feature_kind", AGENT_KINDS)
def test_a_sarsa_is_its_predictor_on_state_action_pairs(rng, feature_kind, rule, told):
    (features, draw), (kind, settings, reference, extra) = AGENT_KINDS[feature_kind], CONTROL[rule]
    rows = random_rows(draw, rng, 300)
    rows[-1].truncated = True
    ours = kind(features, N_ACTIONS, alpha=0.005, gamma=0.9, **settings)
    theirs = reference(ours.weights.size, 0.005, **settings, **extra)
    for row in rows:
        ours.update(
            row.obs, row.action, row.reward, row.next_obs, row.terminated, row.truncated,
            next_action=row.next_action if told or row.ends else None,
        )  # fmt: skip
        x = action_features(features, row.obs)[row.action]
        next_x = action_features(features, row.next_obs)[row.next_action]
        theirs.update(x, row.reward, next_x, 0.9 * (not row.terminated))
        if row.ends:
            theirs.cut()
    assert_allclose(ours.weights.ravel(), theirs.w, atol=1e-9)


@pytest.mark.parametrize("lam", [0, 0.8])
@pytest.mark.parametrize("feature_kind", AGENT_KINDS)
def test_greedy_gq_matches_its_reference(rng, feature_kind, lam):
    features, draw = AGENT_KINDS[feature_kind]
    ours = fv.GreedyGQ(features, N_ACTIONS, alpha=0.01, beta=0.02, lam=lam, gamma=0.9)
    theirs = plain.Gradient(ours.weights.size, 0.01, lam, beta=0.02)
    ours.weights = rng.normal(size=ours.weights.shape)
    theirs.w = ours.weights.ravel()
    for row in random_rows(draw, rng, 300):
        flags, mask = (row.terminated, row.truncated), row.next_mask
        ours.update(row.obs, row.action, row.reward, row.next_obs, *flags, next_mask=mask)
        x, next_xs = action_features(features, row.obs), action_features(features, row.next_obs)
        values = np.where(mask, next_xs @ theirs.w, -np.inf)
        theirs.update(x[row.action], row.reward, next_xs[values.argmax()], 0.9 * (not flags[0]))
        if row.ends or values[row.next_action] < values.max():
            theirs.cut()
    assert_allclose(ours.weights.ravel(), theirs.w, atol=1e-9)


@pytest.mark.parametrize("eta", [0, 0.3, 1])
@pytest.mark.parametrize("feature_kind", KINDS)
def test_pgq_matches_its_reference(rng, feature_kind, eta):
    """With room for one row, the row that is replayed is the last."""
    features, draw = KINDS[feature_kind]
    settings = {"temperature": 0.5, "eta": eta, "lam": 0.6, "batch_size": 2, "buffer_size": 1}
    ours = fv.PGQ(features, N_ACTIONS, alpha=0.01, gamma=0.9, **settings)
    w, z = np.zeros((2, ours.weights.size))
    for row in random_rows(draw, rng, 200):
        flags, mask = (row.terminated, row.truncated), row.next_mask
        ours.update(row.obs, row.action, row.reward, row.next_obs, *flags, next_mask=mask)
        step = action_features(features, row.obs), row.action, row.reward
        next_xs, discount = action_features(features, row.next_obs), 0.9 * (not row.terminated)
        value = plain.softmax(next_xs @ w, 0.5, mask) @ next_xs @ w
        error, direction = plain.pgq_error_and_direction(w, *step, discount * value, 0.5)
        w = w + 0.01 * (1 - eta) * error * (z + direction)
        z = (z + direction) * discount * 0.6 * (not row.ends)
        for _ in range(2):
            best = (next_xs @ w)[mask].max()
            error, direction = plain.pgq_error_and_direction(w, *step, discount * best, 0.5)
            w = w + 0.01 * eta / 2 * error * direction
    assert_allclose(ours.weights.ravel(), w, atol=1e-6)


def test_pgq_draws_its_actions_from_the_softmax():
    agent = fv.PGQ(fv.OneHot(1), 4, temperature=2, alpha=0, seed=0)
    agent.weights, mask = [[0, 1, 9, 3]], [1, 1, 0, 1]
    expected = plain.softmax(agent.q_values(0), 2, mask)
    for actions in (
        agent.act([0] * 20_000, mask=mask),
        [agent.begin(0, mask) for _ in range(20_000)],
    ):
        assert_allclose(np.bincount(actions) / 20_000, expected, atol=0.01)
    assert agent.act(0, greedy=True) == 2


def test_pgq_takes_sparse_rows_of_any_length():
    agent = fv.PGQ(fv.SparseInput(500), 2, seed=0)
    for count in (0, 3, 400, 5):
        agent.update(np.arange(count), 1, 1, np.arange(2), True)
    assert agent.act(np.arange(400), greedy=True) == 1


@pytest.mark.parametrize(("kind", "expected"), [(fv.TDC, [0.1, -0.045]), (fv.GTD2, [0.05, -0.045])])
def test_the_sign_of_the_gradient_correction(kind, expected):
    learner = kind(fv.OneHot(2), gamma=0.9, alpha=0.1, beta=0.5)
    learner.secondary_weights = [0.5, 0]
    learner.update(0, 1, 1)
    assert_allclose([learner.weights, learner.secondary_weights], [expected, [0.75, 0]])


IDENTITIES = {
    "one step is TD(0)": (fv.NStepTD, {"n": 1}, fv.TD, {}),
    "a long step is Monte Carlo": (fv.NStepTD, {"n": 1000}, fv.MonteCarlo, {}),
    "λ = 1 is Monte Carlo": (fv.LambdaReturn, {"lam": 1}, fv.MonteCarlo, {}),
    "ATD at rank 0 is TD(λ)": (fv.ATD, {"rank": 0, "lam": 0.8}, fv.TD, {"lam": 0.8}),
    "TDC with no h is TD(λ)": (fv.TDC, {"beta": 0, "lam": 0.8}, fv.TD, {"lam": 0.8}),
    "TDRC with no pull is TDC": (fv.TDRC, {"regularization": 0}, fv.TDC, {}),
    "emphatic TD(1) is TD(1)": (fv.EmphaticTD, {"lam": 1}, fv.TD, {"lam": 1}),
    "fixed SwiftTD is true online": (fv.SwiftTD, NO_ADAPTATION, fv.TrueOnlineTD, {"lam": 0.9}),
    "one-step Sarsa": (fv.NStepSarsa, {"n": 1}, fv.Sarsa, {"lam": 0}),
    "Greedy-GQ with no h": (fv.GreedyGQ, {"beta": 0}, fv.QLearning, {}),
    "fixed SwiftSarsa": (fv.SwiftSarsa, NO_ADAPTATION, fv.TrueOnlineSarsa, {}),
}


@pytest.mark.parametrize("identity", IDENTITIES)
@pytest.mark.parametrize("feature_kind", ["hashed", "fourier", "signed"])
def test_one_rule_reduces_to_another(rng, feature_kind, identity):
    (features, draw), (first, own, second, other) = KINDS[feature_kind], IDENTITIES[identity]
    control = issubclass(first, fv.Agent)
    rhos = None if control else rng.choice([0, 0.5, 1, 1.5], 400, p=[0.02, 0.18, 0.6, 0.2])
    data, shape = as_transitions(random_rows(draw, rng, 400), rho=rhos), [N_ACTIONS] * control
    weights = first(features, *shape, alpha=0.01, **own).fit(data).weights
    assert_allclose(
        weights, second(features, *shape, alpha=0.01, **other).fit(data).weights, atol=1e-9
    )
    assert np.abs(weights).max() > 0.01


@pytest.mark.parametrize("lam", [0, 0.6, 1])
def test_with_fixed_weights_the_forward_view_is_the_summed_backward_view(rng, lam):
    features, draw = KINDS["tiles"]
    data, start = as_transitions(random_rows(draw, rng, 200)), rng.normal(size=features.n_features)
    x, next_values = features(data.obs), features(data.next_obs) @ start
    flags = data.terminated, data.truncated
    returns = fv.lambda_returns(data.reward, next_values, *flags, gamma=0.9, lam=lam)
    for kind in (fv.LambdaReturn, fv.TD):
        learner = kind(features, gamma=0.9, lam=lam, alpha=1e-9)  # too small to matter to a value
        learner.weights = start
        learner.partial_fit(data).begin(data.obs[0])
        assert_allclose((learner.weights - start) / 1e-9, (returns - x @ start) @ x, atol=1e-3)


@given(
    steps=st.integers(0, 25),
    envs=st.sampled_from([(), (1,), (3,), (19,)]),
    lam=st.sampled_from([0, 0.5, 1]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_lambda_returns_match_their_definition(steps, envs, lam, dtype):
    rng, shape = np.random.default_rng(steps), (steps, *envs)
    reward, next_value = rng.normal(size=(2, *shape)).astype(dtype)
    terminated, truncated = rng.random((2, *shape)) < 0.15
    next_value[terminated] = np.nan
    columns = reward, np.asfortranarray(next_value), terminated, truncated.astype(dtype)
    returns = fv.lambda_returns(*columns, gamma=0.9, lam=lam)
    assert (returns.shape, returns.dtype) == (shape, dtype)
    for env in np.ndindex(envs):
        expected = plain.lambda_returns(*(c[:, *env] for c in columns), 0.9, lam)
        assert_allclose(returns[:, *env], expected, atol=1e-5 if dtype is np.float32 else 1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("reward", [1, 1, np.nan]),
        ("reward", np.ones((3, 1, 1))),
        ("next_value", [0, np.inf, 0]),
        ("next_value", [0, 0]),
        ("terminated", [0, 2, 0]),
        ("truncated", [[0, 0, 0]]),
        ("gamma", 1.5),
        ("lam", "high"),
    ],
)
def test_lambda_returns_name_a_bad_argument(name, value):
    good = {"reward": [1] * 3, "next_value": [0] * 3, "terminated": [1, 0, 0], "truncated": False}
    with pytest.raises((ValueError, TypeError), match=name):
        fv.lambda_returns(**good | {"gamma": 0.9, "lam": 0.5, name: value})


@pytest.mark.parametrize("kind", [fv.MonteCarlo, fv.NStepTD, fv.LambdaReturn])
@pytest.mark.parametrize(("terminated", "target"), [(False, 4), (True, 2)])
def test_a_truncated_episode_bootstraps_its_tail(kind, terminated, target):
    learner = kind(
        fv.OneHot(3), gamma=0.5, alpha=1, **{"lam": 1} if kind is fv.LambdaReturn else {}
    )
    learner.weights = [0, 0, 8]
    learner.update(0, 1, 1)
    learner.update(1, 2, 2, terminated, True)
    assert learner.predict(0) == target


def test_an_endless_episode_is_still_learned_from():
    states = np.zeros(100_001, int)
    learner = fv.MonteCarlo(fv.OneHot(1), gamma=0.5, alpha=0.001)
    learner.partial_fit(fv.Transitions(obs=states, reward=states + 1, next_obs=states))
    assert learner.predict(0) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(("bound", "meta_step"), [(0.5, 0.01), (0.004, 0.001)])
def test_swift_td_agrees_with_the_authors_package(rng, bound, meta_step):
    swifttd = pytest.importorskip("swifttd")
    features = fv.TileCoder([0], [1], tiles=30, tilings=5)
    walk = np.abs(np.cumsum(rng.normal(0, 0.05, (2001, 1)), axis=0) % 2 - 1)
    ours = fv.SwiftTD(
        features, gamma=0.9, lam=0.8, alpha=1e-3, meta_step=meta_step, bound=bound, decay=0.999
    )
    theirs = swifttd.SwiftTDBinaryFeatures(
        features.n_features, 0.8, 1e-3, 0.9, 1e-4, bound, 0.999, meta_step, 1e-10
    )
    ours.begin(walk[0])
    theirs.step(features.indices(walk[0]).tolist(), 0)
    for obs in walk[1:]:
        reward, before = np.sin(6 * obs[0]), ours.predict(obs)
        ours.step(obs, reward)
        assert before == pytest.approx(
            theirs.step(features.indices(obs).tolist(), reward), abs=1e-3
        )
    assert np.abs(ours.weights).max() > 0.1
