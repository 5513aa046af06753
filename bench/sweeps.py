"""Time sweeps on one worker and on two, in turn, and print a table.

python bench/sweeps.py
"""

import time

import gymnasium

import fastvfa as fv

GRID = {"lam": [0, 0.5, 0.8, 0.9, 0.95], "alpha": [0.002, 0.004, 0.008, 0.016]}
SWEEPS = {
    "1,000 runs of 50,000 steps, native": ("MountainCar-v0", 50, 50_000),
    "40 runs of 20,000 steps, in Python": (lambda: gymnasium.make("MountainCar-v0"), 2, 20_000),
}


def seconds(env, seeds, steps, n_jobs):
    start = time.perf_counter()
    fv.sweep(fv.Sarsa, env, grid=GRID, seeds=seeds, steps=steps, n_jobs=n_jobs, progress=False)
    return time.perf_counter() - start


def short_runs_per_second(kind, **options):
    """Runs so short that their set-up counts, on one worker and by CPU time."""
    start = time.process_time()
    result = fv.sweep(kind, grid=GRID, seeds=100, n_jobs=1, progress=False, **options)
    return result.scores.size / (time.process_time() - start)


if __name__ == "__main__":
    print("| Sweep of Mountain Car | One worker | Two | Ratio |\n|---|---|---|---|")
    for name, sweep in SWEEPS.items():
        rounds = [[seconds(*sweep, n_jobs) for n_jobs in (1, 2)] for _ in range(2)]
        one, two = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {one:.2f} s | {two:.2f} s | {one / two:.2f}× |", flush=True)
    control = short_runs_per_second(fv.Sarsa, env="ChainWalk4-v0", steps=500)
    prediction = short_runs_per_second(fv.TD, env="RandomWalk19-v0", episodes=10)
    print(f"\nSarsa, 500 steps of the chain walk: {control:,.0f} runs a second")
    print(f"TD, scored after each of 10 random walks: {prediction:,.0f} runs a second")
