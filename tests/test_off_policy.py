"""Baird's counterexample, and values of a policy that is not the one followed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
import reference
from streams import random_mdp

START = [1, 1, 1, 1, 1, 1, 10, 1]
STATES = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])


def projected_error(weights):
    """The features span every value, so projecting changes nothing."""
    values = STATES @ weights
    return np.sqrt(np.mean((0.99 * values[6] - values) ** 2))


def baird_log(steps):
    """Dashed six times in seven, for a policy that is always solid."""
    rng = np.random.default_rng(0)
    data = fv.collect("Baird-v0", steps=steps, policy=lambda _: int(rng.random() < 1 / 7), seed=0)
    return data._with(rho=7.0 * data.action)


def from_the_start(kind, **settings):
    learner = kind(fv.DenseInput(8), gamma=0.99, **settings)
    learner.weights = START
    return learner


def test_off_policy_td_diverges_and_says_so():
    td = from_the_start(fv.TD, alpha=0.01)
    with pytest.raises(fv.DivergenceError):
        td.partial_fit(baird_log(20_000))
    assert np.isfinite(td.weights).all()


@pytest.mark.parametrize("steps", [{}, {"alpha": 0.005, "beta": 0.05}], ids=["default", "book"])
@pytest.mark.parametrize("kind", [fv.GTD2, fv.TDC, fv.TDRC])
def test_the_gradient_methods_converge(kind, steps):
    learner = from_the_start(kind, **steps).partial_fit(baird_log(20_000))
    assert projected_error(learner.weights) < 0.05


def test_emphasis_steadies_the_smallest_counterexample():
    """States worth w and 2w, under a policy that always goes to the second (Sutton 2016, §3)."""
    states = np.random.default_rng(0).integers(1, 3, (20_001, 1))
    rows = {"obs": states[:-1], "next_obs": states[1:], "rho": 2 * (states[1:, 0] == 2)}
    data = fv.Transitions(**rows, reward=np.zeros(20_000))
    td, emphatic = (kind(fv.DenseInput(1), gamma=0.9) for kind in (fv.TD, fv.EmphaticTD))
    td.weights = emphatic.weights = [1]
    with pytest.raises(fv.DivergenceError):
        td.partial_fit(data)
    assert abs(emphatic.partial_fit(data).weights[0]) < 1e-3


@pytest.mark.once
@pytest.mark.parametrize(
    "kind",
    [
        fv.TD,
        fv.NStepTD,
        fv.LambdaReturn,
        fv.MonteCarlo,
        fv.GTD2,
        fv.TDC,
        fv.TDRC,
        fv.EmphaticTD,
        fv.ATD,
        fv.SwiftTD,
        fv.NeuralTD,
    ],
)
def test_the_defaults_find_the_values_of_another_policy(rng, kind):
    transitions, rewards = random_mdp(rng, n_actions=2)
    policy = np.tile([0.35, 0.65], (5, 1))
    data = fv.collect(fv.FiniteMDP(transitions, rewards), steps=200_000, seed=0)
    learner = kind(fv.OneHot(5), gamma=0.7, seed=0).fit(data._with(rho=2 * policy[0, data.action]))
    expected = reference.state_values(transitions, rewards, policy, 0.7)
    assert (
        np.abs(expected - reference.state_values(transitions, rewards, policy * 0 + 0.5, 0.7)).max()
        > 0.3
    )
    assert_allclose(learner.predict(np.arange(5)), expected, atol=0.1)


@pytest.mark.parametrize("kind", [fv.TDC, fv.TDRC, fv.GTD2])
@pytest.mark.parametrize("growth", [2.5, 4, 10])
def test_the_default_gradient_step_sizes_converge_however_strongly_td_diverges(kind, growth):
    ones = np.ones((20_000, 1))
    data = fv.Transitions(obs=ones, reward=np.ones(20_000), next_obs=growth * ones)
    predictor = kind(fv.DenseInput(1), gamma=0.99).fit(data)
    assert predictor.weights[0] == pytest.approx(1 / (1 - 0.99 * growth), rel=0.01)
