"""`FiniteMDP.values` and `solve`, against value iteration and known answers."""

import copy

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

pytestmark = pytest.mark.once


def iterated(transitions, rewards, gamma, summarise):
    """Value iteration, where `transitions` lacks whatever ends an episode. Returns q."""
    values = np.zeros(len(rewards))
    for _ in range(20_000):
        q = rewards + gamma * transitions @ values
        values, before = summarise(q), values
        if np.abs(values - before).max() < 1e-13:
            return q
    raise AssertionError("value iteration did not converge")


def random_task(rng, n_states=12):
    """An MDP with masks and rewards by next state, and the tables that value iteration needs."""
    transitions = rng.dirichlet(np.full(n_states, 0.3), (n_states, 3))
    rewards, masks = rng.normal(size=transitions.shape), rng.random((n_states, 3)) < 0.6
    masks[np.arange(n_states), rng.integers(3, size=n_states)] = True
    live = np.arange(n_states) < n_states - 3
    masks[-1] = False
    mdp = fv.FiniteMDP(transitions, rewards, terminal=~live, masks=masks)
    expected = (transitions * rewards).sum(axis=2) * live[:, None]
    return mdp, transitions * live * live[:, None, None], expected, masks | ~live[:, None]


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_they_agree_with_value_iteration(rng, gamma):
    for _ in range(5):
        mdp, transitions, rewards, legal = random_task(rng)
        best = iterated(transitions, np.where(legal, rewards, -np.inf), gamma, lambda q: q.max(1))
        assert_allclose(mdp.solve(gamma), best, atol=1e-10)
        assert_allclose(mdp.values(gamma, best.argmax(axis=1)), best.max(axis=1), atol=1e-10)
        for weights in (legal, legal * rng.random(legal.shape)):
            table = weights / weights.sum(axis=1, keepdims=True)
            q = iterated(transitions, rewards, gamma, lambda q, table=table: (q * table).sum(1))
            given = None if weights is legal else table
            assert_allclose(mdp.values(gamma, given), (q * table).sum(axis=1), atol=1e-10)


@pytest.mark.parametrize("gamma", [0.95, 1])
@pytest.mark.parametrize("id", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_the_toy_text_tasks(id, gamma):
    env = gymnasium.make(id).unwrapped
    shape = env.observation_space.n, env.action_space.n
    transitions, rewards = np.zeros((*shape, shape[0])), np.zeros(shape)
    for state, action in np.ndindex(shape):
        for chance, next_state, reward, ends in env.P[state][action]:
            transitions[state, action, next_state] += chance * (not ends)
            rewards[state, action] += chance * reward
        if hasattr(env, "action_mask") and not env.action_mask(state)[action]:
            rewards[state, action] = -np.inf
    q = iterated(transitions, rewards, gamma, lambda q: q.max(axis=1))
    assert_allclose(copy.deepcopy(fv.FiniteMDP.from_env(id)).solve(gamma), q, atol=1e-9)


def test_known_values():
    for n in (19, 999):
        expected = np.r_[0, np.linspace(-1, 1, n + 2)[1:-1], 0]
        assert_allclose(fv.envs.random_walk(n).values(1), expected, atol=1e-9)
    assert_allclose(fv.envs.boyan_chain().values(1), -2 * np.arange(13))
    assert_array_equal(fv.envs.baird().values(1), 0)


def test_a_large_mdp_whose_moves_go_anywhere(rng):
    transitions, rewards = np.zeros((800, 2, 800)), rng.normal(size=(800, 2))
    np.put_along_axis(transitions, rng.integers(800, size=(800, 2, 4)), 1, axis=2)
    transitions /= transitions.sum(axis=2, keepdims=True)
    q = fv.FiniteMDP(transitions, rewards).solve(0.99)
    assert_allclose(q, rewards + 0.99 * transitions @ q.max(axis=1), rtol=1e-11)


def stay_or_leave(staying, leaving):
    transitions = [[[1, 0], [0, 1]], [[0, 0], [0, 0]]]
    return fv.FiniteMDP(transitions, [[staying, leaving], [7, 7]], terminal=[1])


def test_undiscounted_episodes_that_never_end():
    assert stay_or_leave(0, -1).solve(1).tolist() == [[0, -1], [0, 0]]
    assert stay_or_leave(0, 1).solve(1).tolist() == [[1, 1], [0, 0]]
    assert stay_or_leave(-1, -5).solve(1).tolist() == [[-6, -5], [0, 0]]
    assert stay_or_leave(0, 1).values(1, [0, 0]).tolist() == [0, 0]
    assert fv.FiniteMDP([[[0, 1]], [[0, 1]]], [[3], [0]]).values(1).tolist() == [3, 0]
    for call in (
        lambda: stay_or_leave(-1, 0).values(1, [0, 0]),
        lambda: stay_or_leave(1, 5).solve(1),
        lambda: fv.FiniteMDP([[[1.0]]], [[-1.0]]).solve(1),
    ):
        with pytest.raises(ValueError, match="state 0 goes on for ever"):
            call()


def test_an_agent_is_greedy_and_a_function_sees_observations(rng):
    mdp, _, _, legal = random_task(rng)
    agent = fv.Sarsa(fv.OneHot(12), 3, epsilon=0.5)
    assert_allclose(mdp.values(0.9, agent), mdp.values(0.9))  # all its actions tie
    agent.weights = rng.normal(size=(12, 3))
    greedy = np.where(legal, agent.weights, -np.inf).argmax(axis=1)
    assert_allclose(mdp.values(0.9, agent), mdp.values(0.9, greedy))

    class Rightwards(fv.Sarsa):
        def act(self, obs, greedy=False):
            return 1

    walk = fv.envs.chain_walk(4, rewarded=[1])
    seen = fv.FiniteMDP(walk.transitions, walk.rewards, observations=np.eye(4))
    assert_allclose(walk.values(0.9, Rightwards.for_env(walk)), walk.values(0.9, [1] * 4))
    assert_allclose(seen.values(0.9, lambda obs: int(obs[0])), walk.values(0.9, [1, 0, 0, 0]))


@pytest.mark.parametrize(
    ("gamma", "policy", "cause"),
    [
        (1.5, None, "gamma must be"),
        (0.9, [0], r"shape \(1,\)"),
        (0.9, [0, 2], "in state 1"),
        (0.9, [1, 0], r"in state 0; expected one of the legal actions \[0\]"),
        (0.9, [[1, 0], [0.5, 0.4]], "sum to 1"),
        (0.9, lambda obs: [1, 0, 0], "among 3 actions"),
    ],
)
def test_a_mistake_is_named(gamma, policy, cause):
    mdp = fv.FiniteMDP(np.full((2, 2, 2), 0.5), np.ones((2, 2)), masks=[[1, 0], [1, 1]])
    with pytest.raises(ValueError, match=cause):
        mdp.values(gamma, policy)
