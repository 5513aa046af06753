"""A sweep of Mountain Car, and what its best agent learned. Needs the extras sweep and plot."""

import matplotlib.pyplot as plt

import fastvfa as fv

CAR, BOX = "MountainCar-v0", ([-1.2, -0.07], [0.5, 0.07])
TILES = fv.TileCoder(*BOX)
common = {"seeds": 10, "steps": 100_000, "settings": {"features": TILES}}

by_lambda = fv.sweep(fv.Sarsa, CAR, grid={"lam": [0, 0.5, 0.9]}, **common)
by_step = fv.sweep(
    fv.Sarsa, CAR, grid={"alpha": [2.0**-k for k in range(5, 11)], "lam": [0, 0.5, 0.9]}, **common
)
agent = fv.Sarsa.for_env(CAR, features=TILES, **by_step.best, seed=0)
agent.learn(CAR, 1_000_000)
agent.obs_names, agent.action_names = ["position", "velocity"], ["left", "coast", "right"]

figure, axes = plt.subplots(1, 4, figsize=(15, 3.3), layout="constrained")
fv.plot.learning_curves(by_lambda, ax=axes[0])
fv.plot.sensitivity(by_step, ax=axes[1])
fv.plot.value_map(agent, *BOX, ax=axes[2])
fv.plot.policy_map(agent, *BOX, ax=axes[3])
figure.savefig("gallery.png", dpi=90)
print(f"The best of the sweep is {by_step.best}; wrote gallery.png")
