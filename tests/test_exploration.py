"""The policies that agents explore by, and the probabilities that they report."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fastvfa as fv
from fastvfa.cli import main
from test_contract import build, exported

AGENTS = exported(fv.Agent)
POLICIES = [fv.EpsilonGreedy(0.3), fv.Softmax(0.7)]
TILES = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=4, tilings=4)
POINTS = np.random.default_rng(0).uniform([-1.2, -0.07], [0.6, 0.07], (20, 2))


def expected_probabilities(policy, q, legal=True):
    legal = np.broadcast_to(legal, np.shape(q)).astype(bool)
    q = np.where(legal, q, -np.inf)
    if isinstance(policy, fv.Softmax):
        return special.softmax(q / policy.temperature, axis=-1)
    best = q == q.max(axis=-1, keepdims=True)
    uniform, greedy = (x / x.sum(axis=-1, keepdims=True) for x in (legal, best))
    return policy.epsilon * uniform + (1 - policy.epsilon) * greedy


def exploring(kind, policy):
    return build(kind, TILES, epsilon=kind._default_epsilon, exploration=policy)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("kind", AGENTS)
def test_every_agent_reports_and_follows_its_policy(kind, policy):
    agent = exploring(kind, policy)
    agent.learn("MountainCar-v0", 300)
    legal = np.tile([True, False, True], (len(POINTS), 1))
    found = agent.probabilities(POINTS, legal)
    gaps = np.abs(agent.q_values(POINTS) @ [1, 0, -1])
    usable = gaps > 1e-4  # rounding may make or break a tie
    if hasattr(agent, "supported"):  # elsewhere it rules out the actions that it has not tried
        usable &= agent.supported(POINTS).all(axis=1)
    expected = expected_probabilities(policy, agent.q_values(POINTS), legal)
    assert_allclose(found[usable], expected[usable], atol=1e-5)
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(agent.probabilities(POINTS[0], legal[0]), found[0], atol=1e-5)

    drawn = agent.act(np.tile(POINTS[0], (4_000, 1)), mask=legal[0])
    assert 1 not in drawn
    assert stats.binomtest((drawn == 0).sum(), 4_000, min(found[0, 0], 1)).pvalue > 1e-7


@pytest.mark.parametrize("seed", range(20))
def test_probabilities_match_the_definitions_with_ties_masks_and_huge_values(seed):
    rng = np.random.default_rng(seed)
    n, scale = rng.integers(1, 40), 10.0 ** rng.integers(-3, 9)
    q, legal = rng.integers(-2, 3, (5, n)) * scale, rng.random((5, n)) < 0.6
    legal[np.arange(5), rng.integers(n, size=5)] = True
    for policy in (fv.EpsilonGreedy(rng.random()), fv.Softmax(rng.uniform(0.1, 3))):
        agent = fv.Sarsa(fv.OneHot(5), n, exploration=policy)
        agent.weights = q
        states = np.arange(5)
        assert_allclose(
            agent.probabilities(states, legal), expected_probabilities(policy, q, legal), atol=1e-12
        )
        assert_allclose(agent.probabilities(states), expected_probabilities(policy, q), atol=1e-12)
        greedy = expected_probabilities(fv.EpsilonGreedy(0), q, legal)
        assert_allclose(agent.probabilities(states, legal, greedy=True), greedy)


@pytest.mark.parametrize("kind", [kind for kind in AGENTS if kind is not fv.PGQ])
def test_epsilon_is_the_same_as_epsilon_greedy(kind):
    agents = build(kind, TILES, epsilon=0.3), exploring(kind, fv.EpsilonGreedy(0.3))
    for agent in agents:
        agent.learn("MountainCar-v0", 300)
    assert_array_equal(agents[0].weights, agents[1].weights)
    assert agents[1].epsilon == 0.3


@pytest.mark.parametrize("policy", POLICIES)
def test_expected_sarsa_bootstraps_from_the_policy(policy):
    agent = fv.ExpectedSarsa(fv.OneHot(2), 3, alpha=1, gamma=0.5, lam=0, exploration=policy)
    agent.weights = q = np.array([[0, 0, 0], [1.0, 5.0, 2.0]])
    agent.update(0, 0, 1.0, 1, next_mask=[1, 0, 1])
    assert agent.weights[0, 0] == pytest.approx(
        1 + 0.5 * expected_probabilities(policy, q[1], [1, 0, 1]) @ q[1]
    )


def test_watkins_cuts_the_trace_after_a_softmax_draws_a_worse_action():
    cuts = set()
    for seed in range(40):
        agent = fv.QLearning(
            fv.OneHot(2), 2, alpha=0.5, gamma=1, lam=1, exploration=fv.Softmax(2.0), seed=seed
        )
        agent.weights = [[1, 1], [0, 1]]
        first, second = agent.begin(0), agent.step(1, 0.0)
        agent.step(None, 9.0, terminated=True)
        assert agent.weights[0, first] == (5 if second == 1 else 1)
        cuts.add(second)
    assert cuts == {0, 1}


def test_a_softmax_is_the_same_as_the_temperature_of_pgq():
    agents = build(fv.PGQ, TILES, epsilon=0.0, temperature=0.7), exploring(fv.PGQ, fv.Softmax(0.7))
    for agent in agents:
        agent.learn("MountainCar-v0", 300)
    assert_array_equal(agents[0].weights, agents[1].weights)


def test_a_temperature_follows_its_schedule():
    agent = fv.Sarsa(fv.OneHot(2), 2, exploration=fv.Softmax(fv.Anneal(2, 1, 2)))
    agent.weights = [[0, 1], [0, 0]]
    for temperature in (2, 1.5, 1, 1):
        assert_allclose(agent.probabilities(0), special.softmax([0, 1 / temperature]))
        agent.update(1, 0, 0.0, 1, terminated=True)


@pytest.mark.parametrize("kind", AGENTS)
def test_an_assigned_policy_survives_saving_and_gives_way_to_epsilon(kind, tmp_path):
    agent = build(kind, TILES, **{"temperature": 3.0} if kind is fv.PGQ else {})
    agent.learn("MountainCar-v0", 100)
    agent.exploration = fv.Softmax(fv.Decay(1, 0.1, 50))
    agent.save(tmp_path / "agent.vfa")
    for twin in fv.load(tmp_path / "agent.vfa"), pickle.loads(pickle.dumps(agent)):
        assert twin.exploration == agent.exploration
        assert "epsilon" not in repr(twin)
        assert_array_equal(twin.act(POINTS), copy.deepcopy(agent).act(POINTS))
    agent.epsilon = 1.0
    assert agent.exploration is None
    if not hasattr(agent, "supported"):
        assert_allclose(agent.probabilities(POINTS), 1 / 3)


def test_an_agent_that_only_logs_taught_reports_the_greedy_policy_that_it_follows():
    data = fv.Transitions(
        obs=[0, 0], action=[0, 1], reward=[0, 1], next_obs=[0, 0], terminated=[1, 1]
    )
    assert_array_equal(fv.QLearning(fv.OneHot(1), 2).fit(data).probabilities(0), [0, 1])


def test_probabilities_follow_an_overridden_q_values():
    class Shifted(fv.Sarsa):
        def q_values(self, obs):
            return super().q_values(obs) + np.array([0, 1, 2])

    agent, legal = Shifted(fv.OneHot(2), 3, exploration=POLICIES[1]), [1, 1, 0]
    expected = expected_probabilities(POLICIES[1], [0, 1, 2], legal)
    assert_allclose(agent.probabilities(0, legal), expected)
    assert_allclose(agent.probabilities([0, 1], legal), [expected] * 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fv.EpsilonGreedy(1.5), "epsilon"),
        (lambda: fv.Softmax(0), "temperature"),
        (lambda: fv.Softmax(fv.Anneal(1, 0, 9)), "temperature"),
        (lambda: fv.Sarsa(TILES, 3, exploration="softmax"), "exploration must be"),
        (lambda: fv.Sarsa(TILES, 3, exploration=fv.Softmax), "the class Softmax"),
        (lambda: fv.Sarsa(TILES, 3, epsilon=0.1, exploration=POLICIES[1]), "only one"),
        (lambda: fv.PGQ(TILES, 3, temperature=1, exploration=POLICIES[1]), "only one"),
    ],
)
def test_a_bad_policy_is_refused_by_name(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_evaluate_takes_a_function():
    def with_the_velocity(obs):
        return 2 * int(obs[1] >= 0)

    agent = fv.Sarsa(fv.DenseInput(2), 3)
    agent.weights = [[0, 0, -1e-30], [-1, 0, 1]]  # The car starts at rest, left of zero.
    for env in ("MountainCar-v0", fv.envs.make_vec("MountainCar-v0", 3)):
        played = fv.evaluate(with_the_velocity, env, episodes=7, seed=0)
        assert_array_equal(played.returns, fv.evaluate(agent, env, episodes=7, seed=0).returns)
        assert played.lengths.max() < 200


def test_the_command_line_sets_a_policy(tmp_path):
    path, setting = tmp_path / "agent.vfa", "exploration=Softmax(Decay(1, 0.1, 500))"
    assert main(["train", "ChainWalk4-v0", "--steps=9", "--out", str(path), "--set", setting]) == 0
    assert fv.load(path).exploration == fv.Softmax(fv.Decay(1, 0.1, 500))
