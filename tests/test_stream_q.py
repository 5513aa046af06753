"""StreamQ: its update against a plain reference, and what it learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
from seeds import assert_most_seeds_reach


@pytest.mark.parametrize("lam", [0, 0.8])
def test_a_linear_network_follows_the_update(rng, lam):
    plain = {"hidden": (), "normalize": False, "averaging": 1}
    agent = fv.StreamQ(3, 2, **plain, lam=lam, gamma=0.9, learning_rate=0.01, epsilon=0.4, seed=0)
    weights = rng.normal(size=(4, 2))  # the last row is the bias
    agent.weights = np.concatenate([agent.weights[:-8], weights.ravel()])
    peaks = np.zeros_like(weights)
    for _ in range(20):
        x, trace, was_greedy = np.append(rng.normal(size=3), 1), np.zeros_like(weights), True
        action = agent.begin(x[:3])
        for step in range(8):
            after, reward, ends = np.append(rng.normal(size=3), 1), rng.normal(), step == 7
            next_action = agent.step(after[:3], reward, ends)
            next_values = after @ weights
            error = reward + 0.9 * (not ends) * next_values.max() - x @ weights[:, action]
            trace *= 0.9 * lam * was_greedy
            trace[:, action] += x
            peaks = np.maximum(np.maximum(0.99995 * peaks, np.abs(error * trace)), 1e-8)
            weights += 0.01 * error * trace / peaks
            x, action, was_greedy = after, next_action, next_action == next_values.argmax()
    assert_allclose(agent.weights[-8:], weights.ravel(), atol=1e-4)


def test_the_rewards_units_do_not_matter():
    def values(scale):
        agent = fv.StreamQ(fv.OneHot(2), 2, gamma=0.5, seed=0)
        for step in range(8_000):
            action = step // 2 % 2
            agent.update(step % 2, action, scale * (1 + action), 1 - step % 2)
        return agent.q_values([0, 1]) / scale

    for scale in 1e-6, 1e6:
        assert_allclose(values(scale), [[3, 4], [3, 4]], atol=0.15)


@pytest.mark.long
@pytest.mark.once
@pytest.mark.parametrize(
    ("env", "copies", "steps", "least"),
    [
        ("CartPole-v1", 1, 100_000, 475),
        ("CartPole-v1", 8, 100_000, 475),
        ("Acrobot-v1", 1, 400_000, -100),
    ],
)
def test_the_defaults_solve_classic_control(env, copies, steps, least):
    def score(seed):
        agent = fv.StreamQ.for_env(env, seed=seed)
        agent.learn(fv.envs.make_vec(env, copies), steps)
        return fv.evaluate(agent, env, episodes=30, seed=0).mean

    assert_most_seeds_reach(least, score)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_first_reward_that_comes_late_does_not_freeze_it(scale):
    """Only the last of five steps pays, and not at all in the first episodes."""
    agent = fv.StreamQ(fv.OneHot(5), 1, gamma=0.9, seed=0)
    for step in range(8_000):
        state = step % 5
        agent.update(state, 0, scale * (state == 4 and step > 500), (state + 1) % 5, state == 4)
    assert_allclose(agent.q_values(np.arange(5))[::-1, 0] / scale, 0.9 ** np.arange(5), atol=0.1)
