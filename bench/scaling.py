"""Run each job at its usual size and at ten times that, and print how time and memory grow.

python bench/scaling.py

Memory is the growth of a new process's peak during the job, on Linux.
"""

import contextlib
import multiprocessing
import tempfile
import time

import numpy as np

import fastvfa as fv
from memory import forget_peak, megabytes
from streams import wandering_states

TILES = fv.TileCoder(np.zeros(2), 1, tiles=7, tilings=8)


def log(rows):
    obs = wandering_states(rows + 1, 2, seed=0)
    ends, actions = np.arange(rows) % 200 == 199, np.random.default_rng(0).integers(3, size=rows)
    return fv.Transitions(
        obs=obs[:-1], action=actions, reward=obs[1:, 0], next_obs=obs[1:], terminated=ends
    )


def on_log(job):
    def prepare(rows):
        data = log(rows)
        return lambda: job(data)

    return prepare


def from_csv(rows):
    data = log(rows)
    np.savetxt(
        "log.csv", np.c_[data.obs, data.reward], "%.6f", ",", header="a,b,reward", comments=""
    )
    return lambda: fv.Transitions.from_table("log.csv", obs=["a", "b"], ends="truncated")


def replay(data):
    buffer = fv.PrioritizedReplayBuffer(len(data), (2,), n_step=3)
    buffer.extend(data.obs, data.action, data.reward, data.next_obs, data.terminated)
    buffer.sample(len(data) // 10)


def weights(size):
    agent = fv.Sarsa(fv.TileCoder([-1.2, -0.07], [0.6, 0.07], size=size), 3)
    return lambda: (agent.learn("MountainCar-v0", 1000), agent.save("a.vfa"), fv.load("a.vfa"))


def steps_of(kind):
    return lambda steps: (
        lambda: kind.for_env("CartPole-v1").learn("CartPole-v1", steps, progress=False)
    )


JOBS = {
    "Tile indices, rows": (10**6, on_log(lambda data: TILES.indices(data.obs))),
    "`act`, rows": (10**6, on_log(lambda data: fv.Sarsa(TILES, 100).act(data.obs))),
    "`TD(0.9).fit`, rows": (10**6, on_log(lambda data: fv.TD(TILES, lam=0.9).fit(data))),
    "`MonteCarlo.fit`, rows": (10**6, on_log(lambda data: fv.MonteCarlo(TILES).fit(data))),
    "`LSTD.fit`, rows": (10**6, on_log(lambda data: fv.LSTD(TILES).fit(data))),
    "`LSPI.fit`, rows": (10**5, on_log(lambda data: fv.LSPI(TILES, 3, max_iterations=3).fit(data))),
    "`estimate_value`, rows": (10**5, on_log(lambda data: fv.estimate_value(data, features=TILES))),
    "`from_table`, rows of a CSV file": (10**6, from_csv),
    "Prioritized `extend` and `sample`, rows": (10**6, on_log(replay)),
    "`save` and `load`, features": (10**6, weights),
    "`Sarsa.learn`, steps": (10**6, steps_of(fv.Sarsa)),
    "`DQN.learn`, steps": (10**5, steps_of(fv.DQN)),
}


def measure(name, size):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        job = JOBS[name][1](size)
        before, start = forget_peak(), time.perf_counter()
        job()
        return time.perf_counter() - start, megabytes("VmHWM") - before


if __name__ == "__main__":
    print("| Job | Size | Seconds | At ten times | MB | At ten times |\n|---|---|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (size, _) in JOBS.items():
            # The best of two: a virtual machine is slow to hand over memory for the first time.
            runs = [
                min(pool.apply(measure, (name, n)) for _ in range(2)) for n in (size, 10 * size)
            ]
            seconds, memory = zip(*runs, strict=True)
            cells = [f"{size:,}", *(f"{s:.2g}" for s in seconds), *(f"{m:.0f}" for m in memory)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
