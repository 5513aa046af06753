"""The default exploration finds rewards that ε-greedy misses. bench/learning.py has more tasks."""

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import fastvfa as fv
from seeds import assert_most_seeds_reach
from untuned import access_control, finds_treasure, greedy_rate, native, river_swim

pytestmark = pytest.mark.once

AGENTS = [fv.Sarsa, fv.ExpectedSarsa, fv.QLearning, fv.TrueOnlineSarsa, fv.GreedyGQ]
AGENTS += [fv.NStepSarsa, fv.MonteCarloControl, fv.PGQ]


@pytest.mark.parametrize("kind", AGENTS)
def test_river_swim_and_deep_sea(kind):
    assert_most_seeds_reach(0.42, lambda seed: greedy_rate(river_swim(), 200_000, seed, kind=kind))
    assert_most_seeds_reach(1, lambda seed: finds_treasure(14, 400_000, seed, kind=kind))


@pytest.mark.parametrize(
    "change", [{"scale": 1e-6}, {"scale": 1e6}, {"noise": 0.3}, {"average_reward": True}], ids=str
)
def test_whatever_the_rewards_are_like(change):
    assert_most_seeds_reach(0.42, lambda seed: greedy_rate(river_swim(), 200_000, seed, **change))


def test_giving_epsilon_means_plain_epsilon_greedy():
    plain = fv.Decay(0.2, 0.01, 100_000)
    assert not any(finds_treasure(20, 100_000, seed, epsilon=plain) for seed in range(3))


@pytest.mark.parametrize(
    "change", [{"gamma": 0.999}, {"shift": 100}, {"average_reward": True}], ids=str
)
def test_access_control(change):
    assert_most_seeds_reach(2.72, lambda s: greedy_rate(access_control(), 2_000_000, s, **change))


@pytest.mark.parametrize("kind", [fv.QLearning, fv.ExpectedSarsa, fv.GreedyGQ])
@pytest.mark.parametrize("shift", [0, -100])
def test_an_exploring_log_gives_values_at_a_long_horizon(kind, shift):
    chances, rewards = access_control()
    data = fv.collect(native(chances, rewards + shift), steps=500_000, seed=0)
    agent = kind(fv.OneHot(44), 2, gamma=0.999).fit(data)
    # Over so long a horizon, every state is worth about the best reward per step, over 1 − γ.
    rate = agent.q_values(np.arange(24)).max(axis=1).mean() * (1 - 0.999) - shift
    assert abs(rate - 2.75) < 0.3


def test_a_level_does_not_lift_an_action_that_the_log_never_takes():
    states = np.random.default_rng(0).integers(5, size=20_001)
    data = fv.Transitions(
        obs=states[:-1], action=np.zeros(20_000, int), reward=states[:-1], next_obs=states[1:]
    )
    agent = fv.QLearning(fv.OneHot(5), 2, gamma=0.999).fit(data)
    assert_array_equal(agent.act(np.arange(5)), 0)


@pytest.mark.parametrize("kind", [fv.Sarsa, fv.QLearning, fv.ExpectedSarsa])
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_optimism_does_not_keep_an_agent_from_a_goal_that_it_has_found(kind, gamma):
    cliff = fv.FiniteMDP.from_env("CliffWalking-v1")

    def score(seed):
        agent = kind.for_env(cliff, gamma=gamma, seed=seed)
        agent.learn(cliff, 100_000)
        return fv.evaluate(agent, cliff, episodes=1, max_steps=100).mean

    assert_most_seeds_reach(-17, score)


def test_a_log_causes_no_optimism():
    data = fv.collect("ChainWalk20-v0", steps=2_000, seed=0)
    default, plain = (fv.QLearning(fv.OneHot(20), 2, **e).fit(data) for e in ({}, {"epsilon": 0.1}))
    assert_array_equal(default.weights, plain.weights)


def test_only_a_stepping_linear_agent_can_be_optimistic():
    with pytest.raises(ValueError, match="cannot explore by Optimistic"):
        fv.DQN(2, 2, exploration=fv.Optimistic())


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "env", "steps", "least"),
    [
        (fv.Sarsa, "Pendulum-v1", 200_000, -180),
        (fv.Sarsa, "MountainCarContinuous-v0", 1_000_000, 90),
        (fv.DQN, "MountainCarContinuous-v0", 30_000, 80),
    ],
)
def test_continuous_actions(kind, env, steps, least):
    def score(seed):
        agent = kind.for_env(env, seed=seed)
        agent.learn(env, steps)
        return fv.evaluate(agent, env, episodes=50, seed=0).mean

    assert_most_seeds_reach(least, score, seeds=3)


@pytest.mark.parametrize(
    ("given", "moves", "holds"), [({}, 1, 1), ({}, 0, 0), ({"epsilon": 1}, 1, 0)]
)
def test_dqn_holds_random_actions_while_they_change_the_state(given, moves, holds):
    agent = fv.DQN(1, 4, learning_starts=10**6, seed=0, **given)
    agent.begin([0])
    actions = [agent.step([moves * step], 0.0) for step in range(5_000)]
    assert (np.mean(np.diff(actions) == 0) > 0.4) == holds


@pytest.mark.parametrize("space", [spaces.Discrete(4), spaces.MultiDiscrete([4, 4])], ids=str)
@pytest.mark.parametrize(("given", "holds"), [({}, True), ({"epsilon": 1}, False)])
def test_stream_q_holds_random_actions_by_default(space, given, holds):
    agent = fv.StreamQ(1, action_space=space, seed=0, **given)
    agent.begin([0])
    actions = np.array([agent.step([step], 0.0) for step in range(1_000)])
    assert np.all((np.mean(np.diff(actions, axis=0) == 0, axis=0) > 0.4) == holds)
