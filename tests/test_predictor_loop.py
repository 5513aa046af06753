"""Predictors that learn in an environment, and budgets of episodes."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.interaction import collecting
from own_rules import Traced
from streams import random_mdp
from test_contract import build, exported
from toy_envs import Corridor

pytestmark = pytest.mark.once

PREDICTORS = exported(fv.Predictor)
TABLE = fv.OneHot(5)


def mdp(limit=7):
    chances, rewards = random_mdp(np.random.default_rng(0))[:2]
    return fv.FiniteMDP(chances, rewards, max_episode_steps=limit)


def table_for(env):
    return fv.OneHot(env.observation_space.n)


class Restless(fv.Sarsa):
    def act(self, obs, **options):
        return super().act(obs, **options)


class Counting(fv.TD):
    calls = 0

    def update(self, *arguments, **options):
        self.calls += 1
        return super().update(*arguments, **options)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_learning_in_pieces_equals_a_fit_to_what_collect_gives(kind):
    env = mdp()
    learned, fitted = (build(kind, table_for(env), seed=3) for _ in range(2))
    learned.learn(env, 10)
    learned = pickle.loads(pickle.dumps(learned))
    learned.learn(env, episodes=2)
    assert learned.learn(env, 1_000, episodes=8).total_steps == 56
    fitted.partial_fit(fv.collect(mdp(), episodes=11, seed=3))
    assert_array_equal(learned.weights, fitted.weights)


@pytest.mark.parametrize("kind", PREDICTORS)
@pytest.mark.parametrize("wrap", [copy.copy, gymnasium.Wrapper], ids=["native", "python"])
def test_several_environments_equal_a_fit_to_their_episodes_as_they_end(kind, wrap):
    learned, fitted = (build(kind, table_for(mdp()), seed=3) for _ in range(2))
    envs = fv.envs.make_vec(wrap(mdp()), 3)
    learned.learn(envs, episodes=6)
    data = fv.collect(envs, episodes=6, seed=3)
    order = np.arange(42).reshape(3, 2, 7).transpose(1, 0, 2).ravel()
    assert_allclose(learned.weights, fitted.partial_fit(data[order]).weights, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", [fv.TD, Counting])
@pytest.mark.parametrize("form", ["agent", "override", "function", "random"])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", Corridor])
def test_it_follows_any_policy_as_collect_does(env, form, kind):
    features = TABLE if env is Corridor else fv.TileCoder([-9] * 4, [9] * 4, tiles=3, tilings=2)
    if env == "Pendulum-v1":
        features = fv.TileCoder([-9] * 3, [9] * 3, tiles=3, tilings=2)
    agent = (Restless if form == "override" else fv.Sarsa).for_env(env, features=features, seed=1)
    push = [0.5] if env == "Pendulum-v1" else 1
    policy = {"function": lambda obs: push, "random": None}.get(form, agent)
    before, learned = pickle.dumps(agent), kind(features, lam=0.5, seed=2)
    for _ in range(3):
        learned.learn(env, 15, policy=policy)
    data = fv.collect(env, steps=45, policy=policy, seed=2)
    assert_allclose(learned.weights, fv.TD(features, lam=0.5).partial_fit(data).weights, atol=1e-12)
    assert pickle.dumps(agent) == before
    assert getattr(learned, "calls", 45) == 45


def test_the_random_policy_takes_only_legal_actions():
    env = fv.FiniteMDP([[[1.0], [1.0], [1.0]]], [[100.0, 1.0, 3.0]], masks=[[0, 1, 1]])
    predictor = fv.LSTD.for_env(env, gamma=0.5, seed=0)
    predictor.learn(env, 20_000)
    assert predictor.predict(0) == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("kind", PREDICTORS)
def test_for_env_needs_no_listed_actions(kind):
    rule = {"rule": Traced()} if kind is fv.RulePredictor else {}
    predictor = kind.for_env(Corridor(), gamma=0.5, **rule)
    assert (predictor.gamma, predictor.learn(Corridor(), 5).total_steps) == (0.5, 5)
    if kind in (fv.TD, fv.LSTD, fv.NeuralTD):
        assert kind.for_env("Pendulum-v1").env_id == "Pendulum-v1"


@pytest.mark.parametrize("kind", [fv.Sarsa, fv.TD])
@pytest.mark.parametrize("copies", [1, 4])
def test_the_first_limit_to_be_reached_ends_the_run(kind, copies):
    def learn(**limits):
        env = mdp() if copies == 1 else fv.envs.make_vec(mdp(), copies)
        history = kind.for_env(mdp(), seed=0).learn(env, **limits)
        return len(history), history.total_steps

    assert learn(episodes=4) == learn(steps=99, episodes=4) == (4, 28)
    assert learn(steps=6, episodes=1) == (0, 6)
    assert learn(episodes=0) == (0, 0)
    assert learn(episodes=3)[0] == 3
    with pytest.raises(TypeError, match="steps, or of episodes"):
        learn()


def test_collecting_episodes_that_never_end_is_refused(monkeypatch):
    monkeypatch.setattr(collecting, "MOST_BYTES", 10_000)
    with pytest.raises(ValueError, match="only 0 of 2 episodes had ended"):
        fv.collect(mdp(None), episodes=2)
    assert len(fv.collect(mdp(None), steps=500, episodes=2)) == 500
