"""`for_env` recognises pictures, and the agents on networks learn from them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import FrameStackObservation

import fastvfa as fv
from seeds import assert_most_seeds_reach

pytestmark = pytest.mark.once
each_agent = pytest.mark.parametrize("kind", [fv.DQN, fv.PQN, fv.StreamQ])


class Screen(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, shape, dtype=np.uint8):
        self.observation_space = Box(0, 1 if dtype is bool else 255, shape, dtype)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


class Catch(gymnasium.Env):
    """A paddle on the bottom row has to be under a falling ball. Chance earns about −0.6."""

    action_space = Discrete(3)

    def __init__(self, channel_axis):
        self.axis = channel_axis
        self.observation_space = Box(0, 1, self.picture(0, 0, 0).shape, bool)

    def picture(self, row, ball, paddle):
        planes = np.zeros((2, 6, 5), bool)
        planes[0, row, ball] = planes[1, -1, paddle] = True
        return np.moveaxis(planes, 0, self.axis)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0, self.np_random.integers(5), 2
        return self.picture(*self.state), {}

    def step(self, action):
        row, ball, paddle = self.state
        self.state = row + 1, ball, min(max(paddle + action - 1, 0), 4)
        reward = (row == 4) * (2.0 * (self.state[2] == ball) - 1)
        return self.picture(*self.state), reward, row == 4, False, {}


@each_agent
@pytest.mark.parametrize(
    ("shape", "dtype", "is_picture"),
    [
        ((10, 10, 4), bool, True),
        ((10, 10, 10), bool, True),
        ((3, 12, 9), np.float32, True),
        ((16, 16), np.uint8, True),
        ((4, 8, 8, 3), np.uint8, True),
        ((100,), np.uint8, False),
        ((16, 16), np.float32, False),
        ((3, 3, 2), bool, False),
    ],
)
def test_pictures_get_a_convolution(kind, shape, dtype, is_picture):
    agent = kind.for_env(env := Screen(shape, dtype))
    assert bool(agent.convolutions) == is_picture
    assert agent.learn(env, 3).total_steps == 3


def test_a_stack_of_vectors_is_not_a_picture():
    assert not fv.DQN.for_env(FrameStackObservation(Screen((20,)), 8)).convolutions


@each_agent
def test_given_settings_come_before_those_for_pictures(kind):
    env = Screen((10, 10, 4))
    agent = kind.for_env(env, hidden=[5], exploration=fv.Softmax(1))
    assert (agent.hidden, agent.convolutions) == ((5,), [[16, 3, 1]])
    assert kind.for_env(env, convolutions=()).hidden == (64, 64)


@each_agent
def test_a_raw_screen_is_refused_with_the_wrappers_that_shrink_it(kind):
    with pytest.raises(ValueError, match=r"210 by 160.*AtariPreprocessing.*FrameStackObservation"):
        kind.for_env(Screen((210, 160, 3)))


@pytest.mark.parametrize("kind", [fv.DQN, fv.PQN])
def test_a_large_picture_goes_to_pytorch(kind):
    pytest.importorskip("torch")
    env = FrameStackObservation(Screen((84, 84)), 4)
    agent = kind.for_env(env, **{"buffer_size": 10} if kind is fv.DQN else {})
    assert isinstance(agent.network, fv.torch.ConvNet)
    assert agent.learn(env, 3).total_steps == 3
    assert agent.network.settings["layer_norm"] == (kind is fv.PQN)


def test_hidden_layers_for_a_large_picture_mean_the_native_network():
    agent = fv.PQN.for_env(env := Screen((3, 40, 40)), hidden=[9], n_envs=2, n_steps=2)
    agent.learn(env, 4)
    assert (agent.network, len(agent.convolutions), agent.hidden) == (None, 3, (9,))
    assert agent.updates > 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "axis", "steps", "settings"),
    [
        (fv.DQN, 0, 8_000, {}),
        (fv.PQN, -1, 40_000, {"epsilon": 0.5}),
        (fv.StreamQ, 0, 15_000, {"epsilon": 0.3}),
    ],
)
def test_catch_is_learned(kind, axis, steps, settings):
    def score(seed):
        agent = kind.for_env(Catch(axis), seed=seed, **settings)
        agent.learn(lambda: Catch(axis), steps)
        return fv.evaluate(agent, Catch(axis), episodes=50, seed=0).mean

    assert_most_seeds_reach(0.9, score, seeds=3)


def test_a_minatar_game_is_known_by_its_id():
    pytest.importorskip("minatar")
    agent = fv.PQN.for_env("MinAtar/Breakout-v1", n_envs=4, n_steps=8, seed=0)
    agent.learn("MinAtar/Breakout-v1", 64)
    assert (agent.n_actions, agent.env_id) == (3, "MinAtar/Breakout-v1")
    assert agent.updates > 0
