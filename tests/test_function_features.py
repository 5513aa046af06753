"""A Python function as a feature map."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from own_rules import waves

pytestmark = pytest.mark.once

CAR = "MountainCar-v0"
TILES = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=4, tilings=4)
FOURIER = fv.Fourier([-1.2, -0.07], [0.6, 0.07], order=2)
MAPS = {
    "dense": (FOURIER, fv.FunctionFeatures(FOURIER, 2, 9)),
    "indices": (
        TILES,
        fv.FunctionFeatures(TILES.indices, 2, fv.SparseInput(TILES.n_features), n_active=6),
    ),
    "a map": (TILES, fv.FunctionFeatures(lambda obs: obs, 2, TILES)),
}


@pytest.mark.parametrize(("ours", "theirs"), MAPS.values(), ids=MAPS)
def test_a_function_learns_what_the_map_that_it_calls_does(ours, theirs):
    def results(features):
        agent = fv.Sarsa(features, 3, alpha=0.01, epsilon=1, seed=0)
        agent.learn(CAR, 300)
        solved = fv.LSTD(fv.Concat(features, fv.Bias()), ridge=0.1).fit(data)
        return agent.q_values(data.obs), solved.predict(data.obs), features(data.obs)

    data = fv.collect(CAR, steps=200, seed=0)
    for found, expected in zip(results(theirs), results(ours), strict=True):
        assert_allclose(found, expected, atol=1e-7)


def test_for_env_takes_a_function_and_gives_it_the_environments_own_type():
    table = np.eye(4)
    agent = fv.QLearning.for_env("ChainWalk4-v0", features=lambda s: table[s], gamma=0.5, seed=0)
    agent.learn("ChainWalk4-v0", 5_000)
    assert agent.act([0, 1, 2, 3], greedy=True).tolist() == [1, 1, 0, 0]
    with pytest.raises(ValueError, match="cannot hold"):
        agent.act(0.5)
    with pytest.raises(ValueError, match="expected a vector"):
        fv.Sarsa.for_env("ChainWalk4-v0", features=lambda s: s)
    with pytest.raises(TypeError, match="FunctionFeatures"):
        fv.TD(lambda s: table[s])


def test_threads_can_share_a_function(rng):
    obs = rng.normal(size=(20_000, 1))
    fv.set_num_threads(3)
    try:
        found = fv.FunctionFeatures(lambda obs: obs.repeat(64), 1, 64)(obs)
    finally:
        fv.set_num_threads(1)
    assert_array_equal(found, obs.repeat(64, axis=1))


@pytest.mark.parametrize(
    ("into", "result", "error", "cause"),
    [
        (2, lambda: [1, 2, 3], ValueError, r"row 1: the feature function: .* shape \(3,\)"),
        (2, lambda: [1, np.nan], ValueError, "nan"),
        (2, lambda: None, TypeError, "its result"),
        (2, lambda: {}["missing"], KeyError, "missing"),
        (fv.SparseInput(3), lambda: [3], ValueError, "index 3"),
        (fv.SparseInput(3), lambda: [0, 1, 2], ValueError, "n_active is 2"),
    ],
)
def test_a_bad_result_is_named_before_anything_is_learned(into, result, error, cause):
    features = fv.FunctionFeatures(
        lambda s: result() if s else [0, 1], (), into, n_active=None if into == 2 else 2
    )
    predictor = fv.TD(features)
    with pytest.raises(error, match=cause):
        predictor.fit(fv.Transitions(obs=[0, 1], reward=[1, 1], next_obs=[0, 0]))
    assert not predictor.weights.any()


def test_a_pickle_keeps_the_function_and_a_file_asks_for_it(tmp_path):
    predictor = fv.TD(fv.FunctionFeatures(waves, 2, 4))
    predictor.update([1, 2], 1.0, [2, 3])
    assert pickle.loads(pickle.dumps(predictor)).predict([1, 1]) == predictor.predict([1, 1])
    predictor.save(tmp_path / "model.vfa")
    loaded = fv.load(tmp_path / "model.vfa")
    with pytest.raises(ValueError, match="assign it again"):
        loaded.predict([1, 1])
    loaded.features.function = waves
    assert loaded.predict([1, 1]) == predictor.predict([1, 1])
