"""Other people's environments and libraries."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np

import fastvfa as fv
from case import case
from targets.replay import repeated, states
from targets.td import learning
from timing import Work


def numba_car():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/compiled_car.py"))["make_car"]()


@case("A numba Mountain Car in `CompiledEnv`", "the built-in one", 0.8)
def compiled():
    return learning(numba_car(), 1_000_000), learning("MountainCar-v0", 1_000_000)


@case("The same numba car, under `Sarsa.for_env`", "the built-in one", 0.8)
def compiled_with_defaults():
    def on(env):
        agent = fv.Sarsa.for_env(env, seed=0)
        return Work(500_000, lambda: agent.learn(env, 500_000, progress=False))

    return on(numba_car()), on("MountainCar-v0")


@case("Sarsa on `FiniteMDP.from_env` of FrozenLake", "Gymnasium's own")
def toy_text():
    def on(env, steps):
        return Work(steps, lambda: fv.Sarsa.for_env(env, seed=0).learn(env, steps, progress=False))

    return on(fv.FiniteMDP.from_env("FrozenLake-v1"), 1_000_000), on("FrozenLake-v1", 20_000)


@case(
    "`learn` on 8 synchronous Mountain Cars",
    "the environments alone",
    env="MountainCar-v0",
    count=8,
    mode="sync",
)
@case(
    "`learn` on Gymnasium's batched CartPole, 64 at once",
    "the environments alone",
    0.5,
    env="CartPole-v1",
    count=64,
    mode=None,
)
@case(
    "`learn` on Gymnasium's batched CartPole, 16 at once",
    "the environments alone",
    0.5,
    env="CartPole-v1",
    count=16,
    mode=None,
)
def vector(env, count, mode):
    envs = gymnasium.make_vec(env, count, vectorization_mode=mode)
    agent, actions = fv.Sarsa.for_env(env, seed=0), np.zeros(count, int)

    def alone():
        envs.reset()
        for _ in range(1_000):
            envs.step(actions)

    def learn():
        fv.collect(envs, steps=1)  # so that the agent resets them too
        agent.learn(envs, 1_000 * count, progress=False)

    return Work(1_000 * count, learn), Work(1_000 * count, alone)


@case("Sarsa on `make_vec` of 64 native CartPoles", "one of them", kind=fv.Sarsa, count=64)
@case("Sarsa on `make_vec` of 4 native CartPoles", "one of them", kind=fv.Sarsa, count=4)
@case("DQN on `make_vec` of 64 native CartPoles", "one of them", kind=fv.DQN, count=64)
def native_vector(kind, count):
    def on(env):
        steps, agent = 5_000 if kind is fv.DQN else 100_000, kind.for_env(env, seed=0)
        return Work(steps, lambda: agent.learn(env, steps, progress=False))

    return on(fv.envs.make_vec("CartPole-v1", count)), on("CartPole-v1")


@case(
    "`fastvfa.sb3` `sample(256)` of 1 M rows",
    "Stable-Baselines3's own",
    1,
    size=17,
    rows=1_000_000,
    n=256,
)
@case(
    "`fastvfa.sb3` `sample(32)` of 20,000 rows",
    "Stable-Baselines3's own",
    size=4,
    rows=20_000,
    n=32,
)
def sb3_sample(size, rows, n):
    from stable_baselines3.common.buffers import ReplayBuffer

    box, obs = gymnasium.spaces.Box(0, 255, (size,)), states(rows, (size,), np.float32)
    buffers = [
        kind(rows, box, gymnasium.spaces.Discrete(2), "cpu", 100)
        for kind in (fv.sb3.ReplayBuffer, ReplayBuffer)
    ]
    for buffer in buffers:
        for at in range(0, rows, 100):
            buffer.add(obs[at : at + 100], obs[at + 1 : at + 101], *np.zeros((3, 100)), [{}] * 100)
    return tuple(repeated(2_000, lambda buffer=buffer: buffer.sample(n)) for buffer in buffers)
