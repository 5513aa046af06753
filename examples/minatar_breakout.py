"""Learn MinAtar's Breakout from its 10×10 pictures, with a convolutional network.

pip install ".[minatar]"
python examples/minatar_breakout.py [steps]
"""

import sys

import gymnasium
import torch
from minatar.gym import BaseEnv

import fastvfa as fv


def main(steps=300_000):
    torch.set_num_threads(1)  # the network is too small to share out
    env = gymnasium.wrappers.TimeLimit(BaseEnv("breakout", use_minimal_action_set=True), 2_000)
    agent = fv.DQN.for_env(
        env,
        network="conv",
        device="auto",
        epsilon=fv.Anneal(1, 0.05, 50_000),
        batch_size=32,
        train_freq=4,
        seed=0,
    )
    for _ in range(3):
        agent.learn(env, steps // 3)
        score = fv.evaluate(agent, env, episodes=30, seed=0)
        print(f"{agent.steps:>9,} steps: {score.mean:.1f} bricks a game")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
