"""The defaults solve tasks with no tuning. bench/learning.py measures this over more seeds."""

import gymnasium
import numpy as np
import pytest

import fastvfa as fv
import reference
from seeds import assert_most_seeds_reach
from streams import random_mdp
from toy_envs import rescaled

pytestmark = [pytest.mark.once, pytest.mark.long]


def scores(kind, env, seed, *marks, episodes=100):
    agent, results = kind.for_env(env, seed=seed), []
    for mark in marks:
        agent.learn(env, mark - agent.steps)
        results.append(fv.evaluate(agent, env, episodes=episodes, seed=1234).mean)
    return results


@pytest.mark.parametrize(
    ("env_id", "early"), [("MountainCar-v0", -135), ("CartPole-v1", 300), ("Acrobot-v1", -150)]
)
def test_classic_control_is_solved_on_most_seeds(env_id, early):
    results = np.array([scores(fv.Sarsa, env_id, seed, 200_000, 1_000_000) for seed in range(10)])
    assert np.median(results[:, 0]) >= early
    assert np.sum(results[:, 1] >= gymnasium.spec(env_id).reward_threshold) >= 9


@pytest.mark.parametrize("kind", [fv.ExpectedSarsa, fv.QLearning, fv.TrueOnlineSarsa])
@pytest.mark.parametrize("env_id", ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"])
def test_the_other_agents_solve_it_too(kind, env_id):
    threshold = gymnasium.spec(env_id).reward_threshold
    assert_most_seeds_reach(threshold, lambda seed: scores(kind, env_id, seed, 1_000_000)[0])


@pytest.mark.parametrize(
    ("make", "least", "episodes"),
    [
        (lambda: rescaled(fv.envs.MountainCar(), np.array([1e6, 1e-6]), 5.0), -135, 50),
        (lambda: rescaled(fv.envs.CartPole(), 1e-4, bound=1e3), 300, 50),
        (lambda: gymnasium.make("FrozenLake-v1"), 0.65, 1_000),
        (lambda: gymnasium.make("CliffWalking-v1"), -17, 1),
    ],
)
def test_scale_noise_and_tables_need_no_tuning(make, least, episodes):
    def score(seed):
        return scores(fv.Sarsa, make(), seed, 200_000, episodes=episodes)[0]

    assert_most_seeds_reach(least, score, seeds=3)


@pytest.mark.parametrize("offset", [0, 10, -100])
def test_a_constant_added_to_every_reward_does_no_harm(rng, offset):
    transitions, rewards = random_mdp(rng, 30, 4)
    agent = fv.Sarsa(fv.OneHot(30), 4, seed=0)
    agent.learn(fv.FiniteMDP(transitions, rewards + offset), 1_000_000)
    best = reference.optimal_values(transitions, rewards, 0.99).max(axis=1).mean()
    policies = np.eye(4)[agent.act(np.arange(30), greedy=True)], np.full((30, 4), 0.25)
    found, random = (reference.state_values(transitions, rewards, p, 0.99).mean() for p in policies)
    assert (found - random) / (best - random) > 0.8


def test_skewed_observations_are_told_apart():
    class Threshold(gymnasium.Env):
        observation_space, action_space = (
            gymnasium.spaces.Box(0, np.inf, (1,)),
            gymnasium.spaces.Discrete(2),
        )

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.obs = np.exp(3 * self.np_random.normal(size=1))
            return self.obs, {}

        def step(self, action):
            return self.obs, float(action == (self.obs[0] > 1)), True, False, {}

    assert scores(fv.Sarsa, Threshold(), 0, 50_000, episodes=1000)[0] > 0.9


@pytest.mark.once
@pytest.mark.parametrize(
    "kind",
    [fv.MonteCarloControl, fv.NStepSarsa, fv.LambdaReturnSarsa, fv.GreedyGQ, fv.SwiftSarsa, fv.PGQ],
)
def test_the_other_agents_balance_the_pole_with_their_defaults(kind):
    assert_most_seeds_reach(450, lambda seed: scores(kind, "CartPole-v1", seed, 1_000_000)[0])


def relative_error(learner, states, expected):
    return np.linalg.norm(learner.predict(states) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("kind", [fv.MonteCarlo, fv.LambdaReturn])
def test_returns_are_averaged_over_episodes_and_along_an_endless_one(rng, kind):
    walk, states = fv.collect("RandomWalk19-v0", steps=200_000, seed=0), np.arange(1, 20)
    assert relative_error(kind(fv.OneHot(21), gamma=1).fit(walk), states, states / 10 - 1) < 0.15
    seen = rng.integers(3, size=5_001)
    endless = fv.Transitions(obs=seen[:-1], reward=np.ones(5_000), next_obs=seen[1:])
    assert (
        relative_error(kind(fv.OneHot(3), gamma=0.9).partial_fit(endless), [0, 1, 2], [10] * 3)
        < 0.01
    )


@pytest.mark.parametrize("kind", [fv.SwiftTD, fv.TDRC])
@pytest.mark.parametrize(("size", "pay"), [(1, 1), (1e3, 1e-3), (1e-2, 100)])
def test_the_units_of_features_and_rewards_do_not_matter(kind, size, pay):
    walk, rows = fv.collect("RandomWalk19-v0", steps=200_000, seed=0), size * np.eye(21)
    data = walk._with(obs=rows[walk.obs], next_obs=rows[walk.next_obs], reward=pay * walk.reward)
    learner = kind(fv.DenseInput(21), gamma=1, lam=0.9).fit(data)
    assert relative_error(learner, rows[1:20], pay * (np.arange(1, 20) / 10 - 1)) < 0.2


@pytest.mark.parametrize("seed", range(5))
def test_swift_td_stays_steady_under_importance_ratios(seed):
    seen = np.random.default_rng(seed).integers(2, size=50_001)
    data = fv.Transitions(
        obs=seen[:-1], reward=seen[1:], next_obs=seen[1:], rho=0.2 + 1.6 * seen[1:]
    )
    assert relative_error(fv.SwiftTD(fv.OneHot(2), gamma=0.9).fit(data), [0, 1], [9, 9]) < 0.1


@pytest.mark.parametrize("pay", [1e-3, 1, 100])
def test_pgq_finds_the_best_arm_whatever_it_pays(rng, pay):
    for seed in range(5):
        agent, chosen = fv.PGQ(fv.OneHot(1), 3, seed=seed), []
        for noise in rng.normal(size=2_000):
            chosen.append(agent.begin(0))
            agent.step(None, pay * (chosen[-1] - 1 + noise), True)
        assert np.mean(np.equal(chosen[-500:], 2)) > 0.8
