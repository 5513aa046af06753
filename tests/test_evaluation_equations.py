"""The equations behind the value estimates, against a plain sum over the transitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastvfa as fv
from fastvfa.offline.evaluation import equations
from fastvfa.offline.evaluation.decisions import read_decisions
from fastvfa.offline.evaluation.equations import StateFeatures, TdEquations, Trace

pytestmark = pytest.mark.once


def v_trace_lstd(log, features, ridge, ratios, lam):
    """Return the weights w for which Σ z·ρ·δ = ridge·w, where z is the V-trace eligibility."""
    a, b, trace = np.diag(ridge), 0, 0
    for t in range(len(log)):
        x = features[log.state[t]]
        goes_on = t > 0 and log.block[t] == log.block[t - 1]
        trace = x + goes_on * lam * log.discount[t - 1] * min(ratios[t - 1], 1) * trace
        a = a + ratios[t] * np.outer(trace, x - log.discount[t] * features[log.next_state[t]])
        b = b + ratios[t] * trace * log.reward[t]
    return np.linalg.solve(a, b)


@pytest.mark.parametrize("lam", [0, 0.9])
@pytest.mark.parametrize("form", ["dense", "sparse", "large"])
def test_values_and_visits_agree_with_the_plain_sum(rng, monkeypatch, form, lam):
    monkeypatch.setattr(equations, "ROWS_AT_A_TIME", 70)
    if form == "large":
        monkeypatch.setattr(equations, "SMALL_SYSTEM", 0)
    data = fv.collect("CartPole-v1", steps=600, seed=0)
    log = read_decisions(data, 0.9, np.arange(2), rng)
    matrix = np.c_[np.ones(log.n_states), rng.random((log.n_states, 7)) < 0.3]
    features = StateFeatures(
        matrix if form == "dense" else sparse.csr_array(matrix), np.full(8, 0.1)
    )
    ratios = rng.choice([0, 0.5, 2], len(log))
    whole = TdEquations.of(log, features, ratios, Trace(log, lam, ratios))
    for part in (whole, whole.without(log.folds[0])):
        weights = v_trace_lstd(log, matrix, features.ridge, part.ratios, lam)
        assert_allclose(part.weights(log.reward), weights, atol=1e-3)
        # The visits are the transpose: they weigh the rewards into the value of the start.
        by_visits = part.visits(log.arrivals) @ (part.ratios * log.reward)
        assert by_visits == pytest.approx(log.arrivals @ matrix @ weights, rel=1e-3)
