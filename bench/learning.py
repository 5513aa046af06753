"""Score the default agent on several seeds, with no tuning, and print a table.

python bench/learning.py          the native tasks
python bench/learning.py other    Blackjack, and the native tasks with noisy rewards
python bench/learning.py dqn      DQN on the native tasks
python bench/learning.py lander   DQN on LunarLander, which needs gymnasium[box2d]
"""

import sys

import gymnasium
import numpy as np

import fastvfa as fv

SEEDS = 10
NATIVE = "MountainCar-v0", "CartPole-v1", "Acrobot-v1"


def noisy(env_id):
    """Noise on the rewards, while learning only."""
    noise = np.random.default_rng(0).normal
    return gymnasium.wrappers.TransformReward(fv.envs.make(env_id), lambda r: r + noise(0, 2))


def row(name, env_id, marks, make=None, episodes=100, seeds=SEEDS, kind=fv.Sarsa):
    threshold = gymnasium.spec(env_id).reward_threshold
    scores, seconds = np.empty((2, seeds, len(marks)))
    for seed in range(seeds):
        env = make(env_id) if make else env_id
        agent = kind.for_env(env, seed=seed)
        for at, mark in enumerate(marks):
            seconds[seed, at] = agent.learn(env, mark - agent.steps, progress=False).seconds
            judge = gymnasium.make(env_id)
            scores[seed, at] = fv.evaluate(agent, judge, episodes=episodes, seed=1000).mean
    for mark, column, time in zip(
        marks, scores.T, seconds.cumsum(axis=1).mean(axis=0), strict=True
    ):
        solved = "" if threshold is None else f"{np.sum(column >= threshold)} of {seeds}"
        cells = name, f"{mark:,}", f"{time:.2f}", f"{np.median(column):.4g}", f"{column.min():.4g}"
        print(f"| {' | '.join(cells)} | {solved} |", flush=True)


def main(words):
    print("| Task | Steps | Seconds | Median score | Worst | At the threshold |")
    print("|---|---|---|---|---|---|")
    for env_id in [] if words else NATIVE:
        row(env_id, env_id, [200_000, 1_000_000, 10_000_000])
    if "other" in words:
        row("Blackjack-v1", "Blackjack-v1", [200_000], episodes=20_000, seeds=3)
        for env_id in NATIVE:
            row(f"{env_id}, rewards ± 2", env_id, [1_000_000], noisy, seeds=3)
    if "dqn" in words:
        for env_id, steps in zip(NATIVE, [300_000, 100_000, 100_000], strict=True):
            row(env_id, env_id, [steps, 3 * steps], kind=fv.DQN)
    if "lander" in words:
        row("LunarLander-v3", "LunarLander-v3", [100_000, 300_000], seeds=5, kind=fv.DQN)


if __name__ == "__main__":
    main(sys.argv[1:])
