"""A batch goes by blocks, packets and threads, and must give what its rows give one at a time."""

import copy
import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import fastvfa as fv

RNG = np.random.default_rng(0)
LOW = np.zeros(3)
MAPS = {
    "one tiling": fv.TileCoder(LOW, 1, tiles=3, tilings=1),
    "wrapped": fv.TileCoder(LOW, 1, tiles=3, tilings=7, wrap=[1]),
    "two blocks": fv.TileCoder(LOW, 1, tiles=2, tilings=37),
    "hashed groups": fv.TileCoder(LOW, 1, tilings=5, groups=[[0], [2, 0]], size=101),
    "many axes": fv.TileCoder(LOW, 1, tiles=2, tilings=3, groups=[[0, 1, 2]] * 12),
    "few monomials": fv.Polynomial(LOW, 1, degree=2),
    "a constant": fv.Polynomial(LOW, 1, degree=0),
    "many monomials": fv.Polynomial(LOW, 1, degree=9),
    "Fourier": fv.Fourier(LOW, 1, order=2),
    "RBF": fv.RBF(RNG.random((13, 3)), width=0.3),
    "lookup": fv.Lookup(RNG.random((13, 3)), ordered=[0, 1, 2]),
    "own": fv.DenseInput(3),
    "mixed": fv.Concat(fv.TileCoder(LOW, 1, tiles=2, tilings=3), fv.DenseInput(3), fv.Bias()),
}
LAYOUTS = {
    "by column": np.asfortranarray,
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "float32 by column": lambda x: np.asfortranarray(x, np.float32),
    "in records": lambda x: (
        np.rec.fromarrays([x, np.ones(len(x), "u1")], [("x", "f8", x.shape[1:]), ("b", "u1")]).x
    ),
}
every_map = pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)


def states(rows=1203, width=3):
    """Some outside the bounds, and all exact in float32."""
    return np.random.default_rng(1).integers(-20, 276, (rows, width)) / 256


def agent_on(features, n_actions):
    agent = fv.Sarsa(features, n_actions, seed=0)
    agent.weights = np.random.default_rng(2).normal(size=agent.weights.shape)
    return agent


@pytest.fixture
def threads():
    yield fv.set_num_threads
    fv.set_num_threads(1)


@every_map
def test_a_batch_encodes_as_its_rows_do_in_any_layout(features):
    obs = states()
    expected = np.array([features(row) for row in obs])
    for layout in (np.asarray, *LAYOUTS.values()):
        np.testing.assert_array_equal(features(layout(obs)), expected)


@every_map
@pytest.mark.parametrize("n_actions", [1, 2, 3, 5, 7, 16, 23, 33, 100])
def test_values_are_features_times_weights(features, n_actions):
    agent, obs = agent_on(features, n_actions), states()
    expected = features(obs) @ agent.weights
    np.testing.assert_allclose(agent.q_values(obs), expected, atol=1e-12)
    np.testing.assert_allclose(agent.q_values(obs[:3]), expected[:3], atol=1e-12)
    np.testing.assert_array_equal(agent.act(obs, greedy=True), expected.argmax(axis=1))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("n_actions", [1, 3, 9])
@pytest.mark.parametrize("width", [301, 1030])
def test_wide_rows_of_ones_own_are_valued_in_any_layout(layout, n_actions, width):
    agent, obs = agent_on(fv.DenseInput(width), n_actions), states(203, width)
    np.testing.assert_allclose(agent.q_values(layout(obs)), obs @ agent.weights, atol=1e-11)


def test_rows_of_any_length_keep_their_constant():
    x = scipy.sparse.random_array((900, 20), density=0.1, format="csr", rng=0)
    assert (np.diff(x.indptr) == 0).any()
    agent = agent_on(fv.Concat(fv.SparseInput(20), fv.Bias()), 3)
    np.testing.assert_allclose(
        agent.q_values(x), x @ agent.weights[:-1] + agent.weights[-1], atol=1e-12
    )


@pytest.mark.parametrize("n_actions", [3, 7, 40])
def test_equal_weights_tie_however_many_actions_there_are(n_actions):
    agent = agent_on(MAPS["two blocks"], n_actions)
    agent.weights = np.repeat(agent.weights[:, :1], n_actions, axis=1)
    assert len(set(agent.act(states(), greedy=True))) == n_actions
    assert len({agent.act(row, greedy=True) for row in states()}) == n_actions


@every_map
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_first_bad_row_is_named(features, threads, count, bad):
    threads(count)
    obs = states(100_000)
    obs[[70_001, 70_002, 99_000], 1] = bad
    for call in (fv.TD(features).predict, fv.Sarsa(features, 2).act):
        for layout in (np.asarray, np.asfortranarray):
            with pytest.raises(ValueError, match="row 70001: dimension 1"):
                call(layout(obs))


@pytest.mark.parametrize("bad", [-1, 5, 0.5, np.nan, 1e300])
def test_a_bad_state_of_a_table_is_named(bad):
    obs = np.ones((3000, 2))
    obs[2001, 1] = bad
    with pytest.raises(ValueError, match="row 2001: dimension 1"):
        fv.OneHot((3, 5)).indices(obs)


def solved(kind, features, obs, **settings):
    data = fv.Transitions(obs=obs[:-1], reward=obs[1:, 0], next_obs=obs[1:])
    return kind(features, **settings).fit(data).weights


JOBS = {
    "indices": lambda: MAPS["wrapped"].indices(states(200_000)),
    "dense rows": lambda: MAPS["Fourier"](states(30_000)),
    "values": lambda: agent_on(MAPS["RBF"], 9).q_values(states(50_000)),
    "a large table": lambda: agent_on(fv.TileCoder(LOW, 1, size=10**6), 1).q_values(states(40_000)),
    "by column": lambda: agent_on(fv.DenseInput(600), 2).q_values(
        np.asfortranarray(states(5_000, 600))
    ),
    "actions": lambda: agent_on(MAPS["wrapped"], 3).act(states(100_000)),
    "sparse LSTD": lambda: solved(fv.LSTD, fv.TileCoder(LOW, 1, tiles=2), states(30_000)),
    "sparse LSTD(λ)": lambda: solved(fv.LSTD, MAPS["wrapped"], states(5_000), lam=0.5),
    "dense LSTD": lambda: solved(fv.LSTD, fv.DenseInput(400), states(700, 400)),
    "dense LSMC": lambda: solved(fv.LSMC, fv.DenseInput(400), states(700, 400)),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_no_bit_depends_on_the_number_of_threads(job, threads):
    alone = job()
    for count in (2, 5):
        threads(count)
        assert fv.get_num_threads() == count
        np.testing.assert_array_equal(job(), alone)


@pytest.mark.parametrize("width", [5, 33, 150])
@pytest.mark.parametrize("symmetric_rows", [1, 700])
def test_least_squares_may_lose_its_symmetry_at_any_row(width, symmetric_rows):
    x = states(1001, width)
    ends = np.arange(1000) < symmetric_rows
    data = fv.Transitions(obs=x[:-1], reward=x[1:, 0], next_obs=x[1:], terminated=ends)
    a = x[:-1].T @ (x[:-1] - 0.9 * ~ends[:, None] * x[1:]) + np.eye(width)
    learner = fv.LSTD(fv.DenseInput(width), gamma=0.9, ridge=1).fit(data)
    np.testing.assert_allclose(learner.weights, np.linalg.solve(a, x[:-1].T @ x[1:, 0]), atol=1e-9)


@pytest.fixture
def named():
    agent = agent_on(fv.DenseInput(2), 2)
    agent.obs_names = ["speed", "height"]
    return agent


@pytest.mark.once
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("speed", ["speed", " Speed"])
def test_labelled_observations_are_read_by_name(named, table, speed):
    given = table({"height": [1.0, 2.0], "note": ["a", "b"], speed: [3.0, 4.0]})
    np.testing.assert_array_equal(named.q_values(given), named.q_values([[3, 1], [4, 2]]))


@pytest.mark.once
def test_one_labelled_observation_is_read_by_name(named):
    row, expected = {"height": 1.0, "speed": 3.0}, named.q_values([3, 1])
    tuples = [*pd.DataFrame([row]).itertuples()]
    for given in (row, pd.Series(row), [row], (pd.Series(row),), tuples, pd.DataFrame([[3, 1]])):
        np.testing.assert_array_equal(named.q_values(given).ravel(), expected)
    with pytest.raises(ValueError, match="no columns named 'speed'"):
        named.q_values(pd.DataFrame({"height": [1.0], "pace": [3.0]}))


@pytest.mark.once
def test_transitions_take_their_names_from_a_frame(named):
    frame = pd.DataFrame({"height": [1.0, 2.0], "speed": [3.0, 4.0]})
    data = fv.Transitions(obs=frame, action=[0, 1], reward=[0, 0], next_obs=frame.iloc[:, ::-1])
    np.testing.assert_array_equal(data.next_obs, frame)
    with pytest.raises(ValueError, match="obs_names"):
        named.partial_fit(data)


def test_a_copy_of_transitions_is_as_safe_as_the_original():
    data = fv.collect("MountainCar-v0", steps=9, seed=0)
    for twin in (copy.deepcopy(data), dataclasses.replace(data, reward=data.reward)):
        np.testing.assert_array_equal(twin.next_obs, data.next_obs)
        assert not twin.obs.flags.writeable


@pytest.mark.parametrize("width", [5, 23, 1030])
def test_equal_actions_tie_in_a_batch(width):
    obs = np.repeat(np.random.default_rng(0).random((199, 1, width)), 3, axis=1)
    assert not np.ptp(agent_on(fv.ActionInput(width), 3).q_values(obs), axis=1).any()


@pytest.mark.parametrize("features", [MAPS["own"], MAPS["mixed"]], ids=["dense", "weighted"])
@pytest.mark.parametrize("terminated", [False, True])
def test_a_table_leaves_single_calls_as_they_were(features, terminated):
    obs = states(9)
    ends = (np.arange(8) == 7) & terminated
    learner = fv.LSTD(features, gamma=0.9)
    learner.begin(obs[0])
    learner.fit(fv.Transitions(obs=obs[:-1], reward=obs[1:, 0], next_obs=obs[1:], terminated=ends))
    for row in obs:
        expected = pytest.approx(features(row) @ learner.weights)
        assert (learner.begin(row), learner.predict(row)) == (expected, expected)
