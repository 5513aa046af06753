"""A subclass's methods are called by everything that runs an agent."""

import collections
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from own_rules import Expected
from streams import KINDS, as_transitions, random_mdp, random_rows
from test_contract import LEARNERS, build, exported, skip_unless_it_takes, stream, through_file

pytestmark = pytest.mark.once

TILES = fv.TileCoder([-2.4, -3, -0.2, -3], [2.4, 3, 0.2, 3], tiles=2, tilings=4)
METHODS = ["act", "begin", "q_values", "step", "update"]


def passing_on(kind, *names):
    """A subclass whose overrides only count their calls."""
    calls = collections.Counter()

    def override(name):
        def method(self, *arguments, **options):
            calls[name] += 1
            return getattr(kind, name)(self, *arguments, **options)

        return method

    methods = {name: override(name) for name in names}
    return type("Passing", (kind,), methods | {"calls": calls})


def made(kind):
    settings = {"learning_starts": 20, "hidden": [8]} if issubclass(kind, fv.DQN) else {}
    settings |= {"rule": Expected()} if issubclass(kind, fv.RuleAgent) else {}
    return kind(TILES, 2, seed=0, **settings)


class AlwaysLeft(fv.Sarsa):
    def act(self, obs, **options):
        return 0


class LovesLeft(fv.Sarsa):
    def q_values(self, obs):
        return super().q_values(obs) + np.array([1e6, 0])


@pytest.mark.parametrize("kind", exported(fv.Agent))
@pytest.mark.parametrize(
    "names", [["act"], ["update"], ["begin", "step"], ["act", "step", "update"]]
)
def test_an_override_that_passes_the_call_on_changes_nothing(kind, names):
    plain, own = made(kind), made(passing_on(kind, *names))
    env = fv.envs.CartPole(max_episode_steps=None)
    histories = [agent.learn(env, 300) for agent in (plain, own)]
    assert_array_equal(histories[0].lengths, histories[1].lengths)
    assert_array_equal(own.weights, plain.weights)
    episodes = len(histories[0])
    expected = {"update": 300, "step": 300, "begin": episodes, "act": 300}
    for name in names:
        assert own.calls[name] - expected[name] in (0, 1)


@pytest.mark.parametrize("kind", [fv.Sarsa, fv.QLearning, fv.TrueOnlineSarsa])
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("vector", [False, True])
def test_it_is_the_same_with_masks_time_limits_and_several_environments(rng, kind, name, vector):
    tables, masks = random_mdp(rng), np.eye(5, 3, dtype=bool) | [False, True, True]

    def env():
        return fv.FiniteMDP(*tables, masks=masks, max_episode_steps=7)

    # An override chooses for each environment after learning from the one before, and the core for
    # all of them at once. Random actions are the same either way.
    settings = {"epsilon": 1} if vector else {}
    kinds = kind, passing_on(kind, name)
    plain, own = (each(fv.OneHot(5), 3, seed=0, **settings) for each in kinds)
    for agent in (plain, own):
        same = SyncVectorEnv([env] * 3) if vector else env()
        agent.learn(same, 101)
        agent.learn(same, 99)
    assert own.calls[name] >= 25
    assert_allclose(own.weights, plain.weights, atol=1e-12)


@pytest.mark.parametrize("kind", [AlwaysLeft, LovesLeft])
@pytest.mark.parametrize("env", ["CartPole-v1", gymnasium.make_vec("CartPole-v1", 3)])
def test_its_choices_are_what_is_learned_scored_and_collected(kind, env):
    agent = kind(TILES, 2, epsilon=0, seed=0)
    assert agent.learn(env, 2_000).lengths.max() < 15
    assert np.ptp(agent.weights[:, 1]) == 0  # only the shared level has moved them
    assert fv.evaluate(agent, env, episodes=5, seed=0).lengths.max() < 15
    data = fv.collect(env, steps=100, policy=agent, seed=0)
    assert not data.action.any()
    assert not np.any(agent.act(data.obs))


def test_a_sweep_and_an_estimate_follow_it_too():
    result = fv.sweep(AlwaysLeft, "CartPole-v1", grid={}, seeds=2, steps=2_000, n_jobs=1)
    assert max(result.scores.max(), result.final.max()) < 15
    data, table = fv.collect("ChainWalk4-v0", steps=500, seed=0), fv.OneHot(4)
    by_function, by_agent = (
        fv.estimate_value(data, features=table, policy=policy, seed=0).value
        for policy in (lambda _: 0, AlwaysLeft(table, 2))
    )
    assert by_agent == pytest.approx(by_function)


def test_playing_is_seeded_and_leaves_the_agent_untouched():
    agent = made(passing_on(fv.Sarsa, "act"))
    before = agent._get_state()["generator"]
    first, second = (fv.collect("CartPole-v1", steps=50, policy=agent, seed=3) for _ in range(2))
    plain = fv.collect("CartPole-v1", steps=50, policy=made(fv.Sarsa), seed=3)
    assert first.action.tolist() == second.action.tolist() == plain.action.tolist()
    assert_array_equal(agent._get_state()["generator"], before)


def test_a_method_that_is_replaced_on_the_object_counts():
    agent = made(fv.Sarsa)
    agent.learn("CartPole-v1", 5)
    agent.act = lambda obs, **options: 1
    assert agent.learn("CartPole-v1", 500).lengths.max() < 15
    del agent.act
    assert agent.learn("CartPole-v1", 2_000).lengths.max() > 15


def test_a_pickle_carries_on_and_a_file_starts_a_new_episode(tmp_path):
    whole, half = made(LovesLeft), made(LovesLeft)
    whole.learn("CartPole-v1", 200)
    half.learn("CartPole-v1", 103)
    resumed = pickle.loads(pickle.dumps(half))
    resumed.learn("CartPole-v1", 97)
    assert_array_equal(resumed.weights, whole.weights)
    assert through_file(half, tmp_path).learn("CartPole-v1", 50).total_steps == 50


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("feature_kind", ["tiles", "signed"])
def test_fit_passes_each_transition_to_an_override(rng, kind, feature_kind):
    features, draw = KINDS[feature_kind]
    skip_unless_it_takes(kind, features)
    data = as_transitions(random_rows(draw, rng, 80), "next_mask")
    brief = {"updates": 90} if kind is fv.DQN else {}
    plain, own = build(kind, features), build(passing_on(kind, "update"), features)
    for learner in (plain, own):
        learner.partial_fit(data[:9]).fit(data[:50], **brief).partial_fit(data[50:])
    assert own.calls["update"] == 89
    assert_allclose(own.weights, plain.weights, atol=1e-12)


def test_a_predictors_step_calls_its_update(rng):
    class Doubled(fv.TD):
        def update(self, obs, reward, *rest):
            return super().update(obs, 2 * reward, *rest)

    features, draw = KINDS["tiles"]
    rows = random_rows(draw, rng, 200)
    plain, own = (stream(kind(features, alpha=0.05, lam=0.5), rows) for kind in (fv.TD, Doubled))
    assert_allclose(own, 2 * np.array(plain), atol=1e-12)


@pytest.mark.parametrize(("result", "cause"), [(None, "action"), (7, "0 to 1")])
def test_a_bad_choice_is_named(result, cause):
    agent = made(type("Wrong", (fv.Sarsa,), {"act": lambda *_, **__: result}))
    for call in (lambda: agent.learn("CartPole-v1", 5), lambda: fv.evaluate(agent, "CartPole-v1")):
        with pytest.raises((ValueError, TypeError), match=cause):
            call()


def test_every_array_that_is_a_copy_is_read_only():
    table = fv.OneHot(2)
    for array in (
        fv.TDC(table).secondary_weights,
        fv.SwiftTD(table).step_sizes,
        fv.DQN(2, 2).weights,
        fv.envs.CartPole().state,
        fv.envs.baird().rewards,
        fv.FiniteMDP.from_env("FrozenLake-v1").transitions,
        TILES.low,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 1


def test_an_object_that_was_never_made_is_refused_between_calls_on_a_good_one():
    good, unmade = fv.Sarsa(fv.OneHot(2), 2), fv.Sarsa.__new__(fv.Sarsa)
    for _ in range(3):
        assert good.q_values(0).tolist() == [0, 0]
        with pytest.raises(TypeError, match="__init__ has not run"):
            unmade.q_values(0)
