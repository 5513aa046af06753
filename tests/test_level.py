"""The default step size reaches known values at long horizons, and the differential form works."""

import copy
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from untuned import access_control, native

TILES, PROBES = fv.TileCoder([0], [1]), np.linspace(0.05, 0.95, 10)[:, None]
PREDICTORS = {
    "TD": fv.TD,
    "TrueOnlineTD": partial(fv.TrueOnlineTD, lam=0.9),
    "TDRC": fv.TDRC,
    "GTD2": fv.GTD2,
    "NStepTD": fv.NStepTD,
    "LambdaReturn": fv.LambdaReturn,
    "EmphaticTD": fv.EmphaticTD,
    "SwiftTD": fv.SwiftTD,
}
each_predictor = pytest.mark.parametrize("kind", PREDICTORS.values(), ids=PREDICTORS)

# A feature map, and how it sees a number from 0 to 1.
FORMS = {
    "tiles": (TILES, lambda u: u),
    "sparse": (fv.SparseInput(TILES.n_features), TILES.indices),
    "scales": (fv.DenseInput(3), lambda u: np.c_[u**0, u * 1e-3, 1e3 * np.sin(50 * u)]),
    "no bias": (fv.DenseInput(2), lambda u: np.c_[100 * u, 1 - u]),
}


def stream(rng, reward, show=lambda u: u, slope=0, **more):
    """Independent uniform states. One is worth the mean reward over 1 − γ, plus slope·(u − ½)."""
    u = rng.random((len(reward) + 1, 1))
    obs, reward = show(u), reward + slope * (u[:-1, 0] - 0.5)
    return fv.Transitions(obs=obs[:-1], next_obs=obs[1:], reward=reward, **more)


@each_predictor
@pytest.mark.parametrize("form", FORMS)
def test_a_long_horizon_is_learned_with_its_shape(rng, kind, form):
    features, show = FORMS[form]
    data = stream(rng, rng.normal(1, 0.3, 150_000), show, slope=4)
    values = kind(features, gamma=0.9999).fit(data).predict(show(PROBES))
    assert values.mean() == pytest.approx(10_000, rel=0.04)
    assert np.polyfit(PROBES[:, 0], values, 1)[0] == pytest.approx(4, abs=2)


def test_a_network_and_many_outputs_have_levels_too(rng):
    data = stream(rng, rng.normal(1, 0.3, 30_000))
    network = fv.NeuralTD(1, hidden=[8], gamma=0.999, seed=0).fit(data)
    assert_allclose(network.predict(PROBES), 1000, rtol=0.03)
    horizons = fv.TD(TILES, gamma=[0.9, 0.999]).fit(data)
    assert_allclose(horizons.predict(PROBES).mean(axis=0), [10, 1000], rtol=0.03)


@each_predictor
@pytest.mark.parametrize("form", FORMS)
def test_the_weights_hold_the_level(rng, kind, form):
    features, show = FORMS[form]
    learner = kind(features).fit(stream(rng, np.ones(2_000), show))
    values, other = learner.predict(show(PROBES)), kind(features)
    assert values.min() > 50
    assert_allclose(features(show(PROBES)) @ learner.weights, values)
    other.weights = learner.weights
    assert_allclose(other.predict(show(PROBES)), values)


@each_predictor
@pytest.mark.parametrize("form", ["tiles", "scales"])
def test_a_copy_carries_on_bit_for_bit(rng, kind, form):
    features, show = FORMS[form]
    data = stream(rng, rng.normal(1, 1, 9_000), show)
    learner = kind(features).partial_fit(data[:5_001])
    twin = copy.deepcopy(learner).partial_fit(data[5_001:])
    assert_array_equal(twin.weights, kind(features).partial_fit(data).weights)


def test_features_with_no_constant_keep_the_fixed_point_of_td(rng):
    data = stream(rng, np.ones(200_000), lambda u: np.c_[u - 0.3])
    exact = fv.LSTD(fv.DenseInput(1)).fit(data).weights
    assert_allclose(fv.TD(fv.DenseInput(1)).fit(data).weights, exact, rtol=0.05)


def test_the_values_follow_a_reward_that_doubles(rng):
    data = stream(rng, rng.normal(np.repeat([1, 2], [500_000, 150_000]), 0.3))
    assert fv.TD(TILES).fit(data).predict(PROBES).mean() == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize("kind", [partial(fv.TD, lam=0.9), fv.NStepTD, partial(fv.NStepTD, n=16)])
@pytest.mark.parametrize("length", [200, 2_000])
@pytest.mark.parametrize("form", ["table", "dense"])
def test_states_that_last_for_many_steps_of_a_long_episode(rng, kind, length, form):
    """With a reward of about 1 and no discount, a state is worth the steps that are left."""
    time = np.arange(800_001) % length
    obs = time * 20 // length if form == "table" else np.c_[time / length, time**0]
    data = fv.Transitions(
        obs=obs[:-1],
        reward=rng.normal(1, 1, len(time) - 1),
        next_obs=obs[1:],
        terminated=time[1:] == 0,
    )
    features = fv.OneHot(20) if form == "table" else fv.DenseInput(2)
    values = kind(features, gamma=1).fit(data).predict(obs[:length])
    assert np.abs(values - (length - time[:length])).mean() < 0.2 * length


def test_a_slowly_mixing_chain_does_not_stall(rng):
    states, reward = np.cumsum(rng.choice([-1, 1], 2_000_001)) % 100, np.sin(np.arange(100) / 15.9)
    data = fv.Transitions(obs=states[:-1], next_obs=states[1:], reward=reward[states[:-1]])
    found, exact = (k(fv.OneHot(100), gamma=0.9999).fit(data).weights for k in (fv.TD, fv.LSTD))
    assert np.std(found - exact) < 0.45 * np.std(exact)


@each_predictor
@pytest.mark.parametrize("ratios", ["one outlier", "often ten"])
def test_importance_ratios_do_not_stall_or_upset_it(rng, kind, ratios):
    rho = np.where(np.arange(100_000) == 10, 1e4, 1.0)
    if ratios == "often ten":
        rho = 10.0 * (rng.integers(10, size=100_000) == 0)
    values = kind(TILES, gamma=0.9).fit(stream(rng, np.ones(100_000), rho=rho)).predict(PROBES)
    assert values.mean() == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize(("length", "episodes"), [(20_000, 5), (150_000, 2)])
def test_monte_carlo_learns_from_a_few_very_long_episodes(length, episodes):
    clock = np.tile(np.arange(length), episodes)
    obs, ends = clock[:, None] / length, clock == length - 1
    data = fv.Transitions(obs=obs, next_obs=np.roll(obs, -1), reward=clock**0, terminated=ends)
    values = fv.MonteCarlo(TILES, gamma=1).fit(data).predict(PROBES)
    assert_allclose(values / length, 1 - PROBES[:, 0], atol=0.12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("alpha", [None, 1e-9])
def test_initial_value_holds_whatever_the_features(form, alpha):
    features, show = FORMS[form]
    agent = fv.Sarsa(features, 2, gamma=0.5, alpha=alpha, initial_value=7)
    assert_allclose(agent.q_values(show(PROBES)), 7)
    first, second = show(PROBES)[:2]
    assert agent.update(first, 0, 1.0, second) == pytest.approx(1 + 0.5 * 7 - 7)


def test_initial_value_is_the_same_as_assigning_it(rng):
    data = fv.collect("ChainWalk4-v0", steps=300, seed=0)
    given = fv.QLearning(fv.OneHot(4), 2, alpha=0.1, initial_value=5)
    assigned = fv.QLearning(fv.OneHot(4), 2, alpha=0.1)
    assigned.weights = np.full((4, 2), 5)
    assert_allclose(given.fit(data).weights, assigned.partial_fit(data).weights)


@pytest.mark.parametrize("dueling", [False, True])
def test_a_network_starts_at_its_initial_value(dueling):
    agent, other = (fv.DQN(1, 3, dueling=dueling, initial_value=value) for value in (7, None))
    other.weights = agent.weights
    assert_allclose([agent.q_values(PROBES), other.q_values(PROBES)], 7, rtol=1e-6)


@each_predictor
def test_differential_values_and_the_rate(rng, kind):
    data = stream(rng, rng.normal(5, 0.3, 100_000), slope=4)
    learner = kind(TILES, average_reward=True).fit(data)
    assert learner.reward_rate == pytest.approx(5, abs=0.05)
    assert np.polyfit(PROBES[:, 0], learner.predict(PROBES), 1)[0] == pytest.approx(4, abs=0.6)
    assert kind(TILES).reward_rate is None


@pytest.mark.parametrize("alpha", [None, 0.01])
def test_the_rate_of_a_task_that_terminates_and_starts_again(alpha):
    states = np.arange(60_000) % 3
    data = fv.Transitions(
        obs=states, next_obs=(states + 1) % 3, reward=6 * (states == 2), terminated=states == 2
    )
    learner = fv.TD(fv.OneHot(3), alpha=alpha, average_reward=True).fit(data)
    assert learner.reward_rate == pytest.approx(2, abs=0.02)


@pytest.mark.once
@pytest.mark.parametrize(
    ("kind", "steps"), [(fv.QLearning, 1_000_000), (partial(fv.DQN, hidden=[32], n_step=1), 40_000)]
)
def test_an_agent_finds_the_rate_of_access_control(kind, steps):
    agent = kind(fv.OneHot(44), 2, average_reward=True, seed=0)
    agent.learn(native(*access_control()), steps)
    assert agent.reward_rate == pytest.approx(2.7476, abs=0.2)


def test_average_reward_has_no_discount():
    with pytest.raises(ValueError, match="no discount"):
        fv.TD(TILES, gamma=0.9, average_reward=True)


@pytest.mark.parametrize("kind", [fv.Sarsa, fv.TrueOnlineSarsa, fv.ExpectedSarsa, fv.QLearning])
def test_the_level_does_not_run_away_on_a_log_of_random_actions(kind):
    data = fv.collect("MountainCar-v0", steps=3_000, seed=0)
    values = kind.for_env("MountainCar-v0", seed=0).fit(data).q_values(data.obs)
    assert -150 < values.min() <= values.max() < 20  # the true values are from −100 to 0
