"""`Lookup`, and when `features_for` gives a table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.features.compact import compact_features, table_features

RNG = np.random.default_rng(0)
NUMBERINGS = {
    "consecutive": np.arange(600),
    "scattered": RNG.choice(10**6, 500, replace=False),
    "huge": RNG.integers(10**17, 10**18, 500),
    "huge and close": 4 * 10**15 + np.arange(9),
    "mileage": 5000 * np.arange(90),
    "quarters": np.arange(-20, 20) / 4,
    "few combinations": RNG.integers(1000, size=(60, 3)),
    "matrices": RNG.normal(size=(30, 2, 2)),
    "thousands": 7 * np.arange(3000),
}


def one_step_log(obs, action, reward, **more):
    ends = np.ones(len(obs), bool)
    return fv.Transitions(
        obs=obs, action=action, reward=reward, next_obs=obs, terminated=ends, **more
    )


def one_paying_action(states, n_actions, repeats):
    """Each state and action `repeats` times, with no noise, so counting finds the best action."""
    best = np.random.default_rng(0).integers(n_actions, size=len(states))
    state, action = np.tile(np.indices((len(states), n_actions)).reshape(2, -1), repeats)
    return one_step_log(states[state], action, 1.0 * (action == best[state])), best


def test_each_listed_state_has_its_own_feature_and_others_share_the_spare_one():
    table = fv.Lookup([[5, 0.5], [0, 0], [5, -1]])
    obs = [[5, -1], [-0.0, 0], [5, 0.5], [5, 0], [1e300, 0]]
    assert table.indices(obs).ravel().tolist() == [2, 1, 0, 3, 3]
    assert [table.indices(one).item() for one in obs] == [2, 1, 0, 3, 3]
    assert table.contains(obs).tolist() == [True, True, True, False, False]
    assert table.contains({"a": 5, "b": -1})
    assert table.contains(np.zeros((0, 2))).shape == (0,)
    with pytest.raises(ValueError, match="row 1: dimension 0 of the observation is nan"):
        table([[0, 0], [np.nan, 0]])


@pytest.mark.parametrize("ordered", [[0], [2, 1], [0, 1, 2]])
def test_an_unlisted_state_takes_the_nearest_that_has_the_same_names(ordered, rng):
    names = [d for d in range(3) if d not in ordered]
    states, obs = rng.random((200, 3)) * [1, 50, 3], rng.normal(1, 2, (300, 3))
    states[:, names], obs[:, names] = states[:, names] // 1 % 3, obs[:, names] // 1 % 4
    distances = np.square((obs[:, None] - states) / np.ptp(states, axis=0).clip(1e-9)).sum(axis=-1)
    distances[(obs[:, None, names] != states[:, names]).any(axis=-1)] = np.inf
    expected = np.where(np.isfinite(distances).any(axis=1), distances.argmin(axis=1), len(states))
    assert_array_equal(fv.Lookup(states, ordered=ordered).indices(obs)[:, 0], expected)


@pytest.mark.parametrize(
    ("states", "ordered", "words"),
    [
        ([3, 4, 3], (), "states 0 and 2 are equal"),
        ([2**60, 2**60 + 1], (), "equal as float64"),
        ([], (), "at least one state"),
        (3, (), "list of states"),
        ([0, np.inf], (), "finite"),
        ([0, 1], [1], "ordered names dimension 1"),
    ],
)
def test_bad_states_are_refused(states, ordered, words):
    with pytest.raises(ValueError, match=words):
        fv.Lookup(states, ordered=ordered)


@pytest.mark.parametrize("kind", [fv.QLearning, fv.Sarsa, fv.MonteCarloControl, fv.LSPI])
def test_a_learner_treats_it_as_it_does_one_hot(kind):
    data = fv.collect("ChainWalk20-v0", steps=2_000, seed=0)
    renamed = data._with(obs=data.obs * 17 - 40, next_obs=data.next_obs * 17 - 40)
    listed = kind(fv.Lookup(np.arange(20) * 17 - 40), 2, seed=0).fit(renamed)
    assert_allclose(listed.weights[:-1], kind(fv.OneHot(20), 2, seed=0).fit(data).weights)


@pytest.mark.parametrize("states", NUMBERINGS.values(), ids=NUMBERINGS)
def test_well_covered_states_get_a_table_whatever_their_numbering(states):
    data, best = one_paying_action(states, 6, 10)
    agent = fv.LSPI(fv.features_for(data), 6).fit(data)
    assert_allclose(agent.q_values(states), np.eye(6)[best], atol=1e-6)
    assert agent.supported(states).all()


@pytest.mark.parametrize("step", [1, 5000, 0.25])
@pytest.mark.parametrize(("n_states", "n_actions"), [(15, 6), (300, 4), (12_000, 5)])
def test_the_coverage_that_a_table_needs_does_not_depend_on_the_unit(step, n_states, n_actions):
    states = step * np.arange(n_states)
    data, best = one_paying_action(states, n_actions, 5)
    assert_array_equal(fv.LSPI(fv.features_for(data), n_actions).fit(data).act(states), best)


def test_a_thinly_covered_quantity_gets_tiles_only_if_its_neighbours_are_alike(rng):
    level = np.tile(np.arange(300), 5)
    for worth, kind in (np.arange(300), fv.TileCoder), (rng.permutation(300), fv.Lookup):
        assert isinstance(fv.features_for(one_step_log(level / 4, None, worth[level])), kind)


def test_an_unseen_id_is_unsupported_and_borrows_no_values():
    data, _ = one_paying_action(10 * np.arange(500), 2, 5)
    agent = fv.LSPI(fv.features_for(data), 2).fit(data)
    assert agent.supported([10, 11, -5]).tolist() == [[True, True], [False, False], [False, False]]
    assert not agent.q_values([11, -5]).any()
    assert agent.act([10, 11]).shape == (2,)
    with pytest.warns(UserWarning, match="2 transitions start in states that the Lookup does not"):
        agent.partial_fit(one_step_log([11, 11], [0, 1], [1, 1]))
    assert not agent.supported(12).any()


@pytest.mark.parametrize(
    "levels", [5000 * np.arange(90), np.array([0, 500, 2000, 9000]), np.arange(5) / 10]
)
def test_a_quantity_between_the_logged_levels_acts_as_its_neighbour(levels):
    level, action = np.tile(np.indices((len(levels), 2)).reshape(2, -1), 10)
    data = one_step_log(levels[level], action, np.where(action, 1.5, level))
    agent = fv.LSPI(fv.features_for(data), 2).fit(data)
    between = levels + np.diff(levels).min() / 5
    assert_array_equal(agent.act(between), np.arange(len(levels)) < 2)
    assert not agent.supported(between).any()
    assert agent.supported(levels.astype("f4")).all()


def test_moves_to_neighbours_show_a_quantity_but_staying_put_does_not(rng):
    levels = np.sort(rng.choice(10**6, 100, replace=False))
    at = rng.integers(100, size=5000)
    for step, ordered in (1, [0]), (0, []):
        after = levels[np.minimum(at + step, 99)]
        data = fv.Transitions(obs=levels[at], reward=0 * at + 0.1, next_obs=after)
        assert fv.features_for(data).ordered == ordered


def test_continuous_or_thinly_covered_states_get_tiles(rng):
    mostly_zero = rng.random(4000) * (rng.random(4000) < 0.1)
    for obs in rng.random(20_000), rng.random(10), mostly_zero, rng.integers(3000, size=9000):
        data = one_step_log(obs, rng.integers(2, size=len(obs)), rng.random(len(obs)))
        assert isinstance(fv.features_for(data), fv.TileCoder)


def test_a_log_in_chunks_lists_its_rarest_states(rng):
    obs = 1000 * rng.integers(50, size=30_000)
    obs[20_000], after = 77, np.r_[obs[1:], 78]
    data = fv.Transitions(obs=obs, reward=obs % 7, next_obs=after)
    chunks = [data[first : first + 9000] for first in range(0, len(data), 9000)]
    chosen = compact_features(np.array([0.0, 49_000]), True, len(data), 1, chunks=chunks)
    for table in chosen, table_features(chunks):
        assert_array_equal(table.states, np.unique([obs, after]))
    with pytest.raises(ValueError, match="occur only once"):
        table_features([one_step_log(rng.random(50), None, np.ones(50))])


def test_ids_that_float64_would_merge_are_refused():
    data, _ = one_paying_action(2**60 + np.arange(30), 2, 10)
    with pytest.raises(ValueError, match="same as float64; renumber"):
        fv.features_for(data)


def test_categories_never_share_a_tile(rng):
    plan = {"name": "plan", "fill": "0", "categories": [*map(str, range(40))]}
    encoding = fv.ObsEncoding([plan, {"name": "spend", "fill": 0}])
    worth = rng.normal(size=40)
    for rows in 1500, 20_000:
        obs = np.column_stack([rng.integers(40, size=rows), rng.random(rows)])
        reward = worth[obs[:, 0].astype(int)] + obs[:, 1]
        data = one_step_log(obs, None, reward, obs_encoding=encoding)
        model = fv.LSTD(fv.features_for(data)).fit(data)
        assert np.abs(model.predict(obs) - reward).mean() < 0.05


def test_an_unseen_id_in_a_labelled_row_is_flagged_by_its_column():
    encoding = fv.ObsEncoding.of_numbers(["store", "shelf"], [0, 0])
    obs = np.tile([[9041, 1], [17, 2]], (20, 1))
    data = one_step_log(obs, None, obs[:, 1], obs_encoding=encoding)
    model = fv.LSTD(fv.features_for(data)).fit(data)
    with pytest.warns(UserWarning, match=r"1 of 2 rows .* in \['store'\]"):
        assert_allclose(model.predict({"shelf": [2, 2], "store": [17, 18]}), [2, 0], atol=1e-6)


def test_hundreds_of_columns_get_a_few_features_each(rng):
    obs = rng.normal(size=(2000, 300))
    data = one_step_log(obs, None, np.sign(obs[:, 7] - np.ptp(obs[:, 7]) / 2 - obs[:, 7].min()))
    features = fv.features_for(data, n_actions=2)
    assert features.n_features == 900
    assert np.abs(fv.LSTD(features).fit(data).predict(obs) - data.reward).mean() < 0.05


@pytest.mark.parametrize("mixes", [False, True])
def test_a_large_table_is_solved_exactly(mixes, rng):
    """A long chain with no discount is the hardest case for an iterative solver."""
    n, gamma = 6000, 0.9 if mixes else 1
    state, reward = np.arange(n), rng.normal(size=n)
    after, ends = rng.integers(n, size=n) if mixes else (state + 1) % n, state == n - 1
    data = fv.Transitions(
        obs=state, action=0 * state, reward=reward, next_obs=after, terminated=ends
    )
    for model in fv.LSTD(fv.OneHot(n), gamma=gamma), fv.LSPI(fv.OneHot(n), 1, gamma=gamma):
        values = model.fit(data).weights.ravel()
        assert_allclose(values, reward + gamma * ~ends * values[after], atol=1e-6)


def test_a_value_estimate_on_a_large_table_finds_the_mean_reward(rng):
    obs = rng.integers(6000, size=120_001)
    ends = np.arange(120_000) % 100 == 99
    data = fv.Transitions(obs=obs[:-1], reward=obs[:-1] % 3, next_obs=obs[1:], truncated=ends)
    policy = lambda state: 0  # noqa: E731
    found = fv.estimate_value(
        data._with(action=0 * obs[1:]), features=fv.OneHot(6000), policy=policy, gamma=0.9, seed=0
    )
    assert found.value == pytest.approx(10, abs=0.15)
    assert 0.02 < found.high - found.low < 0.3


@pytest.mark.parametrize(
    ("values", "is_table"),
    [
        (np.linspace(1, 2, 300), False),
        (np.linspace(1, 2, 100).repeat(3), True),
        (np.linspace(1, 2, 10), True),
        (np.arange(300) * 7919 % 100_003, True),
    ],
    ids=["a quantity", "shared by episodes", "in long episodes", "an id"],
)
def test_a_table_needs_quantities_that_recur_beyond_one_episode(values, is_table):
    obs = values.repeat(40)
    ends = np.arange(len(obs)) % 40 == 39
    data = fv.Transitions(obs=obs, next_obs=obs, reward=np.ones(len(obs)), truncated=ends)
    assert isinstance(fv.features_for(data), fv.Lookup) == is_table


def test_transitions_that_were_sampled_a_state_at_a_time_still_get_a_table():
    obs = np.linspace(1, 2, 300).repeat(40)
    data = fv.Transitions(obs=obs, next_obs=obs[::-1], reward=np.ones(len(obs)))
    assert isinstance(fv.features_for(data), fv.Lookup)
