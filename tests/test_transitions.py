import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastvfa as fv
from streams import KINDS, as_transitions, random_rows

pytestmark = pytest.mark.once

ROWS = {"obs": [0, 1, 2], "reward": [0, 0, 1], "next_obs": [1, 2, 3]}


def test_columns_are_read_only_copies():
    obs = np.array([0, 1, 2])
    data = fv.Transitions(**{**ROWS, "obs": obs})
    obs[0] = 9
    assert data.obs.tolist() == [0, 1, 2]
    assert data[1:].next_obs.tolist() == [2, 3]
    with pytest.raises(ValueError, match="read-only"):
        data.reward[0] = 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"obs": [0, 1]}, "obs has shape"),
        ({"obs": [0, np.nan, 2]}, "row 1: obs"),
        ({"reward": [0, 0, np.inf]}, "row 2: reward"),
        ({"reward": ["a", "b", "c"]}, "reward"),
        ({"action": [0, 0.5, 1]}, "action must hold integers, got 0.5 in row 1"),
        ({"terminated": [0, 2, 0]}, "terminated"),
        ({"truncated": True}, "truncated has shape"),
        ({"next_mask": [1, 1, 1]}, "next_mask has shape"),
    ],
)
def test_bad_columns_are_named(change, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fv.Transitions(**{**ROWS, **change})


def test_nothing_is_read_after_a_termination():
    data = fv.Transitions(
        **{**ROWS, "next_obs": [1, 2, np.nan]},
        terminated=[0, 0, 1],
        action=[0, 0, 0],
        next_action=[0, 0, -1],
    )
    assert fv.Sarsa(fv.OneHot(3), 2, alpha=1).fit(data).q_values(2) == pytest.approx([1, 0])


def test_only_a_multi_step_method_needs_rows_that_follow_each_other():
    data = fv.Transitions(**{**ROWS, "obs": [0, 1, 0]})
    assert fv.TD(fv.OneHot(4), alpha=1).fit(data).predict(0) == 1
    with pytest.raises(ValueError, match="row 2: obs is not the next_obs"):
        fv.TD(fv.OneHot(4), lam=0.5).fit(data)


def test_partial_fit_carries_the_episode_on_and_fit_ends_it():
    data, td = fv.Transitions(**ROWS), fv.TD(fv.OneHot(4), alpha=1, gamma=1, lam=1)
    assert td.partial_fit(data[:2]).partial_fit(data[2:]).predict(0) == 1
    with pytest.raises(ValueError, match="row 0"):
        td.partial_fit(data)
    assert td.fit(data[:2]).partial_fit(data[2:]).predict(0) == 0


def test_a_sparse_matrix_gives_what_its_indices_give(rng):
    features, _ = KINDS["sparse"]
    data = as_transitions(
        random_rows(lambda rng: np.sort(rng.choice(12, 4, replace=False)), rng, 200)
    )
    matrices = {
        name: scipy.sparse.csr_array(features(getattr(data, name))) for name in ("obs", "next_obs")
    }
    sparse = fv.Transitions(
        **matrices, reward=data.reward, terminated=data.terminated, truncated=data.truncated
    )
    assert_array_equal(
        fv.TD(features, lam=0.9).fit(sparse).weights, fv.TD(features, lam=0.9).fit(data).weights
    )


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({}, "no action column"),
        ({"action": [0, 2, 0]}, "row 1: action is 2"),
        ({"action": [0, 0, 0], "rho": [1, 1, 1]}, "rho"),
        ({"action": [0, 0, 0], "next_mask": [[1, 1], [0, 0], [1, 1]]}, "row 1: the mask"),
        ({"action": [0, 0, 0], "discount": [1, 1, 2]}, "row 2: discount"),
    ],
)
def test_an_agent_refuses_rows_that_it_cannot_use(columns, cause):
    with pytest.raises(ValueError, match=cause):
        fv.Sarsa(fv.OneHot(4), 2).fit(fv.Transitions(**ROWS, **columns))


def masked(state, *mask):
    return {"observation": state, "action_mask": np.array(mask, np.int8)}


def masked_log(**more):
    """State 1 pays 10 for action 0 and 1 for action 1, but after state 0 only action 1 is legal."""
    start, blocked, free, end = masked(0, 1, 1), masked(1, 0, 1), masked(1, 1, 1), masked(2, 0, 0)
    return fv.Transitions(
        obs=[start, blocked, free] * 20,
        action=[0, 1, 0] * 20,
        reward=[0, 1, 10] * 20,
        next_obs=[blocked, end, end] * 20,
        terminated=[False, True, True] * 20,
        **more,
    )


def test_dict_observations_give_the_mask_and_keep_it_among_their_numbers():
    data = masked_log()
    assert data.next_mask[:3].tolist() == data[:3].next_mask.tolist() == [[0, 1], [0, 0], [0, 0]]
    assert data.next_obs[0].tolist() == [0, 1, 1]
    assert masked_log(next_mask=np.ones((60, 2))).next_mask.all()
    assert fv.Transitions(obs=[{"x": 0}], reward=[0], next_obs=[{"x": 1}]).next_mask is None


@pytest.mark.parametrize("kind", [fv.LSPI, fv.FittedQ])
def test_a_log_with_masks_never_bootstraps_from_an_illegal_action(kind):
    # The features see only the state, so support cannot stand in for the mask.
    features = fv.TileCoder([0, 0, 0], [1, 1, 3], tiles=3, tilings=1, groups=[[2]])

    def first_value(data):
        return kind(features, 2, gamma=0.5, ridge=1e-9).fit(data).q_values(masked(0, 1, 1))[0]

    assert first_value(masked_log()) == pytest.approx(0.5, abs=1e-3)
    assert first_value(masked_log(next_mask=np.ones((60, 2)))) == pytest.approx(5, abs=1e-3)
