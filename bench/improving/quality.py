"""Run `improve` on many logs of each problem, and compare its claims with the truth.

python bench/improving/quality.py [--logs 40] [--first 0] [--each] [PROBLEM ...]
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import fastvfa as fv

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import held_out
from simulators import Simulated, balance, land, pump, swing

import logged_problems as known

PROBLEMS = {
    "bus": known.Bus,
    "machine": known.Machine,
    "machine-continuous": partial(known.Machine, jitter=True),
    "inventory": known.Inventory,
    "inventory-1%": partial(known.Inventory, 0.01),
    "churn": known.Churn,
    "churn-raw": partial(known.Churn, raw=True),
    "placebo": known.Placebo,
    "ids": known.Ids,
    "cartpole-2%": partial(Simulated, "CartPole-v1", balance, 0.02, 200),
    "cartpole-60%": partial(Simulated, "CartPole-v1", balance, 0.6, 200),
    "cartpole-100%": partial(Simulated, "CartPole-v1", balance, 1, 200),
    "lander-30%": partial(Simulated, "LunarLander-v3", land, 0.3, 100),
    # The rest came after the method was chosen.
    "seats": held_out.Seats,
    "queue": held_out.Queue,
    "offers": held_out.Offers,
    "dosing": held_out.Dosing,
    "expert": held_out.Expert,
    "acrobot-30%": partial(Simulated, "Acrobot-v1", swing, 0.3, 100),
    "mountain-car-20%": partial(Simulated, "MountainCar-v0", pump, 0.2, 200),
}
HEADER = (
    "Problem",
    "Logged",
    "Best",
    "Median share of the gain",
    "Worse",
    "Interval holds",
    '"Better"',
    'False "better"',
    "Seconds",
)


def run(name, seeds, show_each):
    problem, rows = PROBLEMS[name](), []
    for seed in seeds:
        data, began = problem.transitions(seed), time.perf_counter()
        result = fv.improve(data, gamma=problem.gamma, seed=seed)
        seconds, gain = time.perf_counter() - began, result.gain
        truth = problem.value(result.policy.probabilities) - problem.logged
        rows.append((truth, gain.low, gain.high, seconds))
        if show_each:
            print(
                f"{seed}: {truth:.3g} in {gain.low:.3g} … {gain.high:.3g}?",
                result.representation,
                result.columns,
                [d[:28] for d in result.learned.doubts],
                f"{result.changed:.2f}",
            )
    truth, low, high, seconds = np.transpose(rows)
    possible, rounding = problem.best - problem.logged, 1e-6 * abs(problem.logged)
    share = (
        f"{np.median(truth) / possible:.0%}" if possible > problem.tolerance else "none possible"
    )
    holds = (low - rounding <= truth) & (truth <= high + rounding)
    flags = truth < -problem.tolerance, holds, low > 0, (low > 0) & (truth <= rounding)
    counts = [f"{flag.sum()}/{len(flag)}" for flag in flags]
    return (
        name,
        f"{problem.logged:.4g}",
        f"{problem.best:.4g}",
        share,
        *counts,
        f"{np.median(seconds):.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", choices=list(PROBLEMS))
    parser.add_argument("--logs", type=int, default=40)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first log")
    parser.add_argument("--each", action="store_true", help="print a line for each log")
    options = parser.parse_args()
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|")
    for name in options.problems or PROBLEMS:
        row = run(name, range(options.first, options.first + options.logs), options.each)
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
