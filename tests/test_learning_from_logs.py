"""Agents that learn from a log: how they act afterwards, and DQN on long, sorted or narrow logs."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
from own_rules import Expected
from seeds import assert_most_seeds_reach
from test_contract import exported, through_file

HERE = np.zeros(2_000, int)


def one_pays():
    action = np.arange(400) % 2
    rows = {"obs": HERE[:400], "next_obs": HERE[:400], "terminated": HERE[:400] + 1}
    return fv.Transitions(**rows, action=action, reward=action)


def fitted(kind, call="fit", **settings):
    if "learning_starts" in inspect.signature(kind).parameters:
        settings |= {"learning_starts": 0, "hidden": ()}
    brief = {"updates": 0} if (kind, call) == (fv.DQN, "fit") else {}
    settings |= {"learning_rate": 0.05} if kind is fv.DQN else {}
    settings |= {"rule": Expected()} if kind is fv.RuleAgent else {}
    return getattr(kind(fv.OneHot(1), 2, seed=0, **settings), call)(one_pays(), **brief)


@pytest.mark.parametrize("kind", exported(fv.Agent))
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_an_agent_that_only_a_log_has_taught_is_greedy(kind, call, tmp_path):
    agent, env = fitted(kind, call), fv.FiniteMDP([[[1], [1]]], [[0, 1]])
    assert agent.act(HERE).all()
    assert all(agent.act(0) for _ in range(200))
    assert fv.collect(env, steps=500, policy=through_file(agent, tmp_path), seed=0).action.all()


@pytest.mark.parametrize("kind", [fv.Sarsa, fv.QLearning, fv.DQN])
def test_it_explores_again_when_it_learns_for_itself_or_is_told_to(kind):
    assert 0.2 < 1 - fitted(kind, epsilon=0.5).act(HERE).mean() < 0.3
    told, stepping, updating = (fitted(kind) for _ in range(3))
    told.epsilon = 0.5
    stepping.begin(0)
    updating.update(0, 1, 1, None, True)
    for agent in (told, stepping, updating, updating.partial_fit(one_pays())):
        assert agent.act(HERE).mean() < 0.95
    assert updating.fit(one_pays(), **{"updates": 0} if kind is fv.DQN else {}).act(HERE).all()


def sorted_choices(n, seed):
    """One-step episodes, sorted by their state. Action 1 pays at both ends, and 0 in between."""
    rng = np.random.default_rng(seed)
    x, action = np.sort(rng.random(n)), rng.integers(2, size=n)
    reward = (action == (np.abs(x - 0.5) > 0.45)) + 0.3 * rng.normal(size=n)
    return fv.Transitions(obs=x, action=action, reward=reward, next_obs=x, terminated=x >= 0)


@pytest.mark.once
@pytest.mark.long
@pytest.mark.parametrize("chunk", [None, 700])
def test_dqn_learns_both_ends_of_a_sorted_log_that_is_longer_than_its_buffer(chunk):
    def share_right(seed):
        data, agent = sorted_choices(20_000, seed), fv.DQN((), 2, buffer_size=2_000, seed=seed)
        if chunk is None:
            agent.fit(data, updates=0)
        for first in range(0, len(data), chunk) if chunk else ():
            agent.partial_fit(data[first : first + chunk])
        parts = np.linspace([0, 0.1, 0.97], [0.03, 0.9, 1], 100).T
        return min(
            np.mean(agent.act(part) == best) for part, best in zip(parts, [1, 0, 1], strict=True)
        )

    assert_most_seeds_reach(0.9, share_right, seeds=3)


@pytest.mark.once
@pytest.mark.long
def test_dqn_stays_within_the_possible_returns_on_a_log_of_one_policy_in_chunks():
    data = fv.collect(
        "CartPole-v1", steps=30_000, policy=lambda obs: int(obs @ [0.1, 0.2, 3, 1] > 0), seed=0
    )
    agent = fv.DQN(4, 2, gamma=0.9, target_update_interval=50, seed=0)
    for first in range(0, len(data), 10_000):
        agent.partial_fit(data[first : first + 10_000])
    assert_allclose(agent.q_values(data.obs).max(axis=1).mean(), 10, rtol=0.3)


def test_dqn_makes_the_same_number_of_updates_for_a_log_as_for_experience():
    agent = fv.DQN(fv.OneHot(1), 2, learning_starts=100, train_freq=4, gradient_steps=3, hidden=())
    assert agent.partial_fit(one_pays()).updates == 300 // 4 * 3
    assert agent.fit(one_pays(), updates=0).updates == 225
    assert agent.fit(one_pays(), updates=300).updates == 300
