"""The default step size learns from raw columns, with their offsets, trends and faulty readings."""

import copy
from functools import partial

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.sparse import csr_array

import fastvfa as fv

GAMMA, PERSISTENCE, EFFECTS = 0.9, 0.9, np.array([1, -2, 0.5])
PREDICTORS = {
    "TD": fv.TD,
    "TrueOnlineTD": partial(fv.TrueOnlineTD, lam=0.8),
    "TDRC": partial(fv.TDRC, lam=0.5),
    "NStepTD": fv.NStepTD,
    "MonteCarlo": fv.MonteCarlo,
    "EmphaticTD": fv.EmphaticTD,
    "two outputs": partial(fv.TD, n_outputs=2),
}


def readings(rng, steps=50_000):
    """Three standard AR(1) signals, a reward that is linear in them, and the exact values."""
    noise = rng.normal(size=(steps + 1, 3)) * np.sqrt(1 - PERSISTENCE**2)
    signals = lfilter([1], [1, -PERSISTENCE], noise, axis=0)
    reward = 1 + signals[:-1] @ EFFECTS + rng.normal(0, 0.3, steps)
    return signals, reward, 1 / (1 - GAMMA) + signals @ EFFECTS / (1 - GAMMA * PERSISTENCE)


def in_units(signals, *more):
    """As kelvins, hectopascals and volts, with any other columns and a bias."""
    return np.column_stack([signals * [5, 10, 0.01] + [290, 1013, -12], *more, signals[:, 0] ** 0])


def stream(x, reward):
    return fv.Transitions(obs=x[:-1], reward=reward, next_obs=x[1:])


def relative_error(kind, x, reward, values):
    learner = kind(fv.DenseInput(x.shape[1]), gamma=GAMMA).fit(stream(x, reward))
    return np.sqrt(np.mean((learner.predict(x).T - values) ** 2)) / values.std()


@pytest.mark.parametrize("kind", PREDICTORS.values(), ids=PREDICTORS)
def test_columns_in_their_own_units_do_as_well_as_standard_ones(rng, kind):
    signals, reward, values = readings(rng)
    standard = relative_error(kind, np.c_[signals, np.ones(len(signals))], reward, values)
    assert standard < 0.35
    assert relative_error(kind, in_units(signals), reward, values) < standard + 0.02


# Each of these has a state of its own that depends on the columns' units, so they differ more.
ADAPTIVE = {"SwiftTD": fv.SwiftTD, "ATD": fv.ATD}


@pytest.mark.parametrize("kind", ADAPTIVE.values(), ids=ADAPTIVE)
@pytest.mark.parametrize("columns", [lambda s: np.c_[s, s[:, 0] ** 0], in_units])
def test_rules_that_adapt_their_steps_learn_from_columns_with_a_bias(rng, kind, columns):
    signals, reward, values = readings(rng)
    assert relative_error(kind, columns(signals), reward, values) < 0.5


OTHER_COLUMNS = {
    "a timestamp": lambda rng, n: 1.7e9 + np.arange(n),
    "a setting that changes once": lambda rng, n: 1 + (np.arange(n) < n / 5),
    "a sensor that drops out": lambda rng, n: rng.normal(50, 1, n) * (rng.random(n) > 0.001),
    "heavy tails": lambda rng, n: 50 + rng.standard_t(2, n),
}


@pytest.mark.parametrize("column", OTHER_COLUMNS.values(), ids=OTHER_COLUMNS)
def test_a_column_with_no_steady_centre_does_little_harm(rng, column):
    signals, reward, values = readings(rng)
    x = in_units(signals, column(rng, len(signals)))
    assert relative_error(fv.TD, x, reward, values) < 0.5


COUNTERS = {
    "a row number": lambda n: np.arange(n),
    "days left": lambda n: 400 - np.arange(n) // 144,
    "a running total": lambda n: np.cumsum(1 + np.sin(np.arange(n))),
}


@pytest.mark.parametrize("kind", [fv.TD, fv.TrueOnlineTD])
@pytest.mark.parametrize("counter", COUNTERS.values(), ids=COUNTERS)
def test_a_column_that_only_counts_changes_next_to_nothing(rng, kind, counter):
    signals, reward, values = readings(rng)
    without = relative_error(kind, in_units(signals), reward, values)
    x = in_units(signals, counter(len(signals)))
    assert relative_error(kind, x, reward, values) < without + 0.05


@pytest.mark.parametrize("kind", ADAPTIVE.values(), ids=ADAPTIVE)
def test_rules_that_adapt_their_steps_leave_out_a_row_number(rng, kind):
    signals, reward, values = readings(rng)
    assert relative_error(kind, in_units(signals, np.arange(len(signals))), reward, values) < 0.5


def test_a_column_that_counts_within_each_episode_is_learned():
    age = np.tile(np.arange(400.0), 200)
    x = np.c_[age, age**0]
    data = fv.Transitions(
        obs=x, reward=age / 400, next_obs=np.c_[age + 1, age**0], truncated=age == 399
    )
    values = (age + GAMMA / (1 - GAMMA)) / 400 / (1 - GAMMA)
    learner = fv.TD(fv.DenseInput(2), gamma=GAMMA).fit(data)
    assert abs(learner.predict(x) - values).max() < 0.1 * values.std()


@pytest.mark.parametrize("episode", [50, 50_000])
def test_a_rising_column_that_predicts_the_reward_is_learned(rng, episode):
    row = np.arange(50_000)
    # It is the wear of one long run, or an attribute by which short episodes were sorted.
    x = np.c_[(row if episode > 50 else row // 50 * 50) / 50_000, row**0]
    data = fv.Transitions(
        obs=x,
        reward=x[:, 0] + rng.normal(0, 0.02, 50_000),
        next_obs=x + np.array([episode > 50, 0]) / 50_000,
        truncated=(row + 1) % episode == 0,
    )
    learner = fv.TD(fv.DenseInput(2), gamma=GAMMA).fit(data)
    assert learner.weights[0] == pytest.approx(1 / (1 - GAMMA), rel=0.4)


def test_an_assigned_weight_of_a_counting_column_is_neither_erased_nor_frozen(rng):
    signals, reward, _ = readings(rng, 8_000)
    data = stream(np.c_[signals, np.arange(8_001), np.ones(8_001)], reward)
    learner = fv.TD(fv.DenseInput(5), gamma=GAMMA).partial_fit(data[:7_000])
    learner.weights = [0, 0, 0, 1e-3, 0]
    weight = learner.partial_fit(data[7_000:]).weights[3]
    assert min(abs(weight), abs(weight - 1e-3)) > 1e-8


@pytest.mark.parametrize("duty", [0.1, 0.01])
def test_a_column_that_idles_near_zero_is_learned_once_it_is_on(rng, duty):
    is_on = (rng.random(50_001) < duty) & (np.arange(50_001) > 1_000)
    x = np.c_[np.where(is_on, 1, 1e-5 * rng.random(50_001)), np.ones(50_001)]
    learner = fv.TD(fv.DenseInput(2), gamma=GAMMA).fit(stream(x, rng.normal(x[:-1, 0], 0.1)))
    assert learner.weights[0] == pytest.approx(1, abs=0.5)


def test_swift_td_still_follows_a_late_change_in_the_rewards(rng):
    x = np.c_[rng.normal(size=203_001), np.ones(203_001)]
    reward = rng.normal(np.where(np.arange(203_000) < 200_000, 1, 3), 0.1)
    learner = fv.SwiftTD(fv.DenseInput(2), gamma=GAMMA).fit(stream(x, reward))
    assert learner.predict([0, 1]) == pytest.approx(30, abs=5)


def test_known_values_may_come_sorted_by_their_feature():
    x = np.c_[np.linspace(0, 1, 5_000), np.ones(5_000)]
    learner = fv.ValueRegression(fv.DenseInput(2), method="sgd").fit(x, x @ [2, 1])
    assert_allclose(learner.weights, [2, 1], atol=0.3)


@pytest.mark.parametrize("kind", (PREDICTORS | ADAPTIVE).values(), ids=PREDICTORS | ADAPTIVE)
@pytest.mark.parametrize("reading", [999_999, -3.4e38])
@pytest.mark.parametrize("features", [fv.DenseInput, fv.SparseInput])
def test_a_huge_reading_is_passed_over(rng, kind, reading, features):
    signals, reward, values = readings(rng, 20_000)
    x = np.c_[signals, np.ones(len(signals))]
    faulty = x.copy()
    faulty[19_000, 1] = reading
    as_rows = csr_array if features is fv.SparseInput else np.asarray
    learner = kind(features(4), gamma=GAMMA).fit(stream(as_rows(faulty), reward))
    errors = learner.predict(as_rows(x)).T - values
    assert np.sqrt(np.mean(errors**2)) < 0.7 * values.std()
    assert learner.steps == 20_000


@pytest.mark.parametrize("kind", [fv.TD, PREDICTORS["two outputs"]])
def test_a_transition_that_is_passed_over_has_no_error(rng, kind):
    x = np.c_[rng.normal(size=1_001), np.ones(1_001)]
    learner = copy.deepcopy(kind(fv.DenseInput(2), gamma=0.5).fit(stream(x, x[:-1, 0])))
    before = learner.weights
    assert_array_equal(learner.update(x[-1], 0.0, [1e9, 1]), 0 * learner.predict(x[0]), strict=True)
    assert_array_equal(learner.weights, before)


def test_an_explicit_step_size_learns_from_every_reading(rng):
    x = np.c_[rng.normal(size=1_001), np.ones(1_001)]
    learner = fv.TD(fv.DenseInput(2), alpha=0.01, gamma=0.5).fit(stream(x, x[:-1, 0]))
    before, huge = learner.weights, np.array([1e6, 1])
    error = learner.update(x[-1], 0.0, huge)
    assert_allclose(learner.weights, before + 0.01 * error * x[-1])
    assert error == pytest.approx(before @ (0.5 * huge - x[-1]))


@pytest.mark.parametrize("factor", [1e3, 1e6, 1e12])
def test_a_lasting_change_of_scale_is_learned(rng, factor):
    signals, reward, values = readings(rng, 100_000)
    x = np.c_[signals, np.ones(len(signals))]
    x[10_000:, 1] *= factor
    learner = fv.TD(fv.DenseInput(4), gamma=GAMMA).fit(stream(x, reward))
    errors = (learner.predict(x) - values)[10_000:]
    assert np.sqrt(np.mean(errors**2)) < 0.35 * values.std()


def test_a_first_reward_where_a_feature_first_grows_is_learned(rng):
    x = np.c_[1e-20 * rng.random(10_001), np.ones(10_001)]
    learner = fv.TD(fv.DenseInput(2), gamma=GAMMA).fit(stream(x, np.zeros(10_000)))
    learner.update([1, 1], 1.0, None, True)
    assert learner.predict([1, 1]) > 0


@pytest.mark.parametrize("row", [0, 100, 3_000])
@pytest.mark.parametrize("reading", [0, -9999])
def test_one_faulty_reading_is_forgotten(rng, row, reading):
    signals, reward, values = readings(rng, 200_000)
    faulty = in_units(signals)
    faulty[row, 0] = reading
    learner = fv.TD(fv.DenseInput(4), gamma=GAMMA).fit(stream(faulty, reward))
    assert np.sqrt(np.mean((learner.predict(in_units(signals)) - values) ** 2)) < 0.2 * values.std()


@pytest.mark.parametrize("lam", [0, 0.9])
@pytest.mark.parametrize("chance", [0.05, 0.005])
def test_a_steady_column_with_rare_spikes_upsets_nothing(rng, lam, chance):
    signals, reward, values = readings(rng)
    size = len(signals)
    spiky = np.where(rng.random(size) < chance, 100, rng.normal(1, 0.01, size))
    x = np.c_[signals, spiky, np.ones(size)]
    learner = fv.TD(fv.DenseInput(5), gamma=GAMMA, lam=lam).fit(stream(x, reward))
    assert np.median(abs(learner.predict(x) - values)) < 0.2 * values.std()


@pytest.mark.parametrize("kind", [fv.TD, fv.SwiftTD, fv.ATD])
def test_a_copy_carries_on_bit_for_bit(rng, kind):
    signals, reward, _ = readings(rng, 9_000)
    x = in_units(signals, np.arange(9_001))
    x[7_000, 0] = 1e9
    data, make = stream(x, reward), partial(kind, fv.DenseInput(5), gamma=GAMMA, lam=0.8)
    twin = copy.deepcopy(make().partial_fit(data[:5_001])).partial_fit(data[5_001:])
    assert_array_equal(twin.weights, make().partial_fit(data).weights)


@pytest.mark.parametrize("kind", [fv.SwiftTD, fv.ATD])
def test_the_weights_are_those_of_the_given_columns(rng, kind):
    signals, reward, _ = readings(rng, 2_000)
    x = in_units(signals)
    learner = kind(fv.DenseInput(4), gamma=GAMMA).fit(stream(x, reward))
    assert_allclose([learner.predict(row) for row in x[:9]], x[:9] @ learner.weights, atol=1e-6)
    learner.weights = weights = rng.normal(size=4)
    assert_allclose(learner.weights, weights, atol=1e-9)
    assert learner.predict(x[0]) == pytest.approx(x[0] @ weights)


def test_an_agent_learns_each_dimension_of_its_action_from_such_columns(rng):
    signals, _, _ = readings(rng, 20_000)
    x, space = in_units(signals), gymnasium.spaces.MultiDiscrete([2] * 3 + [5] * 4)
    agent = fv.QLearning(fv.DenseInput(4), action_space=space, gamma=0.5, epsilon=0.5, seed=0)
    action = agent.begin(x[0])
    for now, after in zip(signals[:-1], x[1:], strict=True):
        action = agent.step(after, action[:3] @ now)
    assert np.mean(agent.act(x, greedy=True)[:, :3] == (signals > 0)) > 0.85


def test_actions_with_features_of_their_own_are_centred_too(rng):
    worth = rng.normal(size=(20_001, 3))
    x = np.stack([290 + 5 * worth, worth**0], axis=2)
    agent = fv.SwiftSarsa(fv.ActionInput(2), 3, gamma=0.5, epsilon=0.5, seed=0)
    action = agent.begin(x[0])
    for now, after in zip(worth[:-1], x[1:], strict=True):
        action = agent.step(after, now[action])
    assert agent.weights[0] == pytest.approx(1 / 5, rel=0.4)


@pytest.mark.parametrize("kind", [fv.QLearning, fv.SwiftSarsa])
def test_an_agent_finds_the_better_action_from_such_columns(rng, kind):
    signals, _, _ = readings(rng)
    x, action = in_units(signals), rng.integers(2, size=len(signals) - 1)
    data = fv.Transitions(
        obs=x[:-1], action=action, reward=action * signals[:-1, 0], next_obs=x[1:]
    )
    agent = kind(fv.DenseInput(4), 2, gamma=0.5, seed=0).fit(data)
    assert np.mean(agent.act(x) == (signals[:, 0] > 0)) > 0.9


@pytest.mark.parametrize("kind", [fv.TD, fv.NStepTD, fv.SwiftTD])
@pytest.mark.parametrize("code", [999_999, -99_999])
def test_a_code_for_missing_readings_is_passed_over_however_often_it_comes(rng, kind, code):
    x = np.c_[rng.normal(size=50_001), np.ones(50_001)]
    reward = x[:-1].sum(axis=1)
    x[2_000::200, 0] = code
    learner = kind(fv.DenseInput(2), gamma=GAMMA).fit(stream(x, reward))
    assert learner.weights == pytest.approx([1, 1 / (1 - GAMMA)], rel=0.2)


def test_each_column_may_have_its_own_code_for_missing_readings(rng):
    x = np.c_[rng.normal(size=(50_001, 2)), np.ones(50_001)]
    reward = x[:-1].sum(axis=1)
    x[2_000::400, 0], x[2_200::400, 1] = 999_999, -888_888
    learner = fv.TD(fv.DenseInput(3), gamma=GAMMA).fit(stream(x, reward))
    assert learner.weights == pytest.approx([1, 1, 1 / (1 - GAMMA)], rel=0.2)


def test_a_copy_remembers_that_weights_were_assigned_before_any_step(rng):
    x = np.c_[rng.normal(size=5_001), np.arange(5_001), np.ones(5_001)]
    data, learner = stream(x, x[:-1, 0] + 1), fv.TD(fv.DenseInput(3), gamma=GAMMA)
    learner.weights = [0, 1e-3, 0]
    twin = copy.deepcopy(learner)
    assert_array_equal(twin.partial_fit(data).weights, learner.partial_fit(data).weights)
