"""The defaults solve tasks with no tuning. bench/learning.py measures this over more seeds."""

import gymnasium
import numpy as np
import pytest

import fastvfa as fv
import reference
from streams import random_mdp
from toy_envs import rescaled

pytestmark = pytest.mark.once


def scores(kind, env, seed, *marks, episodes=100):
    agent, results = kind.for_env(env, seed=seed), []
    for mark in marks:
        agent.learn(env, mark - agent.steps)
        results.append(fv.evaluate(agent, env, episodes=episodes, seed=1234).mean)
    return results


@pytest.mark.parametrize(
    ("env_id", "early"), [("MountainCar-v0", -135), ("CartPole-v1", 300), ("Acrobot-v1", -150)]
)
def test_classic_control_is_solved_on_nine_seeds_of_ten(env_id, early):
    results = np.array([scores(fv.Sarsa, env_id, seed, 200_000, 1_000_000) for seed in range(10)])
    assert np.median(results[:, 0]) >= early
    assert np.sum(results[:, 1] >= gymnasium.spec(env_id).reward_threshold) >= 9


@pytest.mark.parametrize("kind", [fv.ExpectedSarsa, fv.QLearning, fv.TrueOnlineSarsa])
@pytest.mark.parametrize("env_id", ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"])
def test_the_other_agents_solve_it_too(kind, env_id):
    results = [scores(kind, env_id, seed, 1_000_000) for seed in range(3)]
    assert np.median(results) >= gymnasium.spec(env_id).reward_threshold


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (lambda: rescaled(fv.envs.MountainCar(), np.array([1e6, 1e-6]), 5.0), -135),
        (lambda: rescaled(fv.envs.CartPole(), 1e-4, bound=1e3), 300),
        (lambda: gymnasium.make("FrozenLake-v1"), 0.65),
        (lambda: gymnasium.make("CliffWalking-v1"), -17),
    ],
)
def test_scale_noise_and_tables_need_no_tuning(make, least):
    assert scores(fv.Sarsa, make(), 0, 200_000, episodes=200)[0] >= least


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
    agent = kind.for_env("CartPole-v1", seed=0)
    agent.learn("CartPole-v1", 1_000_000)
    assert fv.evaluate(agent, "CartPole-v1", seed=0).mean >= 475
