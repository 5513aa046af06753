"""Agents in MultiDiscrete, MultiBinary and Box spaces, and collecting in any space."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

pytestmark = pytest.mark.once

FEW = spaces.MultiDiscrete([2, 3], start=[1, -1])
MANY = spaces.MultiDiscrete([3] * 5)
SPACES = {
    "few": FEW,
    "many": MANY,
    "flags": spaces.MultiBinary(70),
    "box": spaces.Box(-1, 1, (2, 2)),
    "whole box": spaces.Box(0, 2, (2,), np.int64),
}
BRANCHING = [fv.Sarsa, fv.ExpectedSarsa, fv.QLearning, fv.TrueOnlineSarsa, fv.NStepSarsa]
BRANCHING += [fv.MonteCarloControl, fv.LambdaReturnSarsa, fv.GreedyGQ, fv.SwiftSarsa, fv.DQN]
BRANCHING += [fv.PQN, fv.StreamQ]


class Dials(gymnasium.Env):
    """Two steps. Each pays the share of dimensions at their lower bound, and then their upper."""

    observation_space = spaces.Discrete(2)

    def __init__(self, space, forbidden=None):
        self.action_space, self.forbidden = space, forbidden
        levels = fv.Sarsa(fv.OneHot(1), space).action_levels
        self.best = [[values[end] for values in levels] for end in (0, -1)]
        self.info = {}
        if forbidden is not None:
            self.info["action_mask"] = np.concatenate([values != forbidden for values in levels])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return 0, dict(self.info)

    def step(self, action):
        assert action in self.action_space
        assert not np.any(action == self.forbidden)
        reward = np.mean(np.ravel(action) == self.best[self.clock])
        self.clock += 1
        return 1, reward, self.clock == 2, False, dict(self.info)


def score(kind, env, steps, judge=None, **settings):
    agent = kind.for_env(env, seed=0, **settings)
    agent.learn(env, steps)
    return fv.evaluate(agent, judge or env, episodes=1, seed=0).mean


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_every_kind_of_space_is_learned(space):
    assert score(fv.Sarsa, Dials(space), 12_000) > 1.8  # random actions score 1 at most


@pytest.mark.parametrize("kind", BRANCHING)
def test_every_stepping_agent_learns_dimensions_apart(kind):
    settings = {"hidden": [16], "epsilon": 0.3} if kind is fv.DQN else {}
    assert score(kind, Dials(MANY), 6_000, **settings) > 1.5  # random actions score 0.67


@pytest.mark.parametrize("kind", [fv.PGQ, fv.LSPI, fv.FittedQ])
def test_the_other_agents_list_the_combinations(kind):
    assert score(kind, Dials(FEW), 3_000) == 2
    with pytest.raises(ValueError, match="4,096"):
        kind(fv.OneHot(2), action_space=SPACES["flags"])


@pytest.mark.parametrize("space", [FEW, MANY], ids=["listed", "apart"])
@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_vector_environments_and_masks(space, mode):
    envs = gymnasium.vector.SyncVectorEnv([lambda: Dials(space, 0)] * 3, autoreset_mode=mode)
    assert score(fv.Sarsa, envs, 3_000, Dials(space, 0)) >= 1
    data = fv.collect(envs, steps=30, seed=0)
    assert (data.action != 0).all()
    assert (data.next_mask[~data.terminated] == envs.envs[0].info["action_mask"]).all()


@pytest.mark.parametrize("features", [fv.TileCoder([0], [1]), fv.Fourier([0], [1], order=2)])
@pytest.mark.parametrize("kind", [fv.Sarsa, fv.QLearning])
def test_the_update_is_that_of_the_mean_of_the_dimensions(rng, kind, features):
    obs, actions, rewards = rng.random((41, 1)), rng.integers(3, size=(41, 5)), rng.normal(size=40)
    x, columns = features(obs), actions + 3 * np.arange(5)
    weights, trace = np.zeros((2, features.n_features, 15))
    lam = 0.8 if kind is fv.Sarsa else 0
    for t in range(40):
        following = x[t + 1] @ weights
        best = following.reshape(5, 3).max(axis=1)
        target = rewards[t] + 0.9 * (following[columns[t + 1]] if lam else best).mean()
        trace *= 0.9 * lam
        trace[:, columns[t]] += x[t][:, None]
        weights += 0.02 * (target - (x[t] @ weights)[columns[t]].mean()) * trace
    data = fv.Transitions(
        obs=obs[:-1], action=actions[:-1], reward=rewards, next_obs=obs[1:], next_action=actions[1:]
    )
    agent = kind(features, action_space=MANY, gamma=0.9, lam=lam, alpha=0.02).fit(data)
    assert_allclose(agent.weights, weights, atol=1e-12)
    assert_allclose(agent.q_values(obs), x @ weights, atol=1e-12)


@pytest.mark.parametrize("kind", [fv.TrueOnlineSarsa, fv.NStepSarsa, fv.DQN])
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_a_saved_agent_carries_on_in_mid_episode(kind, space, tmp_path):
    agent = kind.for_env(Dials(space), seed=0)
    agent.learn(Dials(space), 101)
    agent.save(tmp_path / "agent.vfa")
    twins = fv.load(tmp_path / "agent.vfa"), pickle.loads(pickle.dumps(agent))
    action = agent.step(0, 1.0)
    for twin in twins:
        assert twin.action_space == space
        assert_array_equal(twin.step(0, 1.0), action)
        assert_array_equal(twin.weights, agent.weights)


def test_actions_go_in_and_out_in_the_environments_own_form():
    agent = fv.QLearning(fv.OneHot(1), spaces.Box(0, 4, (1,)), levels=3, alpha=1)
    agent.update(0, [1.7], 1.0, None, terminated=True)
    assert agent.listed_actions.tolist() == [[0], [2], [4]]
    assert agent.q_values(0).tolist() == [0, 1, 0]
    assert agent.act([0, 0], greedy=True).tolist() == [[2], [2]]
    apart = fv.Sarsa(fv.OneHot(1), MANY, epsilon=0.3)
    mask = (np.array([0, 1, 1]),) * 5
    assert_allclose(apart.probabilities(0, mask), [0, 0.5, 0.5] * 5)


def test_a_subclass_sees_the_environments_actions():
    class Watching(fv.Sarsa):
        def update(self, obs, action, *rest, **options):
            assert action in MANY
            return super().update(obs, action, *rest, **options)

        def q_values(self, obs):
            return super().q_values(obs)

    assert score(Watching, Dials(MANY, 1), 2_000) == 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"action_space": spaces.Box(-np.inf, np.inf, (2,))}, "unbounded"),
        ({"action_space": spaces.Dict(a=spaces.Discrete(2))}, "not supported"),
        ({"action_space": FEW, "levels": 3}, "only to a Box"),
        ({"action_space": SPACES["box"], "levels": 1}, "at least 2"),
        ({"action_space": SPACES["box"], "levels": [2, 3]}, "4 dimensions"),
        ({"action_space": SPACES["box"], "levels": 10**9}, "limit"),
        ({"action_space": FEW, "n_actions": 2}, "only one"),
    ],
)
def test_bad_spaces_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        fv.Sarsa(fv.OneHot(2), **settings)


def test_bad_actions_and_other_spaces_change_nothing():
    agent = fv.Sarsa(fv.OneHot(2), MANY)
    for action in [0] * 4, [0, 0, 0, 0, 3], [0.5] * 5:
        with pytest.raises(ValueError, match="MultiDiscrete"):
            agent.update(0, action, 1.0, 1)
    with pytest.raises(ValueError, match="no action"):
        agent.begin(0, mask=[0, 0, 0] + [1] * 12)
    with pytest.raises(ValueError, match="acts in"):
        agent.learn(Dials(FEW), 1)
    assert agent.steps == 0


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(-np.inf, np.inf, (2,)), (20, 2)),
        (spaces.Box(0, 1, (1,)), (20, 1)),
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (2,))), (20, 3)),
        (spaces.Text(3), ()),
    ],
)
def test_collect_takes_any_action_space(space, shape):
    class Anything(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(1), space

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            assert action in space
            return 0, 1.0, True, False, {}

    data, again = (fv.collect(Anything(), steps=20, seed=0) for _ in range(2))
    assert np.shape(data.action) == shape
    assert_array_equal(data.action, again.action)
    assert fv.LSTD(fv.OneHot(1)).fit(data).predict(0) == pytest.approx(1)


def test_a_function_is_not_held_to_any_levels():
    data = fv.collect("Pendulum-v1", steps=5, policy=lambda obs: [0.25], seed=0)
    twin = fv.collect(gymnasium.make("Pendulum-v1"), steps=5, policy=lambda obs: [0.25], seed=0)
    assert (data.action == 0.25).all()
    assert_allclose(data.reward, twin.reward, rtol=1e-5)


def test_maps_are_drawn_for_real_actions():
    pytest.importorskip("matplotlib").use("agg")
    agent = fv.Sarsa(fv.DenseInput(2), spaces.Box(-1, 1, (1,)), levels=3, initial_value=4)
    assert_allclose(fv.plot.value_map(agent, [0, 0], [1, 1]).images[0].get_array(), 4)
    bar = fv.plot.policy_map(agent, [0, 0], [1, 1]).figure.axes[-1]
    assert [label.get_text() for label in bar.get_yticklabels()] == ["-1", "0", "1"]
