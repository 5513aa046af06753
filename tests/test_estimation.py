import dataclasses

import numpy as np
import pytest

import fastvfa as fv
import reference
from logged_problems import ROLES, Churn, Inventory, Placebo
from seeds import assert_most_seeds_reach
from streams import random_mdp

GAMMA = 0.9
TARGET = np.array([0, 1, 2, 0, 1, 0])


def problem(seed):
    """An MDP, and the start state's value under a policy. State 5 is terminal."""
    transitions, rewards = random_mdp(np.random.default_rng(seed), 6)
    start = np.array([0.5, 0.3, 0.2, 0, 0, 0])
    env = fv.FiniteMDP(transitions, rewards, start=start, terminal=[5], max_episode_steps=12)
    return (
        env,
        lambda chances: start @ reference.state_values(transitions, rewards, chances, GAMMA, [5]),
    )


def estimate(data, policy=None, features=None):
    features = features or fv.OneHot(6)
    return fv.estimate_value(data, features=features, gamma=GAMMA, policy=policy, seed=0)


@pytest.mark.once
@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.long
def test_the_interval_holds_the_truth_95_times_in_100(logged):
    hits = []
    for seed in range(600):
        env, value_of = problem(seed % 25)
        data = fv.collect(env, steps=1000, seed=seed)
        found = estimate(data, None if logged else TARGET.__getitem__)
        truth = value_of(np.full((6, 3), 1 / 3) if logged else np.eye(3)[TARGET])
        hits.append(found.low <= truth <= found.high)
    assert 0.92 <= np.mean(hits) <= 0.98


@pytest.mark.parametrize("seed", range(10))
def test_dense_features_that_span_a_table_give_its_interval(seed):
    data = fv.collect(problem(seed)[0], steps=1000, seed=seed)
    table, dense = (
        estimate(data, TARGET.__getitem__, f) for f in (None, fv.Fourier(0, 5, order=5))
    )
    margin = 0.02 * (table.high - table.low)
    assert (dense.low, dense.high) == pytest.approx((table.low, table.high), abs=margin)


def test_every_form_of_a_policy_gives_the_same_estimate():
    env, value_of = problem(0)
    data = fv.collect(env, steps=30_000, seed=0)
    agent = fv.Sarsa(fv.OneHot(6), 3)
    agent.weights = np.eye(3)[TARGET]
    by_function = estimate(data, TARGET.__getitem__)
    assert (
        estimate(data, agent)
        == estimate(data, lambda state: np.eye(3)[TARGET[state]])
        == by_function
    )
    assert by_function.coverage == 1
    # A column cannot say what follows a truncation, so it uses a few rows less.
    for found in (
        by_function,
        estimate(data, TARGET[data.obs]),
        estimate(data, np.eye(3)[TARGET[data.obs]]),
    ):
        assert found.low < value_of(np.eye(3)[TARGET]) < found.high < found.low + 0.3
    mixed = np.full((6, 3), [0.5, 0.5, 0])
    assert estimate(data, mixed[data.obs]).value == pytest.approx(value_of(mixed), abs=0.1)


def test_the_logged_return_is_the_mean_over_episodes():
    data = fv.Transitions(
        obs=[0, 1] * 5, reward=[1, 10] * 4 + [6, 10], next_obs=[1, 2] * 5, terminated=[0, 1] * 5
    )
    found = estimate(data)
    assert (found.logged_return, found.value, found.episodes) == pytest.approx((11, 11, 5))


def test_an_action_that_the_log_lacks_lowers_coverage_and_widens_the_interval():
    env, value_of = problem(1)
    rng = np.random.default_rng(0)
    data = fv.collect(env, steps=20_000, policy=lambda _: rng.integers(2), seed=0)
    found = estimate(data, TARGET.__getitem__)
    # The policy would come to state 2, where it needs that action, more often than the log did.
    assert 0.7 < found.coverage < np.mean(data.obs != 2)
    assert any("never tried" in doubt for doubt in found.doubts)
    assert found.low < value_of(np.eye(3)[TARGET]) < found.high
    assert found.high - found.low > 3
    assert estimate(data, lambda _: 2).coverage == 0


def test_sparse_and_dense_and_large_features_agree():
    data = fv.collect(
        fv.envs.chain_walk(3000, rewarded=np.arange(0, 3000, 3), max_episode_steps=5),
        steps=90_000,
        seed=0,
    )
    large = fv.estimate_value(data, features=fv.OneHot(3000), gamma=0.5, policy=lambda _: 1, seed=0)
    assert large.low < 2 / 3 < large.high < large.low + 0.1
    data = fv.collect("ChainWalk4-v0", steps=2000, seed=0)
    sparse, cubic = (
        fv.estimate_value(data, features=f, policy=lambda _: 1, seed=0)
        for f in (fv.Concat(fv.OneHot(4)), fv.Polynomial(0, 3, degree=3))
    )
    assert (cubic.value, cubic.low, cubic.high) == pytest.approx(
        (sparse.value, sparse.low, sparse.high), rel=0.05
    )


@pytest.mark.parametrize(
    ("steps", "policy", "cause"),
    [
        (3, None, "at least 5"),
        (200, [0, 1], "column of 200 rows"),
        (200, lambda _: 0.5, "integers"),
        (200, lambda _: [1, 1, 1], "sum to 1"),
    ],
)
def test_what_cannot_be_estimated_is_refused(steps, policy, cause):
    with pytest.raises(ValueError, match=cause):
        estimate(fv.collect(problem(0)[0], steps=steps, seed=0), policy)


def test_overshooting_features_do_not_promise_more_than_any_return():
    data = fv.collect("NoisyPendulum-v0", steps=20_000, seed=0)
    features = fv.features_for(data, n_actions=3)
    policy = fv.LSPI(features, 3, gamma=0.95).fit(data[:10_000])
    found = fv.estimate_value(data[10_000:], features=features, gamma=0.95, policy=policy, seed=0)
    # It never falls, so its value is zero.
    assert found.logged_return < found.low <= found.value <= found.high == 0


@pytest.mark.parametrize("policy", [None, TARGET.__getitem__])
def test_shuffled_rows_are_refused(rng, policy):
    data = fv.collect(problem(0)[0], steps=1000, seed=0)
    with pytest.raises(ValueError, match=r"row \d+: obs is not the next_obs"):
        estimate(data[rng.permutation(len(data))], policy)


@pytest.mark.parametrize("chances", [np.eye(3)[TARGET], 0.7 * np.eye(3)[TARGET] + 0.1])
@pytest.mark.once
def test_following_the_log_does_not_bias_exact_features(chances):
    env, value_of = problem(2)
    data = fv.collect(env, steps=200_000, seed=0)
    found = estimate(data, chances.__getitem__, fv.Fourier(0, 5, order=5))
    assert found.low < value_of(chances) < found.high < found.low + 0.1


@pytest.mark.once
def test_coarse_tiles_give_a_near_estimate_and_an_interval_that_allows_for_them():
    def is_near_and_within(seed):
        agent = fv.Sarsa.for_env("MountainCar-v0", seed=seed)
        agent.learn("MountainCar-v0", 300_000)
        agent.epsilon = 0.3
        data = fv.collect("MountainCar-v0", steps=60_000, policy=agent, seed=0)
        found = fv.estimate_value(data, features=fv.features_for(data), policy=agent, seed=0)
        lengths = fv.evaluate(agent, "MountainCar-v0", episodes=500, seed=0).lengths
        truth = -np.mean(1 - 0.99**lengths) / 0.01
        assert found.low < truth < found.high
        return found.value == pytest.approx(truth, rel=0.08)

    assert_most_seeds_reach(True, is_near_and_within)


def test_propensities_correct_for_what_the_features_do_not_show(rng):
    is_sick = rng.random(8000) < 0.5
    chance = np.where(is_sick, 0.9, 0.1)
    treated, zeros = rng.random(8000) < chance, np.zeros(8000, int)
    columns = {"action": treated.astype(int), "reward": 3.0 * ~is_sick + treated}
    data = fv.Transitions(obs=zeros, next_obs=zeros, terminated=zeros + 1, **columns)
    weighted = dataclasses.replace(data, propensity=np.where(treated, chance, 1 - chance))
    assert estimate(data, zeros + 1).value == pytest.approx(1.3, abs=0.1)
    assert estimate(weighted, zeros + 1).value == pytest.approx(2.5, abs=0.2)


def test_coverage_counts_the_rows_behind_the_states_that_the_policy_would_visit():
    # The log drifts left, so it has only a few rows where walking right ends up.
    rng, env = np.random.default_rng(0), fv.envs.chain_walk(6, rewarded=[4], max_episode_steps=400)
    data = fv.collect(env, steps=4000, policy=lambda _: int(rng.random() < 0.15), seed=0)
    left, right = (estimate(data, np.full(len(data), action)) for action in (0, 1))
    assert right.coverage < left.coverage - 0.2
    assert any("enough rows" in doubt for doubt in right.doubts)


@pytest.mark.once
@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*unseen value")
@pytest.mark.parametrize("problem", [Churn(), Inventory(override=0.01), Placebo()])
def test_the_report_of_a_greedy_method_certifies_no_loss(problem):
    held = []
    for seed in range(3):
        fit = fv.fit_table(problem.log(seed), obs=problem.obs, **ROLES, method=fv.LSPI)
        value = problem.value(fit.model.act)
        held.append(fit.learned.low <= value <= fit.learned.high)
        assert value > problem.logged + problem.tolerance or not fit.beats_logged
    assert sum(held) >= 2
