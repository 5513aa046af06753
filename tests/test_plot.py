"""What the pictures draw."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastvfa as fv
from fastvfa.cli import main

pytestmark = pytest.mark.once


@pytest.fixture
def ax(tmp_path):
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(tmp_path / "drawn.png")


@pytest.fixture(scope="module")
def result():
    grid = {"alpha": [0.01, 1e-4, 5], "trace": ["accumulating", "replacing"]}
    return fv.sweep(fv.Sarsa, "CartPole-v1", grid=grid, seeds=3, steps=3_000)


def test_a_sweeps_curves_are_its_means(ax, result):
    fv.plot.learning_curves(result, ax=ax)
    assert_allclose(ax.lines[1].get_ydata(), result.curves[1].mean(axis=0))
    assert ax.get_legend().get_texts()[1].get_text() == "alpha=0.01, trace=replacing"


def test_histories_get_a_band_and_their_labels_stay_text(ax):
    runs = [
        fv.Sarsa.for_env("CartPole-v1", seed=seed).learn("CartPole-v1", 5_000) for seed in range(3)
    ]
    fv.plot.learning_curves({"$\\broken{ $": runs, "_one": runs[0]}, ax=ax)
    assert [len(band.get_paths()) > 0 for band in ax.collections] == [True, False]
    assert ax.lines[1].get_ydata()[-1] == runs[0].returns[-1]
    with pytest.raises(ValueError, match="no finished episode"):
        fv.plot.learning_curves(fv.History())


def test_sensitivity_has_a_line_for_each_other_setting(ax, result):
    fv.plot.sensitivity(result, ax=ax)
    means = result.scores.mean(axis=1)
    assert_allclose(ax.lines[1].get_xydata(), [[1e-4, means[3]], [0.01, means[1]], [5, np.nan]])
    assert ax.get_xscale() == "log"
    assert len(fv.plot.sensitivity(result, "trace", ax=ax.figure.add_subplot()).lines) == 3


def test_maps_show_the_right_way_up(ax):
    agent = fv.Sarsa(fv.DenseInput(3), 2)
    agent.weights = [[1, 0], [0, 0], [0, 1]]
    values = fv.plot.value_map(agent, [0, 0, 0], [1, 1, 2], dims=(0, 2), ax=ax).images[0]
    assert (values.get_extent(), values.origin) == ([0, 1, 0, 2], "lower")
    assert_allclose(values.get_array()[[0, 0, -1], [0, -1, 0]], [0, 1, 2])
    actions = (
        fv.plot.policy_map(agent, [0, 0, 0], [1, 1, 2], dims=(0, 2), ax=ax).images[1].get_array()
    )
    assert actions[[0, 0, -1], [0, -1, 0]].tolist() == [None, 0, 1]
    with pytest.raises(ValueError, match="finite"):
        fv.plot.value_map(agent, [0, 0, 0], [1, 1, np.inf])


def test_train_draws_its_curve_and_checks_the_path_first(tmp_path):
    train = ["train", "CartPole-v1", "--episodes", "1", "--plot"]
    assert main([*train, str(tmp_path / "curve.PNG"), "--steps", "2000"]) == 0
    assert (tmp_path / "curve.PNG").read_bytes().startswith(b"\x89PNG")
    for bad in ("curve.doc", "missing/curve.png"):
        assert main([*train, str(tmp_path / bad), "--steps", "1e12"]) == 2


def test_a_value_map_leaves_out_actions_that_the_log_lacks(ax, rng):
    obs = rng.random((500, 2))
    data = fv.Transitions(
        obs=obs, action=[0] * 500, reward=[-3] * 500, next_obs=obs, terminated=[1] * 500
    )
    agent = fv.LSPI(fv.Polynomial([0, 0], [1, 1], degree=1), 2).fit(data)
    assert_allclose(fv.plot.value_map(agent, [0, 0], [1, 1], ax=ax).images[0].get_array(), -3)
