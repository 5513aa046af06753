"""Rollouts of shape (T, envs), and fitting given targets, as a critic in another loop needs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

STEPS = 12
MAPS = {
    "vectors": (fv.TileCoder([0, 0], [1, 1]), lambda rng, *axes: rng.random((*axes, 2))),
    "one number": (fv.Fourier([0], [1], order=3), lambda rng, *axes: rng.random((*axes, 1))),
    "states": (fv.OneHot(5), lambda rng, *axes: rng.integers(5, size=axes)),
    "indices": (fv.SparseInput(9), lambda rng, *axes: rng.integers(9, size=(*axes, 3))),
}
each_map = pytest.mark.parametrize(("features", "draw"), MAPS.values(), ids=MAPS)


def rollout(rng, draw, envs):
    obs, terminated = draw(rng, STEPS + 1, envs), rng.random((STEPS, envs)) < 0.2
    return {
        "obs": obs[:-1],
        "next_obs": obs[1:],
        "reward": rng.normal(size=(STEPS, envs)),
        "action": rng.integers(2, size=(STEPS, envs)),
        "terminated": terminated,
        "truncated": np.zeros_like(terminated),
    }


@each_map
@pytest.mark.parametrize("form", [np.asarray, list, np.ndarray.tolist])
def test_predict_keeps_the_axes_of_a_rollout(rng, features, draw, form):
    obs = draw(rng, STEPS, 3)
    for learner in fv.TD(features), fv.TD(features, n_outputs=2), fv.Sarsa(features, 4):
        learner.weights = rng.normal(size=learner.weights.shape)
        values = getattr(learner, "predict", None) or learner.q_values
        assert_allclose(values(form(obs)), [values(step) for step in obs], atol=1e-12)


@each_map
@pytest.mark.parametrize("envs", [1, 3])
def test_a_rollout_is_its_environments_in_turn(rng, features, draw, envs):
    columns = rollout(rng, draw, envs)
    for make in (
        lambda: fv.TD(features, lam=0.8, alpha=0.01),
        lambda: fv.QLearning(features, 2, alpha=0.01),
    ):
        by_hand = make()
        for env in range(envs):
            own = {name: column[:, env].copy() for name, column in columns.items()}
            own["truncated"][-1] = True
            by_hand.partial_fit(fv.Transitions(**own))
        assert_allclose(make().fit(fv.Transitions(**columns)).weights, by_hand.weights, atol=1e-12)


def test_a_rollout_has_the_same_returns_as_lambda_returns(rng):
    columns = rollout(rng, MAPS["vectors"][1], 3)
    data, next_value = fv.Transitions(**columns), rng.normal(size=(STEPS, 3))
    ends = columns["terminated"], columns["truncated"]
    expected = fv.lambda_returns(columns["reward"], next_value, *ends, gamma=0.9, lam=0.8)
    found = fv.lambda_returns(
        data.reward, next_value.T.ravel(), data.terminated, data.truncated, gamma=0.9, lam=0.8
    )
    assert_allclose(found, expected.T.ravel())
    assert not columns["truncated"].any()


@pytest.mark.parametrize("envs", [1, 3])
def test_masks_and_vectors_of_rewards_keep_their_last_axis(rng, envs):
    extra = {"reward": rng.random((STEPS, envs, 4)), "next_mask": np.ones((STEPS, envs, 2))}
    data = fv.Transitions(**rollout(rng, MAPS["states"][1], envs) | extra)
    assert_array_equal(data.reward[:STEPS], extra["reward"][:, 0])
    assert data.next_mask.shape == (STEPS * envs, 2)


def test_a_column_with_other_axes_is_named(rng):
    columns = rollout(rng, MAPS["states"][1], 3)
    with pytest.raises(ValueError, match=r"reward has shape \(3, 12\), but"):
        fv.Transitions(**columns | {"reward": columns["reward"].T})


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (-5e-6, 1e-6)])
def test_a_network_fits_targets_in_any_units(rng, offset, scale):
    obs = rng.uniform(-2, 2, size=(2, 100, 8, 2))
    values = offset + scale * np.sin(obs[..., 0]) * obs[..., 1]
    critic = fv.NeuralTD(2, hidden=(32,), seed=0).fit(obs[0], values[0], epochs=20)
    assert critic.steps == 20 * 800
    assert np.mean((critic.predict(obs[1]) - values[1]) ** 2) < 0.05 * values.var()


def test_a_network_follows_targets_that_move(rng):
    critic = fv.NeuralTD(2, hidden=(32,), seed=0)
    for size in np.linspace(1, 50, 40):
        obs = rng.normal(size=(32, 8, 2))
        values = size * (2 + obs[..., 0])
        error = np.mean((critic.predict(obs) - values) ** 2)
        critic.partial_fit(obs, values, epochs=2)
    assert error < 0.05 * values.var()


@pytest.mark.parametrize("first", [0, 1e-3, 1e-9])
def test_a_network_fits_large_targets_after_tiny_ones(rng, first):
    obs = rng.normal(size=(512, 3))
    values = obs[:, 0] + obs[:, 1] ** 2
    critic = fv.NeuralTD(3, hidden=(32,), seed=0).partial_fit(obs, first * values, epochs=4)
    critic.partial_fit(obs, 100 * values + 500, epochs=20)
    assert np.mean((critic.predict(obs) - 100 * values - 500) ** 2) < 0.05 * np.var(100 * values)


def test_one_target_is_a_step_of_gradient_descent():
    critic = fv.NeuralTD(2, alpha=0.01, normalize=False, seed=0)
    twin = fv.NeuralTD(2, alpha=0.01, normalize=False, seed=0)
    for learner in critic, twin:
        learner.update([0, 1], 1.0, [1, 1])
    critic.partial_fit([[1, 2]], [3.0])
    twin.update([1, 2], 3.0, None, terminated=True)
    assert_array_equal(critic.weights, twin.weights)


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("obs", "values", "cause"),
    [
        ([[0, 0], [1, 1]], [1, np.nan], "values"),
        ([[0, 0], [1, 1]], [1, 2, 3], "3 rows"),
        ([[0, 0, 0]], [1], "shape"),
        ([[0, 0], [1, 1]], [1, 1e30], "1e\\+30"),
    ],
)
def test_bad_targets_change_nothing(call, obs, values, cause):
    critic = fv.NeuralTD(2, seed=0).fit([[0, 1], [1, 0]], [5, 6], epochs=2)
    before = critic.weights
    with pytest.raises(ValueError, match=cause):
        getattr(critic, call)(obs, values)
    assert_array_equal(critic.weights, before)
