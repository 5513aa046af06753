"""The examples that redraw the textbook's figures give its numbers."""

import numpy as np
import pytest

import fastvfa as fv

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("kind", "settings", "published"),
    [
        (fv.TD, {"alpha": 0.8}, 0.35),
        (fv.NStepTD, {"n": 4, "alpha": 0.3}, 0.27),
        (fv.TD, {"lam": 0.8, "alpha": 0.3}, 0.26),
        (fv.TrueOnlineTD, {"lam": 0.8, "alpha": 0.4}, 0.255),
    ],
)
def test_the_random_walk(example, kind, settings, published):
    walk = example("random_walk")
    assert walk.mean_error(walk.walks(300), kind, **settings) == pytest.approx(published, abs=0.012)


def test_bairds_counterexample(example):
    baird = example("baird")
    value_error, bellman_error = baird.errors(
        baird.weights_by_sweep(fv.TDC, alpha=0.005, beta=0.05)
    )
    assert bellman_error[[0, -1]] == pytest.approx([8.22, 0.0074], rel=0.01)
    assert value_error[-1] == pytest.approx(1.94, abs=0.01)
    with pytest.raises(fv.DivergenceError):
        baird.weights_by_sweep(fv.TD, 20_000, alpha=0.01)


def test_mountain_car(example):
    assert np.mean(
        [example("cost_to_go").early_length(seed) for seed in range(20)]
    ) == pytest.approx(180, abs=15)
