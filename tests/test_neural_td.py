"""TD(λ) on the native network."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import fastvfa as fv
import reference
from streams import as_transitions, random_rows


@pytest.mark.parametrize("lam", [0, 0.7, 1])
def test_each_step_matches_autograd(rng, lam):
    ours = fv.NeuralTD(3, hidden=(20, 7), lam=lam, gamma=0.9, alpha=0.01, normalize=False, seed=0)
    module = ours.to_torch()
    traces = [torch.zeros_like(parameter) for parameter in module.parameters()]
    for row in random_rows(lambda rng: rng.normal(size=3), rng, 150, end_chance=0.05):
        rho, discount = rng.choice([0.5, 1, 1.5]), 0.9 * (not row.terminated)
        value, next_value = module(torch.tensor(np.array([row.obs, row.next_obs])).float())
        delta = (row.reward + discount * next_value - value).item()
        flags = row.terminated, row.truncated
        assert ours.update(row.obs, row.reward, row.next_obs, *flags, rho=rho) == pytest.approx(
            delta, abs=1e-4
        )
        gradients = torch.autograd.grad(value, [*module.parameters()])
        for parameter, trace, gradient in zip(module.parameters(), traces, gradients, strict=True):
            parameter.data += 0.01 * delta * trace.add_(gradient).mul_(rho)
            trace *= discount * lam * (not row.ends)


def test_with_no_hidden_layer_it_is_linear_td(rng):
    data = as_transitions(random_rows(lambda rng: rng.normal(size=3), rng, 300))
    neural = fv.NeuralTD(3, hidden=(), lam=0.8, alpha=0.01, normalize=False)
    neural.weights = [0] * 3 + [1] * 4 + [0] * 4
    linear = fv.TD(fv.Concat(fv.DenseInput(3), fv.Bias()), lam=0.8, alpha=0.01)
    assert_allclose(neural.partial_fit(data).weights[7:], linear.fit(data).weights, atol=1e-5)


@pytest.mark.once
@pytest.mark.parametrize(
    ("lam", "obs_unit", "reward_unit"),
    [(0, 1e4, 1e-4), (0, 1e-4, 1e4), (0.9, 1e-4, 1e4), (1, 1e4, 1e-4)],
)
def test_the_defaults_learn_a_curve_in_any_units(lam, obs_unit, reward_unit):
    env = fv.envs.random_walk()
    rewards = np.sin(np.arange(21) / 2)[:, None]
    data = fv.collect(
        fv.FiniteMDP(env.transitions, rewards, start=10, terminal=[0, 20]), steps=200_000, seed=0
    )
    expected = reference.state_values(env.transitions, rewards, np.ones((21, 1)), 0.8, [0, 20])[
        1:-1
    ]
    scaled = data._with(
        obs=data.obs * obs_unit, next_obs=data.next_obs * obs_unit, reward=data.reward * reward_unit
    )
    learner = fv.NeuralTD((), lam=lam, gamma=0.8, seed=0).fit(scaled)
    errors = learner.predict(np.arange(1, 20) * obs_unit) / reward_unit - expected
    assert np.sqrt(np.mean(errors**2)) < 0.25 * expected.std()


def test_divergence_is_reported_and_leaves_finite_weights():
    learner = fv.NeuralTD(4, alpha=10, seed=0)
    with pytest.raises(fv.DivergenceError, match="alpha"):
        learner.fit(fv.collect("CartPole-v1", steps=2_000, seed=0))
    assert np.isfinite(learner.weights).all()


@pytest.mark.parametrize("first", [1e-3, 1e-6])
def test_rewards_that_grow_a_thousandfold_are_still_learned(rng, first):
    obs = rng.normal(size=(20_001, 2))
    rewards = obs[:-1, 0] + obs[:-1, 1] ** 2
    scaled = np.where(np.arange(20_000) < 2_000, first, 1) * rewards
    data = fv.Transitions(obs=obs[:-1], reward=scaled, next_obs=obs[1:])
    predictor = fv.NeuralTD(2, hidden=(32,), gamma=0.5, seed=0).fit(data)
    # The states are independent, so each value is its reward plus a constant.
    assert np.var(predictor.predict(obs[:-1]) - rewards) < 0.1 * rewards.var()
