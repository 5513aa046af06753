"""The 19-state walk over step sizes: Sutton and Barto's figures 7.2, 12.3, 12.6 and 12.8.

Needs matplotlib. Writes random_walk.png. An argument sets the number of runs to average.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastvfa as fv

STATES = np.arange(1, 20)
TRUE_VALUES = (STATES - 10) / 10
ALPHAS = np.linspace(0, 1, 21)
LAMBDAS = 0, 0.4, 0.8, 0.9, 0.95, 1
PANELS = {
    "n-step TD": (fv.NStepTD, "n", (1, 2, 4, 8, 16, 64)),
    "Offline λ-return": (fv.LambdaReturn, "lam", LAMBDAS),
    "TD(λ)": (fv.TD, "lam", LAMBDAS),
    "True online TD(λ)": (fv.TrueOnlineTD, "lam", LAMBDAS),
}


def walks(runs):
    """Ten episodes for each run. Every setting sees the same ones."""
    data = fv.collect("RandomWalk19-v0", steps=1_500 * runs, seed=0)
    starts = np.flatnonzero(data.starts)
    episodes = [data[starts[at] : starts[at + 1]] for at in range(10 * runs)]
    return [episodes[first::runs] for first in range(runs)]


def mean_error(runs, kind, **settings):
    """The root mean square error after each episode, averaged over episodes and runs."""
    learner, values = kind(fv.OneHot(21), gamma=1, **settings), []
    for episodes in runs:
        learner.weights = np.zeros(21)
        for episode in episodes:
            try:
                values.append(learner.partial_fit(episode).predict(STATES))
            except fv.DivergenceError:
                return np.inf
    return np.sqrt(np.mean((values - TRUE_VALUES) ** 2, axis=1)).mean()


def main(n_runs=60):
    runs = walks(n_runs)
    figure, axes = plt.subplots(1, 4, figsize=(14, 4), sharey=True, layout="constrained")
    for axis, (title, (kind, name, values)) in zip(axes, PANELS.items(), strict=True):
        errors = np.array(
            [[mean_error(runs, kind, alpha=a, **{name: x}) for a in ALPHAS] for x in values]
        )
        for value, curve in zip(values, errors, strict=True):
            axis.plot(ALPHAS, curve.clip(max=1), label=f"{name.replace('lam', 'λ')} = {value}")
        axis.set(title=title, xlabel="α", ylim=(0.24, 0.56))
        axis.legend(loc="upper center", ncols=2, fontsize="small")
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        print(f"{title}: {errors.min():.3f} at {name} = {values[row]}, α = {ALPHAS[column]:.2f}")
    axes[0].set_ylabel("RMS error over the first 10 episodes")
    figure.savefig("random_walk.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
