"""Score the default PQN on MinAtar, in half the CPU time that plain PyTorch takes for 4 M steps.

python bench/games.py                    every game, which takes about an hour
python bench/games.py asterix freeway    some of them

A score is the mean of the last 200 episodes while training. It needs the extras minatar and
torch.
"""

import sys
import time

import numpy as np

import fastvfa as fv
from baselines.torch_pqn import TorchPqn

GAMES = "asterix", "breakout", "freeway", "seaquest", "space_invaders"
BASELINE_STEPS, SEEDS, LAST_EPISODES = 4_000_000, 2, 200
# Half of the five minutes that the baseline can take, so that a slow build of PyTorch is no help.
MOST_SECONDS = 150


def baseline(game):
    """Return its score and its seconds."""
    agent, started = TorchPqn(game), time.process_time()
    agent.learn(BASELINE_STEPS)
    return np.mean(agent.returns[-LAST_EPISODES:]), time.process_time() - started


def ours(game, seconds, seed):
    """Return its score and its steps."""
    env = f"MinAtar/{game.title().replace('_', '')}-v1"
    agent, returns = fv.PQN.for_env(env, seed=seed), []
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        returns.extend(agent.learn(env, 10_000, progress=False).returns)
    return np.mean(returns[-LAST_EPISODES:]), agent.steps


def main(games):
    print("| Game | PyTorch's seconds | Its score | Our steps | Our scores | Ratio |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for game in games or GAMES:
        goal, seconds = baseline(game)
        scores, steps = np.transpose(
            [ours(game, min(seconds / 2, MOST_SECONDS), seed) for seed in range(SEEDS)]
        )
        ratios.append(scores.mean() / goal)
        shown = ", ".join(f"{score:.1f}" for score in scores)
        cells = f"{seconds:.0f} | {goal:.1f} | {steps.mean() / 1e6:.1f} M | {shown}"
        print(f"| {game} | {cells} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nThe mean ratio is {np.mean(ratios):.2f}, and the target is 1.")


if __name__ == "__main__":
    main(sys.argv[1:])
