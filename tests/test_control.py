import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference
from streams import AGENT_KINDS, N_ACTIONS, action_features, as_transitions, random_mdp, random_rows

AGENTS = [fv.Sarsa, fv.ExpectedSarsa, fv.QLearning, fv.TrueOnlineSarsa]
RULES = [(kind, trace) for kind in AGENTS[:3] for trace in ("accumulating", "replacing")]
RULES += [(fv.TrueOnlineSarsa, "dutch")]
ALPHA, EPSILON, GAMMA = fv.Anneal(0.02, 0.005, 200), fv.Anneal(0.5, 0.1, 200), 0.95


def reference_weights(kind, trace, lam, features, rows, start):
    """Sarsa(λ), Expected Sarsa and Watkins's Q(λ). A next action of None was never chosen."""
    plain = reference.TD(start.size, lam, trace)
    plain.w = plain.previous = start.ravel()
    for step, row in enumerate(rows):
        q = action_features(features, row.next_obs) @ plain.w
        best, epsilon = q[row.next_mask].max(), EPSILON(step)
        if kind is fv.QLearning:
            value = best
        elif kind is fv.ExpectedSarsa or row.next_action is None:
            value = (1 - epsilon) * best + epsilon * q[row.next_mask].mean()
        else:
            value = q[row.next_action]
        x = action_features(features, row.obs)[row.action]
        plain.update(x, row.reward, 0 if row.terminated else value, ALPHA(step), GAMMA)
        if row.ends or (kind is fv.QLearning and q[row.next_action] < best):
            plain.cut()
    return plain.w.reshape(start.shape)


def started(kind, trace, lam, features):
    agent = kind(
        features, N_ACTIONS, alpha=ALPHA, epsilon=EPSILON, gamma=GAMMA, lam=lam, trace=trace, seed=0
    )
    agent.weights = np.random.default_rng(1).normal(size=agent.weights.shape)
    return agent


@pytest.mark.parametrize("lam", [0, 0.8])
@pytest.mark.parametrize(("kind", "trace"), RULES)
@pytest.mark.parametrize("feature_kind", AGENT_KINDS)
def test_logged_rows_match_the_dense_rule(rng, feature_kind, kind, trace, lam):
    features, draw = AGENT_KINDS[feature_kind]
    rows = random_rows(draw, rng, 250)
    told, untold, batched = (started(kind, trace, lam, features) for _ in range(3))
    start = told.weights
    batched.partial_fit(as_transitions(rows, "next_action", "next_mask"))
    for row in rows:
        given = row.obs, row.action, row.reward, row.next_obs, row.terminated, row.truncated
        told.update(*given, next_action=row.next_action, next_mask=row.next_mask)
        untold.update(*given, next_mask=row.next_mask)
    assert_allclose(
        told.weights, reference_weights(kind, trace, lam, features, rows, start), atol=1e-9, rtol=0
    )
    assert_array_equal(batched.weights, told.weights)

    # Without `next_action`, each row's own action tells the row before.
    for row in rows:
        if row.truncated or (row is rows[-1] and kind is not fv.QLearning):
            row.next_action = None
    assert_allclose(
        untold.weights,
        reference_weights(kind, trace, lam, features, rows, start),
        atol=1e-9,
        rtol=0,
    )


@pytest.mark.parametrize(("kind", "trace"), RULES)
@pytest.mark.parametrize("feature_kind", ["tiles", "fourier", "action"])
def test_each_update_bootstraps_from_the_action_that_step_returns(rng, feature_kind, kind, trace):
    features, draw = AGENT_KINDS[feature_kind]
    rows, agent = random_rows(draw, rng, 400), started(kind, trace, 0.9, features)
    start, action = agent.weights, None
    for row in rows:
        row.action = agent.begin(row.obs) if action is None else action
        action = agent.step(row.next_obs, row.reward, row.terminated, row.truncated, row.next_mask)
        assert (action is None) if row.ends else row.next_mask[action]
        row.next_action = action
    assert_allclose(
        agent.weights, reference_weights(kind, trace, 0.9, features, rows, start), atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("n_actions", [2, 4, 5, 9])
def test_values_are_features_times_weights_for_any_number_of_actions(rng, n_actions):
    features, _ = AGENT_KINDS["tiles"]
    agent, obs = fv.Sarsa(features, n_actions), rng.random((20, 2))
    agent.weights = rng.normal(size=(features.n_features, n_actions))
    assert_allclose(agent.q_values(obs), features(obs) @ agent.weights)
    assert_array_equal(agent.act(obs, greedy=True), agent.q_values(obs).argmax(axis=1))


@pytest.mark.parametrize(
    ("values", "epsilon", "mask", "chances"),
    [
        ([0, 0, 0], 0, None, [1 / 3, 1 / 3, 1 / 3]),
        ([1, 0, 1], 0, None, [0.5, 0, 0.5]),
        ([0, 1, 0], 0.3, None, [0.1, 0.8, 0.1]),
        ([9, 1, 0], 0.4, [0, 1, 1], [0, 0.8, 0.2]),
    ],
)
def test_actions_are_epsilon_greedy_with_fair_ties(values, epsilon, mask, chances):
    agent = fv.Sarsa(fv.OneHot(1), 3, epsilon=epsilon, seed=0)
    agent.weights = [values]
    for actions in (
        agent.act(np.zeros(9000), mask=mask),
        [agent.begin(0, mask) for _ in range(9000)],
    ):
        assert_allclose(np.bincount(actions, minlength=3) / 9000, chances, atol=0.02)


def test_a_batch_takes_a_mask_for_each_row():
    assert fv.Sarsa(fv.OneHot(1), 3).act([0, 0, 0], mask=np.eye(3)[::-1]).tolist() == [2, 1, 0]


@pytest.mark.parametrize("kind", AGENTS)
def test_the_mask_applies_to_the_target(kind):
    agent = kind(fv.OneHot(2), 2, alpha=1, gamma=0.9)
    agent.weights = [[0, 0], [5, 1]]
    agent.update(0, 0, 0, 1, next_mask=[False, True])
    assert agent.q_values(0)[0] == pytest.approx(0.9)


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 5.5), (True, False, 1), (True, True, 1)]
)
def test_only_termination_zeroes_the_bootstrap(kind, terminated, truncated, target):
    agent = kind(fv.OneHot(2), 2, alpha=1, gamma=0.9)
    agent.weights = [[0, 0], [5, 5]]
    action = agent.begin(0)
    assert agent.step(1, 1, terminated, truncated) is None
    assert agent.q_values(0)[action] == pytest.approx(target)


@pytest.mark.parametrize("kind", AGENTS)
def test_divergence_is_reported(kind):
    agent = kind(fv.TileCoder([-1.2, -0.07], [0.6, 0.07]), 3, alpha=1, seed=0)
    with pytest.raises(fv.DivergenceError):
        agent.learn("MountainCar-v0", 100_000)
    assert np.isfinite(agent.weights).all()


def test_q_learning_finds_the_optimal_values_of_an_mdp(rng):
    transitions, rewards = random_mdp(rng)
    agent = fv.QLearning(fv.OneHot(5), N_ACTIONS, gamma=0.8, epsilon=1, seed=0)
    agent.learn(fv.FiniteMDP(transitions, rewards), 1_000_000)
    assert_allclose(agent.weights, reference.optimal_values(transitions, rewards, 0.8), atol=0.05)


def test_mountain_car_takes_the_published_number_of_steps():
    lengths = []
    for seed in range(30):
        features = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tilings=8)
        agent = fv.Sarsa(
            features, 3, alpha=1 / 8, gamma=1, lam=0.95, epsilon=0, trace="replacing", seed=seed
        )
        env = fv.envs.MountainCar(max_episode_steps=None)
        lengths.append(agent.learn(env, 10**6, callback=lambda h: len(h) == 50).lengths)
    assert np.mean(lengths) == pytest.approx(180, abs=15)


def test_schedules_follow_their_curves():
    assert [fv.Anneal(1, 0.2, 4)(t) for t in (0, 2, 4, 99)] == pytest.approx([1, 0.6, 0.2, 0.2])
    assert [fv.Decay(1, 0.2, 4)(t) for t in (0, 4, 12)] == pytest.approx([1, 0.6, 0.4])


def test_alpha_and_epsilon_can_change_but_the_rest_cannot():
    agent = fv.Sarsa(fv.OneHot(1), 2, seed=0)
    agent.alpha, agent.epsilon = 0.5, 0
    agent.update(0, 1, 1, None, True)
    assert agent.q_values(0).tolist() == [0, 0.5]
    assert agent.act(np.zeros(100)).all()
    with pytest.raises(ValueError, match="epsilon"):
        agent.epsilon = 2
    with pytest.raises(AttributeError, match="gamma is fixed"):
        agent.gamma = 0.5
    assert (agent.epsilon, agent.gamma) == (0, 0.99)
