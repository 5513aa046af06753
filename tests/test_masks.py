"""Action masks, wherever an environment puts them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.testing import assert_array_equal

import fastvfa as fv

pytestmark = pytest.mark.once


class InInfo(gymnasium.Env):
    """Counts to 5. Only the action that matches the count is legal, and at the end none is."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = int(self.np_random.integers(3))
        return self.shown()

    def step(self, action):
        assert self.legal()[action]
        self.count += 1
        obs, info = self.shown()
        return obs, 1.0, self.count == 5, False, info

    def legal(self):
        return (np.arange(3) == self.count % 3) & (self.count < 5)

    def shown(self):
        return self.count, {"action_mask": self.legal()}


class ByMethod(InInfo):
    """As sb3-contrib has it."""

    def __init__(self, asked_when_over=False):
        self.asked_when_over = asked_when_over

    def action_masks(self):
        assert self.count < 5 or self.asked_when_over
        return self.legal().tolist()

    def shown(self):
        return self.count, {}


class InObservation(InInfo):
    """As PettingZoo has it."""

    observation_space = spaces.Dict(
        observation=spaces.Discrete(6), action_mask=spaces.MultiBinary(3)
    )

    def shown(self):
        return {"observation": self.count, "action_mask": self.legal().astype(np.int8)}, {}


def wrapped(kind):
    return gymnasium.wrappers.TimeLimit(kind(), 4)


class Overriding(fv.Sarsa):
    def act(self, obs, **options):
        return super().act(obs, **options)


each_kind = pytest.mark.parametrize("kind", [InInfo, ByMethod, InObservation])


@each_kind
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize(
    "agent_class", [fv.QLearning, fv.LSPI, fv.DQN, fv.PQN, fv.StreamQ, Overriding]
)
def test_no_illegal_action_is_ever_taken(kind, mode, agent_class):
    env = SyncVectorEnv([lambda: wrapped(kind)] * 3, autoreset_mode=mode) if mode else wrapped(kind)
    agent = agent_class.for_env(env, seed=0)
    assert len(agent.learn(env, 100)) > 15
    assert fv.evaluate(agent, env, episodes=6, seed=0).mean >= 3
    for policy in (None, agent):
        data = fv.collect(env, steps=50, policy=policy, seed=0)
        goes_on = ~(data.terminated | data.truncated)
        following = data.action[1:][goes_on[:-1]]
        assert_array_equal(data.next_mask[goes_on], np.arange(3) == following[:, None])


def test_the_method_is_called_in_other_processes():
    envs = AsyncVectorEnv([lambda: ByMethod(asked_when_over=True)] * 2)
    try:
        assert fv.collect(envs, steps=40, seed=0).next_mask.sum(axis=1).min() <= 1
    finally:
        envs.close()


def test_a_mask_for_the_actions_below_a_wrapper_is_not_used():
    class Playing(gymnasium.ActionWrapper):
        action_space = spaces.Discrete(2)

        def action(self, action):
            return self.unwrapped.count % 3

    assert fv.collect(Playing(ByMethod()), steps=20, seed=0).next_mask is None


def test_a_dict_observation_brings_its_mask_to_each_method():
    agent = fv.Sarsa.for_env(InObservation(), epsilon=1.0, seed=0)
    obs = [{"observation": 0, "action_mask": np.eye(3, dtype=np.int8)[a]} for a in (2, 0, 1)]
    assert_array_equal(agent.probabilities(obs), np.eye(3)[[2, 0, 1]])
    assert_array_equal(agent.probabilities(obs[0], [1, 0, 0]), [1, 0, 0])
    for _ in range(20):
        assert agent.act(obs).tolist() == [2, 0, 1]
        assert (agent.act(obs[0]), agent.begin(obs[1]), agent.step(obs[2], 0.0)) == (2, 0, 1)
