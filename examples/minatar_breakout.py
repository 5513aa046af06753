"""Learn MinAtar's Breakout from its 10×10 pictures, on one core and with no PyTorch.

pip install ".[minatar]"
python examples/minatar_breakout.py [steps]
"""

import sys

import fastvfa as fv

GAME = "MinAtar/Breakout-v1"


def main(steps=3_000_000):
    agent = fv.PQN.for_env(GAME, seed=0)
    for _ in range(3):
        agent.learn(GAME, steps // 3)
        score = fv.evaluate(agent, GAME, episodes=30, seed=0)
        print(f"{agent.steps:>9,} steps: {score.mean:.1f} bricks a game")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
