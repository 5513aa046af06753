"""Mountain Car's cost-to-go as Sarsa learns it: Sutton and Barto's figure 10.1.

Needs matplotlib. Writes cost_to_go.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastvfa as fv

LOW, HIGH = [-1.2, -0.07], [0.5, 0.07]


def sarsa(**settings):
    tiles = fv.TileCoder(LOW, HIGH, tiles=8, tilings=8)
    return fv.Sarsa(tiles, 3, gamma=1, epsilon=0, trace="replacing", **settings)


def learn_episodes(agent, episodes):
    env = fv.envs.MountainCar(max_episode_steps=None)
    return agent.learn(
        env, 10**9, callback=lambda history: len(history) >= episodes, progress=False
    )


def early_length(seed):
    return learn_episodes(sarsa(lam=0.95, alpha=1 / 8, seed=seed), 50).lengths.mean()


def main():
    lengths = [early_length(seed) for seed in range(30)]
    print(f"Sarsa(0.95) takes {np.mean(lengths):.0f} steps an episode over the first 50")

    position, velocity = np.meshgrid(*np.linspace(LOW, HIGH, 60).T)
    states = np.column_stack([position.ravel(), velocity.ravel()])
    figure, axes = plt.subplots(1, 4, figsize=(16, 4), subplot_kw={"projection": "3d"})
    for axis, episodes in zip(axes, (1, 12, 104, 9_000), strict=True):
        agent = sarsa(lam=0, alpha=0.3 / 8, seed=0)
        learn_episodes(agent, episodes)
        cost = -agent.q_values(states).max(axis=1).reshape(position.shape)
        axis.plot_surface(position, velocity, cost, cmap="viridis")
        axis.set(title=f"Episode {episodes:,}", xlabel="position", ylabel="velocity")
        axis.set(xticks=[LOW[0], HIGH[0]], yticks=[LOW[1], HIGH[1]])
        axis.view_init(45, -60)
    figure.savefig("cost_to_go.png", bbox_inches="tight")


if __name__ == "__main__":
    main()
