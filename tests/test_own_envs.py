"""A user's own environment in the native loop: compiled, or read from its table."""

import copy
import ctypes
import pickle

import cffi
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.envs import CompiledEnv, uniform

pytestmark = pytest.mark.once
SPACES = {"observation_space": spaces.Discrete(5), "action_space": spaces.Discrete(3, start=-1)}


def walk_reset(state, obs, draw):
    obs[0] = state[0] = int(2 * draw)


def walk_step(state, obs, action, reward):
    obs[0] = state[0] = max(state[0] + action, 0)
    reward[0] = float(state[0] == 4)
    return int(state[0] == 4)


def with_ctypes(step=walk_step):
    return (
        CompiledEnv.ResetFunction(lambda state, obs, rng: walk_reset(state, obs, uniform(rng))),
        CompiledEnv.StepFunction(lambda *arguments: step(*arguments[:4])),
    )


def with_cffi():
    ffi = cffi.FFI()
    ffi.cdef("typedef struct rng { double (*uniform)(struct rng*); } rng;")
    return (
        ffi.callback(
            "void(double*, double*, rng*)", lambda s, o, rng: walk_reset(s, o, rng.uniform(rng))
        ),
        ffi.callback(
            "int(double*, double*, int64_t, double*, rng*)", lambda *given: walk_step(*given[:4])
        ),
    )


def walk(functions):
    return CompiledEnv(*functions, state_size=1, **SPACES, max_episode_steps=30)


def test_a_numba_car_is_gymnasiums_and_is_learned_natively(example):
    ours, theirs = example("compiled_car").make_car(), gymnasium.make("MountainCar-v0")
    check_env(ours, skip_render_check=True)
    agents = [fv.Sarsa.for_env("MountainCar-v0", seed=0) for _ in range(2)]
    for agent, env in zip(agents, (ours, gymnasium.Wrapper(ours)), strict=True):
        agent.learn(env, 20_000)
    assert_array_equal(agents[0].weights, agents[1].weights)
    logs = [
        fv.collect(env, steps=1_000, policy=lambda obs: 2 * int(obs[1] > 0), seed=3)
        for env in (ours, theirs)
    ]
    assert_allclose(logs[0].next_obs, logs[1].next_obs, atol=1e-6)
    assert_array_equal(logs[0].terminated, logs[1].terminated)


@pytest.mark.parametrize("functions", [with_ctypes, with_cffi])
def test_other_function_pointers_are_seeded_and_get_the_spaces_own_actions(functions):
    env = walk(functions())
    starts = [env.reset(seed=seed)[0] for seed in range(20)]
    assert starts == [int(2 * np.random.default_rng(seed).random()) for seed in range(20)]
    agent = fv.Sarsa.for_env(env, gamma=0.8, seed=0)
    agent.learn(env, 3_000)
    assert agent.act([0, 1, 2, 3], greedy=True).tolist() == [1] * 4
    state = env.reset()[0]
    assert copy.deepcopy(env).step(1)[0] == env.step(1)[0] == state + 1
    with pytest.raises(ValueError, match="-1 to 1"):
        env.step(2)


def test_what_could_not_work_is_refused(tmp_path):
    reset, step = with_ctypes()
    floats = ctypes.POINTER(ctypes.c_float)
    for bad in (walk_step, 12345, reset, ctypes.CFUNCTYPE(None, floats)(print), with_cffi()[0]):
        with pytest.raises(TypeError, match="step"):
            walk((reset, bad))
    with pytest.raises(ValueError, match="null"):
        walk((reset, CompiledEnv.StepFunction()))
    with pytest.raises(ValueError, match="reward"):
        fv.collect(walk(with_ctypes(lambda *_: 0)), steps=5)
    with pytest.raises(ValueError, match=r"obs\[0\]"):
        fv.collect(walk(with_ctypes(lambda *given: given[3].__setitem__(0, 1) or 0)), steps=5)
    for store in (pickle.dumps, lambda env: env.save(tmp_path / "env.vfa")):
        with pytest.raises(TypeError, match="machine code"):
            store(walk((reset, step)))


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_a_toy_text_twin_follows_the_table(env_id):
    theirs = gymnasium.make(env_id)
    ours, table = pickle.loads(pickle.dumps(fv.FiniteMDP.from_env(theirs))), theirs.unwrapped.P
    check_env(ours, skip_render_check=True)
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    data = fv.collect(ours, steps=100_000, seed=0)
    columns = data.obs, data.action, data.next_obs, data.reward, data.terminated
    rows, counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)
    for (state, action, *outcome), count in zip(rows.tolist(), counts, strict=True):
        chance = sum(p for p, *listed in table[state][action] if listed == outcome)
        tries = counts[(rows[:, 0] == state) & (rows[:, 1] == action)].sum()
        assert chance > 0
        assert abs(count - tries * chance) <= 5 * np.sqrt(tries * chance * (1 - chance) + 1e-9)
    assert theirs.unwrapped.initial_state_distrib[data.obs[data.starts]].all()
    assert (data.next_mask is not None) == ("Taxi" in env_id)
    assert_allclose(ours.transitions.sum(axis=2), 1)


def test_an_environment_that_its_table_does_not_describe_is_refused():
    class Costly(FrozenLakeEnv):
        def step(self, action):
            return super().step(0)

    for env, cause in [
        (Costly(), "overrides"),
        ("Blackjack-v1", "no transition table"),
        (gymnasium.wrappers.ClipReward(gymnasium.make("FrozenLake-v1"), 0, 0.5), "ClipReward"),
        (gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fv.FiniteMDP.from_env(env)
