"""PQN on MinAtar in plain PyTorch, as a careful user writes it, with the paper's settings."""

import numpy as np
import torch
from minatar import Environment
from torch import nn

N_ENVS, TICKS, GAMMA, LAM = 128, 32, 0.99, 0.65


class TorchPqn:
    """`returns` holds the score of every episode so far. `envs` may stand in for a game's."""

    def __init__(self, game, seed=0, envs=None):
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.envs = envs or [Environment(game) for _ in range(N_ENVS)]
        for number, env in enumerate(self.envs):
            env.seed(seed * N_ENVS + number)
            env.reset()
        self.rng, self.moves = np.random.default_rng(seed), self.envs[0].minimal_action_set()
        self.net = nn.Sequential(
            nn.Conv2d(self.envs[0].state_shape()[2], 16, 3), nn.GroupNorm(1, 16), nn.ReLU(),
            nn.Flatten(), nn.Linear(1024, 128), nn.LayerNorm(128), nn.ReLU(),
            nn.Linear(128, len(self.moves)),
        )  # fmt: skip
        self.adam = torch.optim.Adam(self.net.parameters(), fused=True)
        self.steps, self.running, self.returns = 0, np.zeros(N_ENVS), []

    def look(self):
        pictures = torch.from_numpy(np.stack([env.state() for env in self.envs]))
        pictures = pictures.permute(0, 3, 1, 2).float().contiguous()
        with torch.no_grad():
            return pictures, self.net(pictures).numpy()

    def learn(self, steps):
        for _ in range(0, steps, N_ENVS * TICKS):
            self.adam.param_groups[0]["lr"] = 5e-4 / (1 + self.steps / 1.5e6)
            self.train(self.play(max(0.03, 1 - self.steps / 4e5)))
            self.steps += N_ENVS * TICKS

    def play(self, epsilon):
        envs, moves, rollout = self.envs, self.moves, []
        pictures, q = self.look()
        for _ in range(TICKS):
            explore = self.rng.random(N_ENVS) < epsilon
            actions = np.where(explore, self.rng.integers(len(moves), size=N_ENVS), q.argmax(1))
            pairs = zip(envs, actions, strict=True)
            rewards, ended = np.float32([env.act(moves[action]) for env, action in pairs]).T
            self.running += rewards
            for number in np.flatnonzero(ended):
                self.returns.append(self.running[number])
                self.running[number] = 0
                envs[number].reset()
            before, (pictures, q) = pictures, self.look()
            rollout.append((before, actions, rewards, ended, q.max(1)))
        return rollout

    def train(self, rollout):
        target, targets = rollout[-1][-1], []
        for _, _, rewards, ended, next_value in reversed(rollout):
            target = rewards + GAMMA * (1 - ended) * (LAM * target + (1 - LAM) * next_value)
            targets.insert(0, target)
        seen = torch.cat([tick[0] for tick in rollout])
        taken = torch.from_numpy(np.concatenate([tick[1] for tick in rollout]))[:, None]
        wanted = torch.from_numpy(np.concatenate(targets))
        for batch in torch.cat([torch.randperm(len(seen)) for _ in range(2)]).view(64, -1):
            self.adam.zero_grad()
            values = self.net(seen[batch]).gather(1, taken[batch])[:, 0]
            (values - wanted[batch]).square().mean().backward()
            self.adam.step()
