"""The loops that take the usual settings for granted give the bits of the general step."""

import copy

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

SETTINGS = [
    {},
    {"lam": 0},
    {"alpha": 0.01, "lam": 0},
    {"alpha": 0.01, "lam": 0.8, "trace": "replacing"},
]
AGENTS = [fv.Sarsa, fv.ExpectedSarsa, fv.QLearning]


def tiles(tilings):
    return fv.TileCoder([-2, -2, -0.2, -2], [2, 2, 0.2, 2], tiles=4, tilings=tilings, wrap=[3])


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("kind", AGENTS)
def test_a_native_environment_gives_what_a_wrapped_one_does(kind, settings):
    native, wrapped = (kind(tiles(11), 2, seed=0, **settings) for _ in range(2))
    first = native.learn(fv.envs.CartPole(), 1500)
    second = wrapped.learn(gymnasium.Wrapper(fv.envs.CartPole()), 1500)
    assert native.weights.any()
    assert_array_equal(native.weights, wrapped.weights)
    for series in ("returns", "td_errors", "mean_values", "step_sizes"):
        assert_array_equal(getattr(first, series), getattr(second, series))


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("kind", AGENTS)
def test_a_log_gives_the_same_whole_as_a_row_at_a_time(kind, settings):
    data = fv.collect("CartPole-v1", steps=400, seed=0)
    whole, pieces = (kind(tiles(5), 2, seed=0, **settings) for _ in range(2))
    whole.partial_fit(data)
    for row in range(len(data)):
        pieces.partial_fit(data[row : row + 1])
    assert whole.weights.any()
    assert_array_equal(whole.weights, pieces.weights)


@pytest.mark.parametrize("is_copied", [False, True])
def test_binary_features_may_follow_a_negative_trace(rng, is_copied):
    size, alpha, decay = 6, 0.05, 0.9 * 0.8
    learner = fv.TD(fv.SparseInput(size), alpha=alpha, gamma=0.9, lam=0.8)
    indices = [rng.choice(size, 3, replace=False) for _ in range(200)]
    values = [-np.ones(3) if step % 20 == 0 else np.ones(3) for step in range(200)]
    states = [(i, v) if v[0] < 0 else i for i, v in zip(indices, values, strict=True)]
    dense = [np.bincount(i, v, size) for i, v in zip(indices, values, strict=True)]
    weights, trace = np.zeros(size), np.zeros(size)
    for step, reward in enumerate(rng.normal(size=199)):
        learner = copy.deepcopy(learner) if is_copied else learner
        learner.update(states[step], reward, states[step + 1])
        trace = decay * trace + dense[step]
        weights += alpha * (reward + weights @ (0.9 * dense[step + 1] - dense[step])) * trace
    assert_allclose(learner.weights, weights, atol=1e-9)
