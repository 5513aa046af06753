"""Baird's counterexample, after Sutton and Barto's figures 11.2 and 11.5.

Needs the extras sweep and plot. Writes baird.png.
"""

from functools import partial

import matplotlib.pyplot as plt
from numpy.linalg import norm

import fastvfa as fv

GAMMA, X = 0.99, fv.envs.baird().observations
SCORES = {  # Every true value is 0, and the solid action leads to the last state.
    "root value error": lambda td, _: norm(td.predict(X)) / 7**0.5,
    "root projected Bellman error": lambda td, _: norm(td.predict(GAMMA * X[6] - X)) / 7**0.5,
    "largest weight": lambda td, _: td.weights.max(),
}


def start(env, seed, kind, **step_sizes):
    td = kind(fv.DenseInput(8), gamma=GAMMA, **step_sizes)
    td.weights = [1, 1, 1, 1, 1, 1, 10, 1]
    return td


def study(score):
    """Each episode is one solid action from a random state, which makes the updates off-policy."""
    learners = {
        "Semi-gradient TD": partial(start, kind=fv.TD, alpha=0.01),
        "TDC": partial(start, kind=fv.TDC, alpha=0.005, beta=0.05),
    }
    env = partial(fv.envs.baird, max_episode_steps=1)
    return fv.sweep(learners, env, policy=lambda _: 1, score=score, seeds=5, steps=1_000, n_jobs=1)


if __name__ == "__main__":
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for axis, (name, score) in zip(axes, SCORES.items(), strict=True):
        fv.plot.learning_curves(result := study(score), ax=axis).set(ylabel=name, yscale="log")
        print(f"{name} of TD and of TDC:", result.final.mean(axis=1).round(4))
    figure.savefig("baird.png")
