"""The defaults solve tasks with no tuning. bench/learning.py measures this over more seeds."""

import gymnasium
import numpy as np
import pytest

import fastvfa as fv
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
