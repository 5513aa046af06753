"""Score the default agents on several seeds, with no tuning, and print a table.

python bench/learning.py              every row, which takes about an hour
python bench/learning.py sea Lunar    the rows whose task or agent has one of these words

LunarLander needs gymnasium[box2d], and MiniGrid needs minigrid.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

import fastvfa as fv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from untuned import access_control, finds_treasure, greedy_rate, river_swim

M = 1_000_000


def played(make, episodes=100, **settings):
    """Score an agent by greedy episodes in a second copy of the environment."""

    def score(steps, seed, kind):
        agent = kind.for_env(make, seed=seed, **settings)
        agent.learn(make, steps, progress=False)
        with warnings.catch_warnings(action="ignore"):
            return fv.evaluate(agent, make, episodes=episodes, seed=1000).mean

    return score


def table(env_id, episodes, **settings):
    return played(lambda: fv.FiniteMDP.from_env(gymnasium.make(env_id)), episodes, **settings)


def minigrid(name):
    def make():
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(gymnasium.make(f"MiniGrid-{name}-v0"))

    return played(make, 30)


def rate(task, **changes):
    return partial(greedy_rate, task, **changes)


def sea(size, **changes):
    return partial(finds_treasure, size, **changes)


SARSA, DQN, PQN, STREAM = fv.Sarsa, fv.DQN, fv.PQN, fv.StreamQ
DEEP = {PQN: 300_000, STREAM: 500_000}
QUEUE = access_control()

# The task, how to score it, the score to reach, the steps for each agent, and the seeds.
ROWS = [
    (
        "MountainCar-v0",
        played("MountainCar-v0"),
        -110,
        {SARSA: M, DQN: 300_000, PQN: 500_000, STREAM: 500_000},
        10,
    ),
    ("CartPole-v1", played("CartPole-v1"), 475, {SARSA: M, DQN: 100_000} | DEEP, 10),
    ("Acrobot-v1", played("Acrobot-v1"), -100, {SARSA: M, DQN: 100_000} | DEEP, 10),
    ("Pendulum-v1", played("Pendulum-v1"), -180, {SARSA: 200_000, DQN: 50_000} | DEEP, 10),
    (
        "MountainCarContinuous-v0",
        played("MountainCarContinuous-v0"),
        90,
        {SARSA: M, DQN: 100_000, PQN: 500_000, STREAM: 500_000},
        10,
    ),
    (
        "LunarLander-v3",
        played("LunarLander-v3", 50),
        200,
        {SARSA: M, DQN: 300_000, PQN: 500_000},
        10,
    ),
    ("LunarLanderContinuous-v3", played("LunarLanderContinuous-v3", 50), 200, {DQN: 300_000}, 10),
    ("MiniGrid Empty-8x8", minigrid("Empty-8x8"), 0.9, {DQN: 50_000}, 5),
    ("MiniGrid DoorKey-5x5", minigrid("DoorKey-5x5"), 0.9, {DQN: 150_000}, 5),
    ("FrozenLake-v1", table("FrozenLake-v1", 2_000), 0.7, {SARSA: 200_000}, 10),
    ("FrozenLake8x8-v1", table("FrozenLake8x8-v1", 2_000), 0.8, {SARSA: M}, 10),
    ("Taxi-v4", table("Taxi-v4", 1_000), 7.5, {SARSA: 200_000}, 10),
    ("CliffWalking-v1, γ = 1", table("CliffWalking-v1", 1, gamma=1), -17, {SARSA: 100_000}, 10),
    ("Access control, γ = 0.999", rate(QUEUE, gamma=0.999), 2.72, {SARSA: 2 * M}, 10),
    ("Access control, rewards + 100", rate(QUEUE, shift=100), 2.72, {SARSA: 2 * M}, 10),
    ("Access control, average reward", rate(QUEUE, average_reward=True), 2.72, {SARSA: 2 * M}, 10),
    ("RiverSwim", rate(river_swim()), 0.42, {SARSA: 200_000}, 10),
    ("RiverSwim, rewards ± 1", rate(river_swim(), noise=1), 0.42, {SARSA: 200_000}, 10),
    ("RiverSwim 15, rewards × 10⁻⁶", rate(river_swim(15), scale=1e-6), 0.42, {SARSA: 200_000}, 10),
    ("Deep sea 20", sea(20), 1, {SARSA: M}, 10),
    ("Deep sea 20, 5% slips", sea(20, slip=0.05), 1, {SARSA: M}, 10),
    ("Deep sea 25, rewards × 1,000 ± 100", sea(25, scale=1e3, noise=0.1), 1, {SARSA: M}, 10),
    ("Deep sea 40", sea(40), 1, {SARSA: 2 * M}, 10),
]


def main(words):
    print("| Task | Agent | Steps | Seconds | Median | Worst | Goal | Seeds at the goal |")
    print("|---|---|---|---|---|---|---|---|")
    for task, score, goal, budgets, seeds in ROWS:
        for kind, steps in budgets.items():
            if words and not any(word in f"{task} {kind.__name__}" for word in words):
                continue
            started = time.process_time()
            scores = np.array([score(steps, seed, kind=kind) for seed in range(seeds)], float)
            cells = (
                f"{task} | {kind.__name__} | {steps:,}",
                f"{(time.process_time() - started) / seeds:.2g}",
                f"{np.median(scores):.4g} | {scores.min():.4g} | {goal}",
                f"{np.sum(scores >= goal)} of {seeds}",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
