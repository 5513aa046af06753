"""The examples that redraw the textbook's figures give its numbers."""

from functools import partial

import numpy as np
import pytest

import fastvfa as fv

pytestmark = pytest.mark.once


def test_the_random_walk(example):
    published = {
        partial(fv.TD.for_env, alpha=0.8): 0.35,
        partial(fv.NStepTD.for_env, n=4, alpha=0.3): 0.27,
        partial(fv.TD.for_env, lam=0.8, alpha=0.3): 0.26,
        partial(fv.TrueOnlineTD.for_env, lam=0.8, alpha=0.4): 0.255,
    }
    result = example("random_walk").study(dict(enumerate(published)), None, 300)
    assert result.scores.mean(axis=1) == pytest.approx([*published.values()], abs=0.012)


def test_bairds_counterexample(example):
    baird = example("baird")
    value_error, bellman_error, _ = baird.SCORES.values()
    # Every state takes the solid action once. At a seventh of the step, that is an expected update.
    solid = fv.Transitions(obs=baird.X, reward=np.zeros(7), next_obs=baird.X[[6] * 7])
    tdc = baird.start(None, 0, fv.TDC, alpha=0.005 / 7, beta=0.05 / 7)
    assert bellman_error(tdc, None) == pytest.approx(8.22, rel=0.01)
    tdc.partial_fit(solid[np.tile(range(7), 1_000)])
    assert bellman_error(tdc, None) == pytest.approx(0.0074, rel=0.01)
    assert value_error(tdc, None) == pytest.approx(1.94, abs=0.01)
    with pytest.raises(fv.DivergenceError):
        baird.start(None, 0, fv.TD, alpha=0.01 / 7).partial_fit(solid[np.tile(range(7), 20_000)])

    td_errors, tdc_errors = baird.study(value_error).final
    assert td_errors.min() > 100
    assert tdc_errors == pytest.approx(1.94, abs=0.05)


def test_mountain_car(example):
    assert example("cost_to_go").early_length(20) == pytest.approx(180, abs=15)
