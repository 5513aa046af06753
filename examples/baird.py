"""Baird's counterexample: Sutton and Barto's figures 11.2 and 11.5.

Needs matplotlib. Writes baird.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastvfa as fv

STATES = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])
GAMMA = 0.99

# Every state takes the solid action once. At a seventh of the step, that is one expected update.
SWEEP = fv.Transitions(obs=STATES, reward=np.zeros(7), next_obs=STATES[[6] * 7])


def weights_by_sweep(kind, sweeps=1_000, **steps):
    learner = kind(fv.DenseInput(8), gamma=GAMMA, **{name: x / 7 for name, x in steps.items()})
    learner.weights = [1, 1, 1, 1, 1, 1, 10, 1]
    return np.array([learner.weights] + [learner.partial_fit(SWEEP).weights for _ in range(sweeps)])


def errors(weights):
    """The root value error and the root projected Bellman error. Every true value is zero."""
    values = weights @ STATES.T
    return np.sqrt(np.mean([values**2, (GAMMA * values[:, 6:] - values) ** 2], axis=2))


def main():
    runs = {
        "Semi-gradient TD": weights_by_sweep(fv.TD, alpha=0.01),
        "TDC": weights_by_sweep(fv.TDC, alpha=0.005, beta=0.05),
    }
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for axis, (title, weights) in zip(axes, runs.items(), strict=True):
        value_error, bellman_error = errors(weights)
        axis.plot(weights, color="gray", linewidth=0.8, label=["weights"] + [None] * 7)
        axis.plot(value_error, label="root value error")
        axis.plot(bellman_error, label="root projected Bellman error")
        axis.set(title=title, xlabel="sweeps")
        axis.legend()
        print(f"{title}: value error {value_error[-1]:.3g}, Bellman error {bellman_error[-1]:.2g}")
    figure.savefig("baird.png")


if __name__ == "__main__":
    main()
