"""From a CSV log of random pushes on a pendulum to a policy that balances it."""

import csv

import numpy as np

import fastvfa as fv

# Stand in for a real log: one row a step, with text ids and action names.
steps = fv.collect("NoisyPendulum-v0", steps=20_000, seed=0)
pushes = np.array(["left", "none", "right"])[steps.action]
with open("pendulum.csv", "w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["trial", "angle", "speed", "push", "reward", "fell"])
    trials = (f"trial-{number}" for number in steps.starts.cumsum())
    rows.writerows(zip(trials, *steps.obs.T, pushes, steps.reward, steps.terminated, strict=True))

data = fv.Transitions.from_table(
    "pendulum.csv", obs=["angle", "speed"], action="push", episode="trial", terminated="fell"
)
result = fv.improve(data, gamma=0.95)
print(result)

policy = result.policy
print("Leaning right, it pushes", policy.action_names[policy.act({"angle": 0.3, "speed": 0.5})])
played = fv.evaluate(policy, "NoisyPendulum-v0", episodes=5, seed=0, max_steps=300)
print(f"In the simulator it stays up for {played.lengths.mean():.0f} of 300 steps")
