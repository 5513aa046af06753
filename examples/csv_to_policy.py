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
features = fv.features_for(data, n_actions=3)

# Learn on half the episodes and judge on the rest, or the policy would look better than it is.
odd = data.starts.cumsum() % 2 == 1
policy = fv.LSPI(features, 3, gamma=0.95).fit(data[odd])
print(f"LSPI: {policy.stop_reason} after {policy.iterations} iterations")
for name, target in (("logged", None), ("learned", policy)):
    found = fv.estimate_value(data[~odd], features=features, gamma=0.95, policy=target, seed=0)
    print(
        f"{name}: {found.value:.3f}, from {found.low:.3f} to {found.high:.3f}, coverage "
        f"{found.coverage:.0%}"
    )

print("Leaning right, it pushes", policy.action_names[policy.act([0.3, 0.5])])
lengths = fv.evaluate(policy, "NoisyPendulum-v0", episodes=10, seed=0).lengths
print(f"In the simulator it stays up for {lengths.mean():.0f} of 3000 steps")
