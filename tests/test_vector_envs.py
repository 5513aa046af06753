"""Gymnasium's vector environments, in each of their ways of resetting."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import fastvfa as fv
import reference
from seeds import assert_most_seeds_reach
from test_contract import build, exported
from test_interruptions import compiled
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
    def score(seed):
        envs = gymnasium.make_vec("CartPole-v1", 64)
        agent = fv.Sarsa.for_env(envs, seed=seed)
        agent.learn(envs, 400_000)
        return fv.evaluate(agent, envs, episodes=64, seed=seed).mean

    assert_most_seeds_reach(475, score)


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


@pytest.mark.parametrize("trace", ["accumulating", "replacing"])
def test_learning_a_window_at_a_time_keeps_each_trace(trace):
    """With more than eight environments, the steps of each wait and are learned together."""

    class Long(Counter):
        observation_space = spaces.Discrete(1_200)

    given = [(100 * index, 40 + 5 * index, index % 2 == 0) for index in range(12)]
    together, apart = (
        fv.Sarsa(fv.OneHot(1_200), 3, alpha=0.05, lam=0.95, trace=trace) for _ in range(2)
    )
    envs = SyncVectorEnv(
        [lambda one=one: Long(*one) for one in given], autoreset_mode=AutoresetMode.SAME_STEP
    )
    histories = [together.learn(envs, steps) for steps in (7, 1_000, 12 * 150 - 1_007)]
    for one in given:
        apart.learn(Long(*one), 150)
    assert together.steps == apart.steps
    assert_allclose(together.weights, apart.weights, atol=1e-10)
    assert histories[1].steps[0] == 39 * 12 + 1


def test_a_network_values_all_the_environments_in_one_call():
    torch, sizes = pytest.importorskip("torch"), []
    agent = fv.DQN(4, 2, network=torch.nn.Linear(4, 2), learning_starts=0, train_freq=999, seed=0)
    register = torch.nn.modules.module.register_module_forward_pre_hook
    with register(lambda module, inputs: sizes.append(len(inputs[0]))):
        agent.learn(gymnasium.make_vec("CartPole-v1", 64), 6_400)
    assert len(sizes) < 120
    assert np.median(sizes) > 50


NATIVE = {
    "by id": lambda: "CartPole-v1",
    "masked": lambda: fv.FiniteMDP.from_env("Taxi-v4"),
    "compiled": lambda: compiled(list),
}


@pytest.mark.parametrize("source", NATIVE.values(), ids=NATIVE)
def test_a_native_vector_is_the_same_as_gymnasiums_vector_of_its_parts(source):
    def one():
        return fv.envs.make(given) if isinstance(given := source(), str) else given

    native, plain = fv.envs.make_vec(source(), 10), SyncVectorEnv([one] * 10)
    assert (native.observation_space, native.action_space) == (
        plain.observation_space,
        plain.action_space,
    )
    assert_equal(native.reset(seed=3), plain.reset(seed=3))
    for _ in range(250):
        actions = np.zeros(10, int) + native.single_action_space.start
        assert_equal(native.step(actions), plain.step(actions))

    features = fv.Sarsa.for_env(one(), seed=0).features
    agents = [fv.Sarsa.for_env(envs, features=features, seed=0) for envs in (native, plain)]
    for agent, envs in zip(agents, (native, plain), strict=True):
        agent.learn(envs, 123)
        agent.learn(envs, 177)
    assert_array_equal(agents[0].weights, agents[1].weights)


def test_copies_in_a_native_vector_draw_their_own_numbers_and_leave_the_original_alone():
    car = fv.envs.MountainCar()
    car.reset(seed=0)
    before, envs = car.state, fv.envs.make_vec(car, 4)
    assert len(np.unique(envs.reset()[0][:, 0])) == 4
    twin = copy.deepcopy(envs)
    assert_equal(twin.step([0, 1, 2, 0]), envs.step([0, 1, 2, 0]))
    assert_array_equal(car.state, before)


def test_learning_starts_afresh_after_a_user_has_stepped_a_native_vector():
    envs = fv.envs.make_vec("MountainCar-v0", 2, max_episode_steps=10)
    agent = fv.Sarsa.for_env(envs, seed=0)
    agent.learn(envs, 11)
    envs.step([0, 0])
    assert agent.learn(envs, 20).lengths.tolist() == [10, 10]


def test_other_environments_are_made_into_gymnasiums_own_vector():
    envs = fv.envs.make_vec("FrozenLake-v1", 3, is_slippery=False)
    assert isinstance(envs, SyncVectorEnv)
    envs.reset(seed=0)
    assert envs.step([2, 1, 0])[0].tolist() == [1, 4, 0]


def test_a_sweep_in_many_environments_gives_what_one_call_of_learn_gives():
    def make():
        return fv.envs.make_vec("CartPole-v1", 16)

    pytest.importorskip("joblib")
    result = fv.sweep(fv.Sarsa, make, grid={"lam": [0.9]}, seeds=1, steps=20_000, n_jobs=1)
    history = fv.Sarsa.for_env(envs := make(), lam=0.9, seed=0).learn(envs, 20_000)
    assert result.scores[0, 0] == history.returns.mean()


@pytest.mark.once
@pytest.mark.long
@pytest.mark.parametrize("kind", [fv.TrueOnlineSarsa, fv.SwiftSarsa])
def test_a_true_online_rule_does_not_apply_the_other_streams_updates_again(kind):
    def score(seed):
        agent = kind.for_env("CartPole-v1", seed=seed)
        agent.learn(fv.envs.make_vec("CartPole-v1", 128), 300_000)
        return fv.evaluate(agent, "CartPole-v1", episodes=10, seed=seed).mean

    assert_most_seeds_reach(400, score)


@pytest.mark.once
def test_features_for_a_large_vector_have_the_scale_of_those_for_one_environment():
    states = fv.collect("Acrobot-v1", steps=2_000, seed=0).obs

    def tiles_visited(env):
        maps = [fv.Sarsa.for_env(env, seed=seed).features for seed in range(5)]
        return np.median([len(np.unique(each.indices(states))) for each in maps])

    ratio = tiles_visited(fv.envs.make_vec("Acrobot-v1", 128)) / tiles_visited("Acrobot-v1")
    assert 0.6 < ratio < 1.6


def test_copies_of_a_python_environment_draw_their_own_numbers():
    for env in gymnasium.make("CartPole-v1"), gymnasium.Wrapper(fv.envs.CartPole()):
        env.reset(seed=0)
        assert len(np.unique(fv.envs.make_vec(env, 3).reset()[0][:, 0])) == 3


def test_a_native_vector_takes_a_seed_for_each_copy():
    envs = fv.envs.make_vec("CartPole-v1", 2)
    assert_array_equal(envs.reset(seed=[4, 3])[0][::-1], envs.reset(seed=3)[0])


def test_nothing_is_left_waiting_when_a_callback_runs():
    agent = fv.Sarsa.for_env("MountainCar-v0", seed=0)

    def clear_and_stop(history):
        assert agent.steps == history.total_steps
        agent.weights = np.zeros_like(agent.weights)
        return True

    agent.learn(fv.envs.make_vec("MountainCar-v0", 64), 20_000, callback=clear_and_stop)
    assert not agent.weights.any()


@pytest.mark.parametrize("size", [1, 3, 12])
@pytest.mark.parametrize("elsewhere", ["begin", "fit", None])
def test_an_agent_that_has_been_elsewhere_starts_its_episodes_afresh(size, elsewhere):
    envs = SyncVectorEnv([lambda: fv.envs.MountainCar(max_episode_steps=20)] * size)
    agent = fv.Sarsa.for_env("MountainCar-v0", seed=0)
    agent.learn(envs, 15 * size)
    if elsewhere == "begin":
        agent.begin(envs.reset()[0][0])
    elif elsewhere == "fit":
        agent.fit(fv.collect("MountainCar-v0", steps=5, seed=0))
    before = agent.steps
    history = agent.learn(envs, 20 * size)
    assert history.lengths.tolist() == [20] * size
    assert history.steps[-1] - before == (20 if elsewhere else 5) * size


def test_dqn_finds_stacked_frames_inside_a_vector():
    def stacked():
        return gymnasium.wrappers.FrameStackObservation(fv.envs.CartPole(), 3)

    assert fv.DQN.for_env(SyncVectorEnv([stacked] * 2)).frame_stack == 3
