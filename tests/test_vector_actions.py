"""Logs whose actions are vectors, or continuous."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastvfa as fv

pytestmark = pytest.mark.once

ROWS = {"obs": [0, 1, 2], "reward": [0, 0, 1], "next_obs": [1, 2, 3]}


@pytest.fixture(scope="module")
def log():
    return fv.collect("ChainWalk4-v0", steps=1_000, seed=0)


@pytest.fixture(params=["continuous", "vector"])
def kind(request):
    return request.param


@pytest.fixture
def shaped(log, kind):
    """The same log with actions of another form."""
    torques = np.linspace(-1, 1, len(log))[:, None]
    action = torques if kind == "continuous" else np.c_[log.action, log.obs % 2]
    return replace(log, action=action, next_action=np.roll(action, -1, axis=0))


@pytest.mark.parametrize(
    ("action", "dtype"),
    [
        (np.float32([[0.5], [-2], [1]]), np.float64),
        (np.array([[1.0], [2.0], [0.0]]), np.float64),
        (np.int8([[0, 1], [2, 3], [4, 5]]), np.int64),
        (np.eye(3, dtype=bool), np.int64),
        (np.arange(12).reshape(3, 2, 2) / 8, np.float64),
    ],
)
def test_actions_keep_their_shape_and_kind(action, dtype):
    data = fv.Transitions(**ROWS, action=action, next_action=action[::-1].tolist())
    expected = action.astype(dtype)
    for same in (data, pickle.loads(pickle.dumps(data)), copy.deepcopy(data), replace(data)):
        assert_array_equal(same.action, expected, strict=True)
        assert_array_equal(same.next_action, expected[::-1], strict=True)
        assert not same.action.flags.writeable
        assert not np.shares_memory(same.action, action)
    for rows in (slice(1, None), slice(0), np.array([2, 0]), np.array([False, True, False])):
        assert_array_equal(data[rows].action, expected[rows], strict=True)


def test_a_column_of_integers_is_flattened_and_takes_its_partner_with_it():
    data = fv.Transitions(**ROWS, action=[[0], [1], [0]], next_action=[[1.0], [0.0], [0.0]])
    assert_array_equal(data.action, np.array([0, 1, 0]), strict=True)
    assert_array_equal(data.next_action, np.array([1, 0, 0]), strict=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"action": [[0.0], [np.nan], [1.0]]}, "row 1: action"),
        ({"next_action": [[0.0], [1.0], [np.inf]]}, "row 2: next_action"),
        ({"action": np.zeros((2, 2))}, "action has shape"),
        ({"action": np.zeros((3, 0))}, "action has shape"),
        ({"action": 1}, "action has shape"),
        ({"action": [["a", "b"]] * 3}, "action"),
        ({"action": np.zeros((3, 2)), "next_action": [0, 0, 0]}, "next_action has shape"),
        ({"action": np.zeros((3, 2)), "next_action": np.zeros((3, 3))}, "next_action has shape"),
    ],
)
def test_bad_actions_are_named(change, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fv.Transitions(**ROWS, **change)


def test_no_action_is_read_after_a_termination():
    data = fv.Transitions(**ROWS, terminated=[0, 0, 1], next_action=[[0.5], [1.0], [np.nan]])
    assert data.next_action.shape == (3, 1)


def test_a_mask_is_checked_only_against_numbered_actions():
    mask = [[True, False]] * 3
    assert fv.Transitions(**ROWS, action=[[1, 7]] * 3, mask=mask).mask.tolist() == mask
    with pytest.raises(ValueError, match="mask forbids"):
        fv.Transitions(**ROWS, action=[[1]] * 3, mask=mask)


@pytest.mark.parametrize("predictor", [fv.TD, fv.MonteCarlo, fv.TDC, fv.LSTD, fv.LSMC])
def test_predictors_ignore_the_action(log, shaped, predictor):
    expected = predictor(fv.OneHot(4)).fit(log).weights
    assert_array_equal(predictor(fv.OneHot(4)).fit(shaped).weights, expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_logged_policy_has_the_same_value(log, shaped, weighted):
    rho = np.ones(len(log)) if weighted else None
    first, second = (
        fv.estimate_value(replace(data, rho=rho), features=fv.OneHot(4), seed=0)
        for data in (log, shaped)
    )
    assert (first.value, first.low, first.high) == (second.value, second.low, second.high)


def test_what_needs_numbered_actions_says_so(shaped, kind):
    with pytest.raises(ValueError, match=f"{kind} actions of shape .* improving on it needs"):
        fv.improve(shaped)
    with pytest.raises(ValueError, match=f"{kind} actions of shape .* evaluating a policy needs"):
        fv.estimate_value(shaped, features=fv.OneHot(4), policy=lambda obs: 0)


def test_whole_floats_in_one_column_serve_as_numbers(log):
    column = replace(log, action=log.action[:, None] * 1.0)
    first, second = (
        fv.estimate_value(data, features=fv.OneHot(4), policy=lambda obs: 1, seed=0).value
        for data in (log, column)
    )
    assert first == second
    assert fv.improve(column).gain.value == fv.improve(log).gain.value


def test_features_are_shared_among_the_different_actions(rng):
    obs = rng.random((4_000, 2))
    data = fv.Transitions(obs=obs, reward=obs[:, 0], next_obs=obs)
    sizes = {count: fv.features_for(data, n_actions=count).n_features for count in (1, 2, 4)}
    assert len(set(sizes.values())) == 3
    for action, count in [(obs, 1), (obs > 0.5, 4), (obs[:, :1].round(), 2)]:
        assert fv.features_for(replace(data, action=action)).n_features == sizes[count]
