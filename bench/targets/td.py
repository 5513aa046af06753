"""Tile coding, TD prediction and linear control."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np

import fastvfa as fv
from baselines import numba_td
from case import case
from streams import sparse_stream, tile_rows, wandering_states
from timing import Work

CAR = {"low": [-1.2, -0.07], "high": [0.6, 0.07], "tiles": 8, "tilings": 8}
SARSA = {"alpha": 0.1 / 8, "gamma": 1, "lam": 0.9, "epsilon": 0.01, "trace": "replacing", "seed": 0}


def learning(env, steps):
    return Work(
        steps, lambda: fv.Sarsa(fv.TileCoder(**CAR), 3, **SARSA).learn(env, steps, progress=False)
    )


@case("Sarsa(0.9) on Mountain Car, whole loop", "numba", 4, steps=1_000_000)
@case("Sarsa(0.9), whole loop, a run of 20,000 steps", "numba", steps=20_000)
def sarsa_loop(steps):
    numba_td.sarsa_mountain_car(10, 0.1 / 8, 1.0, 0.9)
    baseline = Work(steps, lambda: numba_td.sarsa_mountain_car(steps, 0.1 / 8, 1.0, 0.9))
    return learning("MountainCar-v0", steps), baseline


@case("`Sarsa.for_env` on Mountain Car, whole loop", "numba, with 8 plain tilings", 1.8)
def default_sarsa(steps=1_000_000):
    def ours():
        fv.Sarsa.for_env("MountainCar-v0", seed=0).learn("MountainCar-v0", steps, progress=False)

    return Work(steps, ours), sarsa_loop(steps)[1]


@case("A user's Sarsa(0.9) in numba, 8 tilings", "the built-in rule", 0.5, tilings=8)
@case("A user's Sarsa(0.9) in numba, 64 tilings", "the built-in rule", tilings=64)
def own_rule(tilings, steps=500_000):
    def run(kind, **rule):
        tiles = fv.TileCoder(**CAR | {"tilings": tilings})
        agent = kind(tiles, 3, alpha=0.1 / tilings, lam=0.9, epsilon=0.01, seed=0, **rule)
        agent.learn("MountainCar-v0", steps, progress=False)

    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_rule.py"))
    rule = example["CompiledSarsa"]()
    return Work(steps, lambda: run(fv.RuleAgent, rule=rule)), Work(steps, lambda: run(fv.Sarsa))


def td_on(rows, rewards, size, lam, baseline_rows):
    data = fv.Transitions(obs=rows[:-1], reward=rewards[:-1], next_obs=rows[1:])
    settings = {"alpha": 1e-4, "gamma": 0.99, "lam": lam}
    numba_td.td_lambda(rows[:3], rewards, size, 1e-4, 0.99, lam)
    return (
        Work(len(data), lambda: fv.TD(fv.SparseInput(size), **settings).fit(data)),
        Work(
            baseline_rows,
            lambda: numba_td.td_lambda(rows[:baseline_rows], rewards, size, 1e-4, 0.99, lam),
        ),
    )


@case("TD(0), 32 active of 209,952", "numba", lam=0.0, baseline_rows=100_000)
@case("TD(0.99), 32 active of 209,952", "numba", 70, lam=0.99, baseline_rows=30_000)
@case("TD(0.9), 32 active of 209,952", "numba", 12, lam=0.9, baseline_rows=100_000)
def td_stream(lam, baseline_rows):
    return td_on(*sparse_stream(100_000), lam, baseline_rows)


@case("TD(0.8), 5 active of 245", "numba", dims=2, tilings=5, tiles=6, lam=0.8)
@case("TD(0.95), 12 active of 6.4 M", "numba", dims=6, tilings=12, tiles=8, lam=0.95)
def td_shapes(dims, tilings, tiles, lam):
    states = wandering_states(200_000, dims, seed=1)
    rows, size = tile_rows(states, tilings, tiles), tilings * (tiles + 1) ** dims
    return td_on(rows, np.cos(states.sum(axis=1)), size, lam, len(rows))


@case("`agent.step` from a Python loop", "SwiftSarsa with PyFixedReps", 30)
def python_steps():
    import swiftsarsa
    from PyFixedReps import TileCoder, TileCoderConfig

    states = list(wandering_states(30_000, 2).astype(np.float32))
    coder = TileCoder(TileCoderConfig(tiles=8, tilings=8, dims=2))
    learner = swiftsarsa.SwiftSarsaBinaryFeatures(512, 3, 0.9, 1e-2, 1e-3, 0.1, 0.999, 1e-4, 1e-10)
    agent = fv.Sarsa(fv.TileCoder([0, 0], [1, 1], tiles=8, tilings=8), 3, lam=0.9, seed=0)

    def ours():
        agent.begin(states[0])
        for state in states:
            agent.step(state, -1.0, False, False)

    def theirs():
        for state in states:
            active = coder.get_indices(state).tolist()
            values = learner.get_action_values(active)
            learner.learn(active, -1.0, 0.99, values.index(max(values)))

    return Work(len(states), ours), Work(len(states), theirs)


@case("`learn` on Gymnasium's own Mountain Car", "the environment alone", 0.9)
def python_environment():
    env = gymnasium.make("MountainCar-v0")

    def alone():
        for _ in range(100):
            env.reset()
            for _ in range(200):
                env.step(1)

    return learning(env, 20_000), Work(20_000, alone)


@case("Tile indices, 1,000 rows, 2-d, 8 tilings", "numba", rows=1_000, dims=2, tilings=8)
@case("Tile indices, batch, 7-d, 11 tilings", "numba", rows=200_000, dims=7, tilings=11)
@case("Tile indices, batch, 4-d, 16 tilings", "numba", 5, rows=500_000, dims=4, tilings=16)
def tile_indices(rows, dims, tilings):
    states = np.random.default_rng(0).random((rows, dims))
    coder = fv.TileCoder(np.zeros(dims), np.ones(dims), tiles=8, tilings=tilings)
    assert np.array_equal(coder.indices(states), tile_rows(states, tilings, 8))
    return Work(rows, lambda: coder.indices(states)), Work(
        rows, lambda: tile_rows(states, tilings, 8)
    )


@case("Tile indices, one call for each row", "PyFixedReps")
def tile_calls():
    from PyFixedReps import TileCoder, TileCoderConfig

    states = list(np.random.default_rng(0).random((20_000, 4)))
    ours = fv.TileCoder(np.zeros(4), np.ones(4), tiles=8, tilings=16)
    theirs = TileCoder(TileCoderConfig(tiles=8, tilings=16, dims=4))
    return (
        Work(len(states), lambda: [ours.indices(state) for state in states]),
        Work(len(states), lambda: [theirs.get_indices(state) for state in states]),
    )
