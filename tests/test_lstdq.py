"""The action values of a given or a logged policy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference
from streams import (
    AGENT_KINDS,
    N_ACTIONS,
    action_features,
    as_transitions,
    random_rows,
)
from test_least_squares import GAMMA


@pytest.mark.parametrize("kind", AGENT_KINDS)
def test_lstdq_matches_the_dense_equations_for_every_form_of_policy(rng, kind):
    features, draw = AGENT_KINDS[kind]
    rows = random_rows(draw, rng, 400)
    greedy = fv.Sarsa(features, N_ACTIONS)
    greedy.weights = rng.normal(size=greedy.weights.shape)
    mixed = np.array([0.2, 0, 0.8])

    def expected(chances, rows=rows):
        a, b = reference.lstd_equations(
            [action_features(features, row.obs)[row.action] for row in rows],
            [chances(row) @ action_features(features, row.next_obs) for row in rows],
            [row.reward for row in rows],
            [GAMMA * (not row.terminated) for row in rows],
            [True] * len(rows),
            0,
        )
        return np.linalg.solve(a + np.eye(len(b)), b)

    def check(policy, data, wanted):
        ours = fv.LSTDQ(features, N_ACTIONS, policy=policy, gamma=GAMMA, ridge=1).fit(data)
        assert_allclose(ours.weights.ravel(), wanted, atol=1e-9)

    def logged(row):
        return np.eye(N_ACTIONS)[row.next_action]

    check(None, as_transitions(rows, "next_action"), expected(logged))
    known = [row for row in rows if row.terminated or not (row.truncated or row is rows[-1])]
    check(None, as_transitions(rows), expected(logged, known))
    check(lambda _: 1, as_transitions(rows), expected(lambda _: np.eye(N_ACTIONS)[1]))
    check(lambda _: mixed, as_transitions(rows), expected(lambda _: mixed))
    check(
        greedy,
        as_transitions(rows),
        expected(lambda row: np.eye(N_ACTIONS)[greedy.q_values(row.next_obs).argmax()]),
    )

    singly = fv.LSTDQ(features, N_ACTIONS, policy=lambda _: mixed, gamma=GAMMA, ridge=1)
    for row in rows[:60]:
        singly.update(row.obs, row.action, row.reward, row.next_obs, row.terminated, row.truncated)
    assert_allclose(singly.weights.ravel(), expected(lambda _: mixed, rows[:60]), atol=1e-9)


def test_a_saved_lstdq_asks_for_its_function_again(tmp_path):
    data = fv.collect("ChainWalk4-v0", steps=100, seed=0)
    model = fv.LSTDQ(fv.OneHot(4), 2, policy=lambda state: 1).fit(data)
    model.save(tmp_path / "q.vfa")
    loaded = fv.load(tmp_path / "q.vfa")
    with pytest.raises(ValueError, match="assign it again"):
        loaded.partial_fit(data)
    loaded.policy = model.policy
    assert_array_equal(loaded.partial_fit(data).weights, model.partial_fit(data).weights)


@pytest.mark.parametrize("kind", AGENT_KINDS)
def test_the_logged_policy_needs_rows_in_order_or_their_next_actions(rng, kind):
    features, draw = AGENT_KINDS[kind]
    rows = random_rows(draw, rng, 200)
    shuffled = [rows[at] for at in rng.permutation(len(rows))]
    model = fv.LSTDQ(features, N_ACTIONS, gamma=GAMMA, ridge=1)
    weights = model.fit(as_transitions(rows, "next_action")).weights
    with pytest.raises(ValueError, match="no next_action, LSTDQ needs rows in time order"):
        model.fit(as_transitions(shuffled))
    assert_array_equal(model.weights, weights)
    assert_allclose(model.fit(as_transitions(shuffled, "next_action")).weights, weights, atol=1e-9)


def test_the_order_of_sparse_matrix_rows_is_checked():
    from scipy.sparse import csr_array, csr_matrix

    for form in (csr_array, csr_matrix):
        x = form(np.eye(4))
        data = fv.Transitions(obs=x[:3], action=[0, 1, 0], reward=[1, 2, 3], next_obs=x[1:])
        model = fv.LSTDQ(fv.SparseInput(4), 2).fit(data)
        with pytest.raises(ValueError, match="row 2: obs is not"):
            model.fit(data[np.array([1, 2, 0])])


def test_a_row_that_waits_for_its_next_action_is_not_dropped_in_silence():
    learner = fv.LSTDQ(fv.OneHot(3), 2, gamma=0.5)
    learner.update(0, 0, 1.0, 1)
    with pytest.raises(ValueError, match="next_action"):
        learner.update(2, 0, 1.0, 1)
    learner.update(1, 1, 4.0, 2, terminated=True)
    assert learner.q_values(0)[0] == pytest.approx(3)
