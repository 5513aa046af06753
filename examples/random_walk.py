"""The 19-state walk over step sizes: Sutton and Barto's figures 7.2, 12.3, 12.6 and 12.8.

Needs the extras sweep and plot. Writes random_walk.png. An argument sets the runs to average.
"""

import sys

import matplotlib.pyplot as plt

import fastvfa as fv

LEARNERS = {
    "n-step TD": fv.NStepTD,
    "Offline λ-return": fv.LambdaReturn,
    "TD(λ)": fv.TD,
    "True online TD(λ)": fv.TrueOnlineTD,
}
ALPHAS = [k / 20 for k in range(21)]
GRID = {"n": [1, 2, 4, 8, 16, 64], "lam": [0, 0.4, 0.8, 0.9, 0.95, 1], "alpha": ALPHAS}


def study(learners, grid, runs):
    """The RMS error after each of ten episodes. Runs this short gain nothing from threads."""
    options = {"settings": {"features": fv.OneHot(21), "gamma": 1}, "n_jobs": 1}
    return fv.sweep(learners, "RandomWalk19-v0", grid=grid, seeds=runs, episodes=10, **options)


def main(runs=60):
    result = study(LEARNERS, GRID, runs)
    figure, axes = plt.subplots(1, 4, figsize=(14, 4), sharey=True, layout="constrained")
    for axis, title in zip(axes, LEARNERS, strict=True):
        own = result.select(learner=title)
        fv.plot.sensitivity(own, "alpha", ax=axis).set(title=title, ylim=(0.24, 0.56))
        plt.setp(axis.collections, visible=False)  # Some bands are far wider than the picture.
        print(f"{own.scores.mean(axis=1).min():.3f} at {own.best}")
    figure.savefig("random_walk.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
