"""Run for 10⁹ steps, and print memory, score and error as they go.

python bench/endurance.py [steps]
"""

import resource
import sys

import numpy as np

import fastvfa as fv

PARTS, STATES, GAMMA = 10, 7, 0.99


def ring():
    """One endless episode with no noise, so any error that lasts is rounding. Also its values."""
    moves, rewards = np.roll(np.eye(STATES), 1, axis=1), np.arange(STATES) / 3
    exact = np.linalg.solve(np.eye(STATES) - GAMMA * moves, rewards)
    return fv.FiniteMDP(moves[:, None], rewards[:, None], start=0), exact


def main(steps):
    (env, exact), driver = ring(), fv.Sarsa.for_env("MountainCar-v0", seed=0)
    circler = fv.Sarsa(fv.OneHot(STATES), 1, alpha=0.01, gamma=GAMMA, lam=0.99)
    print("| Steps | Peak MB | Mountain Car's score | Relative error on the ring |")
    print("|---|---|---|---|")
    for _ in range(PARTS):
        driver.learn("MountainCar-v0", steps // PARTS, progress=False)
        circler.learn(env, steps // PARTS, progress=False)
        score = fv.evaluate(driver, "MountainCar-v0", episodes=100, seed=0).mean
        error = np.abs(circler.weights.ravel() / exact - 1).max()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"| {driver.steps:,} | {peak:.0f} | {score:.1f} | {error:.1e} |", flush=True)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 10**9)
