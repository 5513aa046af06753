import _thread
import copy
import threading
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from streams import random_mdp
from toy_envs import Corridor

pytestmark = pytest.mark.once

CAR = "MountainCar-v0"


def car_agent(**settings):
    return fv.Sarsa(fv.TileCoder([-1.2, -0.07], [0.6, 0.07]), 3, seed=0, **settings)


@pytest.mark.parametrize("make", [lambda: CAR, lambda: gymnasium.make(CAR), fv.envs.MountainCar])
def test_many_short_calls_equal_one_long_one(make):
    whole, pieces, env = car_agent(), car_agent(), make()
    history = whole.learn(make(), 3000)
    parts = [pieces.learn(env, steps) for steps in (1, 0, 199, 57, 2743)]
    assert_array_equal(pieces.weights, whole.weights)
    for column in ("returns", "lengths", "steps"):
        assert_array_equal(
            np.concatenate([getattr(p, column) for p in parts]), getattr(history, column)
        )
    assert_array_equal(history.steps, history.lengths.cumsum())
    assert_array_equal(history.returns, -history.lengths)


def test_the_native_loop_the_python_loop_and_the_callers_own_agree():
    native, python, manual = car_agent(), car_agent(), car_agent()
    native.learn(CAR, 5000)
    python.learn(gymnasium.make(CAR), 5000)
    env = gymnasium.make(CAR)
    action = manual.begin(env.reset(seed=manual._draw_seed())[0])
    for _ in range(5000):
        action = manual.begin(env.reset()[0]) if action is None else action
        action = manual.step(*env.step(action)[:4])
    assert_array_equal(python.weights, native.weights)
    assert_array_equal(manual.weights, native.weights)


def test_a_native_episode_continues_across_save_and_load(rng, tmp_path):
    mdp = fv.FiniteMDP(*random_mdp(rng), max_episode_steps=40)
    for env, make in [(CAR, car_agent), (mdp, lambda: fv.Sarsa(fv.OneHot(5), 3, seed=0))]:
        whole, first = make(), make()
        expected = whole.learn(env, 500).returns
        before = first.learn(env, 250).returns
        first.save(tmp_path / "agent.vfa")
        resumed = fv.load(tmp_path / "agent.vfa")
        assert_array_equal(np.r_[before, resumed.learn(env, 250).returns], expected)
        assert_array_equal(resumed.weights, whole.weights)


@pytest.mark.parametrize("make", [fv.envs.MountainCar, lambda: gymnasium.make(CAR)])
@pytest.mark.parametrize(
    "between",
    [
        lambda agent, env: fv.evaluate(agent, env, episodes=1),
        lambda agent, env: fv.collect(env, steps=5),
        lambda agent, env: agent.begin([0, 0]),
        lambda agent, env: agent.update([0, 0], 0, 0, [0, 0]),
        lambda agent, env: agent.learn(CAR, 5),
        lambda agent, env: car_agent().learn(env, 5),
    ],
)
def test_another_use_ends_the_open_episode(make, between):
    agent, env = car_agent(), make()
    agent.learn(env, 150)
    between(agent, env)
    assert len(agent.learn(env, 199)) == 0
    assert agent.learn(env, 1).lengths.tolist() == [200]


def test_an_environment_object_is_stepped_itself_and_seeded_once():
    class Generous(fv.envs.MountainCar):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, 1.0, *rest

    assert car_agent().learn(Generous(), 200).returns.tolist() == [200]
    env = Corridor()
    fv.Sarsa.for_env(env, seed=0).learn(env, 300)
    assert len(env.actions) == 300
    assert [seed is not None for seed in env.seeds] == [True] + [False] * (len(env.seeds) - 1)


def test_actions_are_the_environments_own():
    env, agent = Corridor(), fv.QLearning(fv.OneHot(5), 3, seed=0)
    agent.learn(env, 2000)
    assert set(env.actions) == set(fv.collect(env, steps=99).action) == {-1, 0, 1}
    assert agent.act([0, 1, 2, 3], greedy=True).tolist() == [1] * 4
    assert copy.deepcopy(agent).act(0, greedy=True) == 1
    with pytest.raises(ValueError, match="expected -1 to 1"):
        agent.update(0, 2, 0, 1)


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(5, start=-7), lambda cell: np.int64(cell - 7)),
        (spaces.Box(-np.inf, np.inf, (2,)), lambda cell: np.array([cell * 1e-9, 3], np.float32)),
        (spaces.Box(-3.4e38, 3.4e38, (2, 2)), lambda cell: np.full((2, 2), 1e4 * cell)),
        (spaces.Box(0, 255, (40,), np.uint8), lambda cell: np.full(40, cell, np.uint8)),
        (spaces.Box(0, 4, ()), np.float32),
        (
            spaces.MultiDiscrete([3, 2], start=[0, 5]),
            lambda cell: np.array([cell // 2, 5 + cell % 2]),
        ),
        (spaces.MultiDiscrete([1000] * 4), lambda cell: np.full(4, cell)),
        (spaces.MultiBinary(5), lambda cell: np.eye(5, dtype=np.int8)[cell]),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), lambda cell: divmod(cell, 2)),
        (
            spaces.Dict(z=spaces.Discrete(2), a=spaces.Tuple([spaces.Box(0, 2, (2,))])),
            lambda cell: {"z": cell % 2, "a": (np.full(2, cell // 2, np.float32),)},
        ),
    ],
)
def test_every_kind_of_observation_space_is_learned(space, show):
    env = Corridor(space, show)
    agent = fv.Sarsa.for_env(env, gamma=0.8, seed=0)
    agent.learn(env, 5000)
    assert [agent.act(show(cell), greedy=True) for cell in range(4)] == [1] * 4
    data = fv.collect(env, steps=3000, seed=0)
    offline = fv.QLearning(agent.features, 3, action_start=-1, gamma=0.8).fit(data)
    assert fv.evaluate(offline, env, episodes=5, seed=0).lengths.max() <= 4


def test_masks_in_info_are_obeyed():
    class Strict(gymnasium.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return super().step(action)

    env = Strict(gymnasium.make("Taxi-v4"))
    agent = fv.QLearning.for_env(env, epsilon=0.5, seed=0)
    agent.learn(env, 2000)
    assert fv.evaluate(agent, env, episodes=2, seed=0).mean >= -200
    assert not fv.collect(env, steps=50, seed=0).next_mask.all()


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("MountainCarContinuous-v0", "with action_space="),
        ("Nowhere-v0", "Nowhere"),
        ("CartPole-v1", "observation has 4"),
        (Corridor(spaces.Box(0, 1, (2,)), lambda cell: [0, np.nan]), "dimension 1"),
        (Corridor(spaces.Box(0, 1, (2,)), lambda cell: [0, 0, 0]), "environment's observation"),
        (fv.envs.MountainCar().observation_space, "gymnasium.Env"),
        (dict, "the function returned a dict"),
    ],
)
def test_an_unsuitable_environment_is_refused(env, cause):
    agent = car_agent()
    with pytest.raises((ValueError, TypeError), match=cause):
        agent.learn(env, 10)
    assert agent.steps == 0


def test_an_environment_that_raises_leaves_a_usable_agent():
    env = Corridor(show=lambda cell: cell if len(env.actions) != 10 else 1 / 0)
    agent = fv.Sarsa(fv.OneHot(5), 3, seed=0)
    with pytest.raises(ZeroDivisionError):
        agent.learn(env, 100)
    assert agent.steps == 9
    assert agent.learn(Corridor(), 100).total_steps == 100


def test_an_environment_may_consult_the_agent():
    agent, asked = fv.Sarsa(fv.OneHot(5), 3, seed=0), []
    agent.learn(Corridor(show=lambda cell: asked.append(agent.q_values(cell)) or cell), 50)
    assert len(asked) > 50


def test_a_callback_sees_each_episode_and_can_stop_the_run():
    agent, plain, seen = car_agent(), car_agent(), []

    def watch(history):
        seen.append((len(history), agent.steps))
        fv.evaluate(agent, CAR, episodes=1)
        return len(history) == 3

    assert agent.learn(CAR, 10**9, callback=watch).total_steps == 600
    assert seen == [(1, 200), (2, 400), (3, 600)]
    plain.learn(CAR, 600)
    assert_array_equal(agent.weights, plain.weights)


def test_a_callback_can_stop_an_endless_episode(rng):
    agent = fv.Sarsa(fv.OneHot(5), 3)
    assert (
        agent.learn(fv.FiniteMDP(*random_mdp(rng)), 10**9, callback=lambda _: True).total_steps
        == 10_000
    )


def test_progress_is_quiet_off_a_terminal_unless_asked_for(capsys):
    car_agent().learn(CAR, 10**6)
    assert capsys.readouterr() == ("", "")
    car_agent().learn(CAR, 3 * 10**6, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "step/s" in err


@pytest.mark.parametrize(
    "work",
    [
        lambda agent: agent.learn(CAR, 10**12),
        lambda agent: fv.evaluate(agent, CAR, episodes=10**9),
    ],
)
def test_ctrl_c_stops_the_native_loop_promptly(work):
    agent, sent = car_agent(), []
    threading.Timer(
        0.1, lambda: (sent.append(time.perf_counter()), _thread.interrupt_main())
    ).start()
    with pytest.raises(KeyboardInterrupt):
        work(agent)
    assert time.perf_counter() - sent[0] < 0.2
    assert agent.learn(CAR, 1000).total_steps == 1000


def test_a_second_thread_is_turned_away_without_harm():
    agent, alone, refusals = car_agent(), car_agent(), 0
    worker = threading.Thread(target=agent.learn, args=(CAR, 2 * 10**6))
    worker.start()
    while worker.is_alive() and not refusals:
        time.sleep(0.002)
        try:
            agent.q_values([0, 0])
        except RuntimeError:
            refusals += 1
    worker.join()
    alone.learn(CAR, 2 * 10**6)
    assert refusals
    assert_array_equal(agent.weights, alone.weights)


def test_evaluate_is_seeded_and_leaves_the_agent_untouched():
    agent = car_agent(epsilon=0.3)
    agent.learn(CAR, 100_050)
    twin = copy.deepcopy(agent)
    result = fv.evaluate(agent, CAR, episodes=20, seed=3)
    assert_array_equal(
        result.returns, fv.evaluate(agent, gymnasium.make(CAR), episodes=20, seed=3).returns
    )
    assert (result.mean, result.std, len(result.returns)) == (
        result.returns.mean(),
        result.returns.std(),
        20,
    )
    assert_array_equal(agent.learn(CAR, 999).returns, twin.learn(CAR, 999).returns)
    assert_array_equal(agent.weights, twin.weights)


def test_evaluate_ends_where_the_episode_never_would(rng):
    env, agent = fv.FiniteMDP(np.ones((1, 1, 1)), [[1]]), fv.Sarsa(fv.OneHot(1), 1)
    assert fv.evaluate(agent, env, episodes=2).mean == 10_000
    assert fv.evaluate(agent, env, episodes=2, max_steps=7).cut_short == 2
    long_env = fv.FiniteMDP(np.ones((1, 1, 1)), [[1]], max_episode_steps=30_000)
    assert fv.evaluate(agent, long_env, episodes=1).mean == 30_000
    assert fv.evaluate(agent, gymnasium.wrappers.TimeLimit(env, 10_500), episodes=1).mean == 10_500


def test_a_table_too_small_for_the_environment_is_refused_before_any_step():
    agent = fv.Sarsa.for_env("FrozenLake-v1")
    with pytest.raises(ValueError, match="has the states"):
        agent.learn("FrozenLake8x8-v1", 1000)
    assert (agent.steps, agent.env_id) == (0, "FrozenLake-v1")


@pytest.mark.parametrize("make", [lambda: CAR, lambda: gymnasium.make(CAR)])
def test_collect_records_what_happened(make):
    data = fv.collect(make(), steps=300, policy=lambda obs: 2 if obs[1] >= 0 else 0, seed=4)
    env = gymnasium.make(CAR)
    obs, _ = env.reset(seed=4)
    for row in range(299):
        assert_allclose(data.obs[row], obs)
        obs, *outcome, _ = env.step(data.action[row])
        assert_allclose(data.next_obs[row], obs)
        assert outcome == [data.reward[row], data.terminated[row], data.truncated[row]]
        obs = env.reset()[0] if any(outcome[1:]) else obs
    assert data.terminated.sum() == 2
    assert data.truncated[-1]


def test_random_actions_are_independent_of_the_environments_noise():
    transitions = np.full((2, 2, 2), 0.5)
    data = fv.collect(fv.FiniteMDP(transitions, np.zeros((2, 2))), steps=5000, seed=0)
    assert abs(np.corrcoef(data.action, data.obs)[0, 1]) < 0.05
    assert abs(np.corrcoef(data.action, data.next_obs)[0, 1]) < 0.05
    with pytest.raises(ValueError, match="collect fewer"):
        fv.collect(fv.envs.random_walk(), steps=10**13)
