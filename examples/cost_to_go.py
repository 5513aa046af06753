"""Mountain Car's cost-to-go as Sarsa learns it: Sutton and Barto's figure 10.1.

Needs the extras sweep and plot. Writes cost_to_go.png.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import fastvfa as fv

LOW, HIGH = [-1.2, -0.07], [0.5, 0.07]
TILES = fv.TileCoder(LOW, HIGH, tiles=8, tilings=8)
BOOK = {"features": TILES, "gamma": 1, "epsilon": 0, "trace": "replacing"}
car = partial(fv.envs.MountainCar, max_episode_steps=None)


def early_length(seeds):
    settings = BOOK | {"lam": 0.95, "alpha": 1 / 8}
    return -fv.sweep(fv.Sarsa, car, settings=settings, seeds=seeds, episodes=50).scores.mean()


def main():
    print(f"Sarsa(0.95) takes {early_length(30):.0f} steps an episode over the first 50")
    agent, env, done = fv.Sarsa.for_env(car, **BOOK, lam=0, alpha=0.3 / 8, seed=0), car(), 0
    position, velocity = np.meshgrid(*np.linspace(LOW, HIGH, 60).T)
    figure, axes = plt.subplots(1, 4, figsize=(16, 4), subplot_kw={"projection": "3d"})
    for axis, episodes in zip(axes, (1, 12, 104, 9_000), strict=True):
        done += len(agent.learn(env, episodes=episodes - done))
        cost = -agent.q_values(np.c_[position.ravel(), velocity.ravel()]).max(axis=1)
        axis.plot_surface(position, velocity, cost.reshape(position.shape), cmap="viridis")
        axis.set(title=f"Episode {episodes:,}", xlabel="position", ylabel="velocity")
        axis.set(xticks=[LOW[0], HIGH[0]], yticks=[LOW[1], HIGH[1]])
        axis.view_init(45, -60)
    figure.savefig("cost_to_go.png", bbox_inches="tight")


if __name__ == "__main__":
    main()
