"""Time `improve`, and the policy that it returns. Each log gets a process of its own.

python bench/improving/speed.py [LOG ...]
"""

import multiprocessing
import resource
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import fastvfa as fv

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from logged_problems import Churn


def continuous(rows, width):
    """Episodes of 25 steps with four actions, in which four of the columns matter."""
    rng = np.random.default_rng(0)
    obs, action = rng.normal(size=(rows // 25, 26, width)), rng.integers(4, size=(rows // 25, 25))
    for t in range(25):
        action[:, t] = np.where(rng.random(len(obs)) < 0.5, action[:, t], obs[:, t, 0] > 0)
        obs[:, t + 1, :4] = 0.8 * obs[:, t, :4] + 0.6 * obs[:, t + 1, :4]
        obs[:, t + 1, 1] += 0.3 * (action[:, t] == 2) - 0.3 * (action[:, t] == 3)
    now = obs[:, :-1]
    reward = now[..., 2] * (action == 1) - now[..., 1] ** 2 + now[..., 3] / 2
    return fv.Transitions(
        obs=now.reshape(rows, width),
        next_obs=obs[:, 1:].reshape(rows, width),
        action=action.ravel(),
        reward=reward.ravel() + rng.normal(size=rows),
        truncated=np.arange(rows) % 25 == 24,
    )


LOGS = {
    "churn": lambda: Churn(raw=True).transitions(0, 3300),
    "continuous": partial(continuous, 40_000, 30),
    "wide": partial(continuous, 2_000, 300),
    "churn-large": lambda: Churn(raw=True).transitions(0, 82_000),
    "continuous-large": partial(continuous, 1_000_000, 30),
}


def measure(name):
    data = LOGS[name]()
    # Making the log may have needed more memory than improving on it does, so forget that peak.
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    policy = fv.improve(data).policy
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    one, many = (
        min(timeit.repeat(partial(policy.act, obs), number=1, repeat=5))
        for obs in (data.obs[0], data.obs[:20_000])
    )
    size = f"{len(data):,} × {len(data.obs_names or data.obs[0])}"
    acting = f"{one * 1e6:.0f} | {min(len(data), 20_000) / many:,.0f}"
    print(f"| {name} | {size} | {seconds:.1f} | {peak / 1e6:.2f} | {acting} |", flush=True)


if __name__ == "__main__":
    print("| Log | Size | Seconds | Peak GB | `act` on a row, µs | Rows a second in a batch |")
    print("|---" * 6 + "|", flush=True)
    for name in sys.argv[1:] or LOGS:
        process = multiprocessing.Process(target=measure, args=[name])
        process.start()
        process.join()
