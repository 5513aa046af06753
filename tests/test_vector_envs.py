"""Gymnasium's vector environments, in each of their ways of resetting."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference
from test_contract import build, exported
from toy_envs import Corridor

each_mode = pytest.mark.parametrize("mode", AutoresetMode)


class Counter(gymnasium.Env):
    """Counts from `first` for `length` steps. Only the action that matches the count is legal."""

    observation_space, action_space = spaces.Discrete(30), spaces.Discrete(3)

    def __init__(self, first, length, terminates=True):
        self.first, self.length, self.terminates = first, length, terminates

    def reset(self, *, seed=None, options=None):
        self.count = self.first
        return self.count, self.info()

    def step(self, action):
        assert action == self.count % 3
        self.count += 1
        ends = self.count == self.first + self.length
        return (
            self.count,
            self.count / 10,
            ends and self.terminates,
            ends and not self.terminates,
            self.info(),
        )

    def info(self):
        return {"action_mask": np.arange(3) == self.count % 3}


COUNTERS = [(0, 2), (10, 5, False), (20, 7)]


def counters(mode, kind=SyncVectorEnv):
    return kind([lambda given=given: Counter(*given) for given in COUNTERS], autoreset_mode=mode)


@each_mode
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("policy", [None, lambda count: count % 3, fv.Sarsa(fv.OneHot(30), 3)])
def test_a_reset_is_never_a_transition(mode, kind, policy):
    envs = counters(mode, kind)
    data = fv.collect(envs, steps=100, policy=policy, seed=0)
    envs.close()
    assert len(data) == 100
    assert_array_equal(data.next_obs, data.obs + 1)
    assert_array_equal(data.terminated, np.isin(data.next_obs, [2, 27]))
    assert data.truncated[data.next_obs == 15].all()
    assert_array_equal(data.next_mask, np.arange(3) == data.next_obs[:, None] % 3)
    assert_array_equal(data.starts, np.isin(data.obs, [0, 10, 20]))


@each_mode
@pytest.mark.parametrize("features", [fv.OneHot(30), fv.Fourier(0, 30, order=4)])
def test_each_environment_has_a_trace_over_the_shared_weights(mode, features):
    agent = fv.Sarsa(features, 3, alpha=0.05, lam=0.9, gamma=0.8)
    rows, order = np.kron(features(np.arange(30)), np.eye(3)).reshape(30, 3, -1), []

    class Logged(Counter):
        def step(self, action):
            outcome = super().step(action)
            order.append((self.first // 10, *outcome[:4]))
            return outcome

    envs = SyncVectorEnv(
        [lambda given=given: Logged(*given) for given in COUNTERS], autoreset_mode=mode
    )
    histories = [agent.learn(envs, steps) for steps in (1, 40, 59)]
    plain, traces = (
        reference.TD(agent.weights.size, 0.9, "accumulating"),
        np.zeros((3, agent.weights.size)),
    )
    for env, count, reward, terminated, truncated in order[:100]:
        plain.z, value = traces[env], plain.w @ rows[count, count % 3] * (not terminated)
        plain.update(rows[count - 1, (count - 1) % 3], reward, value, 0.05, 0.8)
        traces[env] = plain.z * (not (terminated or truncated))
    assert_allclose(agent.weights.ravel(), plain.w, atol=1e-10)
    ends = [step + 1 for step, row in enumerate(order[:100]) if row[3] or row[4]]
    assert np.concatenate([history.steps for history in histories]).tolist() == ends
    assert set(zip(histories[2].returns.round(6), histories[2].lengths, strict=True)) == {
        (0.3, 2),
        (6.5, 5),
        (16.8, 7),
    }


@pytest.mark.parametrize("kind", exported(fv.Agent))
def test_pausing_an_episode_at_every_step_changes_nothing(kind):
    def car():
        return fv.envs.MountainCar(max_episode_steps=40)

    features = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=6, tilings=4)
    alone, together = build(kind, features), build(kind, features)
    alone.learn(gymnasium.Wrapper(car()), 400)
    together.learn(SyncVectorEnv([car]), 400)
    assert_allclose(together.weights, alone.weights, atol=1e-6)
    assert np.abs(alone.weights).max() > 0.1


@pytest.mark.parametrize(
    "kind",
    [fv.Sarsa, fv.TrueOnlineSarsa, fv.NStepSarsa, fv.MonteCarloControl, fv.GreedyGQ, fv.SwiftSarsa],
)
def test_environments_that_share_no_state_learn_as_they_would_apart(kind):
    settings = {"alpha": 0.05, "gamma": 0.8} | (
        {"meta_step": 0.01} if kind is fv.SwiftSarsa else {}
    )
    together, apart = (kind(fv.OneHot(30), 3, **settings) for _ in range(2))
    together.learn(counters(AutoresetMode.SAME_STEP), 3 * 70)
    for given in COUNTERS:
        apart.learn(Counter(*given), 70)
    assert_allclose(together.weights, apart.weights, atol=1e-10)


def test_dqn_keeps_a_window_for_each_environment():
    agent = fv.DQN(
        fv.OneHot(30),
        3,
        n_step=3,
        gamma=0.5,
        learning_starts=0,
        target_update_interval=20,
        averaging=9,
        seed=0,
    )
    agent.learn(counters(AutoresetMode.NEXT_STEP), 3_000)
    assert agent.q_values([0, 24])[:, 0] == pytest.approx([0.1 + 0.1, 2.5 + 1.3 + 0.675], abs=0.05)


@each_mode
def test_scoring_counts_each_environment_alike(mode):
    agent = fv.Sarsa(fv.OneHot(30), 3)
    played = fv.evaluate(agent, counters(mode), episodes=7)
    assert played.lengths.tolist() == [2, 5, 7, 2, 5, 7, 2]
    assert_allclose(played.returns[:3], [0.3, 6.5, 16.8])
    assert fv.evaluate(agent, counters(mode), episodes=3, max_steps=4).cut_short == 2


@each_mode
def test_nested_observations_and_offset_actions(mode):
    space = spaces.Dict(
        b=spaces.Discrete(5), a=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)])
    )
    envs = SyncVectorEnv(
        [lambda: Corridor(space, lambda cell: {"b": cell, "a": (1, [0, cell % 2])})] * 2,
        autoreset_mode=mode,
    )
    agent = fv.QLearning.for_env(envs, gamma=0.8, seed=0)
    agent.learn(envs, 3_000)
    assert fv.evaluate(agent, envs.envs[0], episodes=10).lengths.max() <= 4


@pytest.mark.once
@pytest.mark.long
def test_gymnasiums_own_batched_cartpole_is_solved():
    envs = gymnasium.make_vec("CartPole-v1", 16)
    agent = fv.Sarsa.for_env(envs, seed=0)
    agent.learn(envs, 400_000)
    assert fv.evaluate(agent, envs, episodes=48, seed=0).mean > 475


def test_a_callback_sees_each_episode_and_an_error_leaves_the_agent_usable():
    agent, envs, seen = fv.Sarsa(fv.OneHot(30), 3), counters(AutoresetMode.NEXT_STEP), []
    agent.learn(
        envs, 1_000, callback=lambda history: seen.append(len(history)) or len(history) == 9
    )
    assert seen == [*range(1, 10)]
    envs.envs[1].count = np.nan
    with pytest.raises(AssertionError):
        agent.learn(envs, 10)
    assert agent.learn(envs, 50).total_steps == 50


def test_info_in_a_list_is_refused_rather_than_losing_its_masks():
    with pytest.raises(TypeError, match="DictInfoToList"):
        fv.collect(
            gymnasium.wrappers.vector.DictInfoToList(counters(AutoresetMode.NEXT_STEP)), steps=9
        )
