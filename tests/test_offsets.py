"""The default step size learns as well from columns with large offsets as from centred ones."""

import copy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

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


def test_a_copy_carries_on_bit_for_bit(rng):
    signals, reward, _ = readings(rng, 9_000)
    data, make = stream(in_units(signals), reward), partial(fv.TD, fv.DenseInput(4), lam=0.8)
    twin = copy.deepcopy(make().partial_fit(data[:5_001])).partial_fit(data[5_001:])
    assert_array_equal(twin.weights, make().partial_fit(data).weights)


def test_an_agent_finds_the_better_action_from_such_columns(rng):
    signals, _, _ = readings(rng)
    x, action = in_units(signals), rng.integers(2, size=len(signals) - 1)
    data = fv.Transitions(
        obs=x[:-1], action=action, reward=action * signals[:-1, 0], next_obs=x[1:]
    )
    agent = fv.QLearning(fv.DenseInput(4), 2, gamma=0.5, seed=0).fit(data)
    assert np.mean(agent.act(x) == (signals[:, 0] > 0)) > 0.9
