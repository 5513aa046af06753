"""Off-policy agents, with their defaults, on the actions of a random policy."""

import numpy as np
import pytest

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
