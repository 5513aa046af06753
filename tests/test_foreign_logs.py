"""Off-policy agents, with their defaults, on the actions of a random policy."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

OFF_POLICY = [fv.QLearning, fv.ExpectedSarsa, fv.GreedyGQ, fv.PGQ]


@pytest.mark.parametrize("kind", OFF_POLICY)
@pytest.mark.parametrize("gamma", [0.95, 0.99])
def test_values_stay_near_what_the_rewards_can_add_up_to(kind, gamma):
    data = fv.collect("CartPole-v1", steps=40_000, seed=0)
    values = kind.for_env("CartPole-v1", gamma=gamma, seed=0).fit(data).q_values(data.obs[::10])
    assert np.quantile(values.max(axis=1), 0.95) * (1 - gamma) == pytest.approx(1, abs=0.15)


def test_expected_sarsa_finds_no_reward_where_there_are_only_costs():
    data = fv.collect("MountainCar-v0", steps=60_000, seed=0)
    values = fv.ExpectedSarsa.for_env("MountainCar-v0", seed=0).fit(data).q_values(data.obs[::10])
    assert -110 < values.min() <= values.max() < -50


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "steps"), [(fv.QLearning, 13), (fv.ExpectedSarsa, 15)])
def test_a_goal_that_the_log_seldom_reaches_sets_the_values(kind, steps, seed):
    """The best path runs along the cliff. An agent that still explores keeps a row away from it."""
    cliff = fv.FiniteMDP.from_env("CliffWalking-v1")
    agent = kind.for_env(cliff, seed=0).fit(fv.collect(cliff, steps=400_000, seed=seed))
    assert fv.evaluate(agent, cliff, episodes=1, max_steps=100).mean == -steps
    assert agent.q_values(36).max() == pytest.approx(-steps, abs=2)


def test_a_log_of_small_rewards_does_not_erase_assigned_values():
    zeros = np.zeros(500, int)
    data = fv.Transitions(
        obs=zeros, action=zeros, reward=zeros, next_obs=zeros + 1, truncated=zeros == 0
    )
    agent = fv.QLearning(fv.OneHot(2), 2, gamma=0.5)
    agent.weights = [[0, 0], [80, 80]]
    assert agent.partial_fit(data).q_values(0)[0] == pytest.approx(40, rel=0.2)


@pytest.mark.parametrize("kind", OFF_POLICY)
def test_transitions_that_come_one_at_a_time_are_restrained_too(kind):
    data = fv.collect("CartPole-v1", steps=30_000, seed=0)
    agent = kind.for_env("CartPole-v1", seed=0)
    columns = data.obs, data.action, data.reward, data.next_obs, data.terminated, data.truncated
    for row in zip(*columns, strict=True):
        agent.update(*row)
    assert np.quantile(agent.q_values(data.obs[::10]), 0.95) < 115


def scattered(rng, reward, **more):
    """Independent states, in which the actions make no difference."""
    states = rng.integers(200, size=len(reward) + 1)
    actions = rng.integers(2, size=len(reward))
    return fv.Transitions(
        obs=states[:-1], action=actions, reward=reward, next_obs=states[1:], **more
    )


@pytest.mark.parametrize("later", [1, -1])
def test_one_early_termination_does_not_stop_the_level(rng, later):
    row = np.arange(200_000)
    data = scattered(rng, np.where(row < 1_000, -1.0, later), terminated=row == 500)
    values = fv.QLearning(fv.OneHot(200), 2, gamma=0.999).fit(data).q_values(np.arange(200))
    assert values.mean() == pytest.approx(1_000 * later, rel=0.1)


def test_an_initial_value_is_not_taken_for_a_reward():
    data = fv.collect("CartPole-v1", steps=40_000, seed=0)
    agent = fv.QLearning.for_env("CartPole-v1", initial_value=10, seed=0).fit(data)
    assert np.quantile(agent.q_values(data.obs[::10]), 0.95) < 115


@pytest.mark.parametrize("kind", [fv.QLearning, fv.PGQ])
def test_one_transitions_discount_does_not_bound_the_values(rng, kind):
    """State 1 pays 1 for ever, and state 0 leads to it with a discount of its own."""
    agent = kind(fv.OneHot(2), 2, gamma=0.9, seed=0)
    for step, action in enumerate(rng.integers(2, size=5_000)):
        agent.update(0, action, 0.0, 1, truncated=True, discount=0.5)
        if step == 200:
            agent = copy.deepcopy(agent)
        agent.update(1, action, 1.0, 1, truncated=True)
    assert_allclose(agent.q_values([0, 1]), [[5, 5], [10, 10]], rtol=0.05)


@pytest.mark.parametrize("kind", [fv.QLearning, fv.ExpectedSarsa, fv.GreedyGQ])
def test_the_bound_does_not_hide_a_faulty_reading(rng, kind):
    x = np.c_[rng.normal(size=2_001), np.ones(2_001)]
    data = fv.Transitions(
        obs=x[:-1], action=rng.integers(2, size=2_000), reward=x[:-1].sum(axis=1), next_obs=x[1:]
    )
    agent = kind(fv.DenseInput(2), 2, gamma=0.9, seed=0).partial_fit(data)
    before = agent.weights
    assert agent.update(x[-1], 0, 0.0, [999_999.0, 1]) == 0
    assert_array_equal(agent.weights, before)


def test_pgq_keeps_its_trace_through_the_only_legal_action():
    """Ten steps lead to a reward. The other action is illegal, and its value stays the highest."""
    agent = fv.PGQ(fv.OneHot(11), 2, lam=0.9, eta=0, seed=0)
    for reward in [-1.0] * 20 + [5.0]:
        before = agent.q_values(0)[0]
        for state in range(10):
            ends = state == 9
            agent.update(state, 0, reward * ends, state + 1, ends, next_mask=[True, False])
    assert agent.q_values(0)[0] > before + 0.05
