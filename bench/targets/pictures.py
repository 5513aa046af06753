"""PQN and DQN on MinAtar's usual network: 16 filters of 3 by 3, and 128 units.

Both sides replay pictures that were recorded from a game, so the game's own time is left out.
"""

import itertools

import gymnasium

import fastvfa as fv
from case import case
from timing import Work

USUAL = {"convolutions": [(16, 3, 1)], "hidden": [128]}


class Replayed(gymnasium.Env):
    """Recorded steps, behind Gymnasium's interface and also MinAtar's own."""

    def __init__(self, log, first=0):
        steps = [
            *zip(
                log.next_obs.astype(bool), log.reward.tolist(), log.terminated.tolist(), strict=True
            )
        ]
        self.steps, self.picture = itertools.cycle(steps[first:] + steps[:first]), steps[0][0]
        self.observation_space = gymnasium.spaces.Box(0, 1, self.picture.shape, bool)
        self.action_space = gymnasium.spaces.Discrete(int(log.action.max()) + 1)

    def reset(self, *, seed=None, options=None):
        return self.picture, {}

    def step(self, action):
        return *next(self.steps), False, {}

    def act(self, action):
        self.picture, reward, terminated = next(self.steps)
        return reward, terminated

    def state(self):
        return self.picture

    def state_shape(self):
        return self.picture.shape

    def minimal_action_set(self):
        return range(self.action_space.n)

    def seed(self, seed):
        """A recording has nothing to seed."""


def recorded(game):
    return fv.collect(f"MinAtar/{game}-v1", steps=2_000, seed=0)


@case("PQN, MinAtar's usual network, Asterix", "PyTorch", 1.5, game="Asterix", layer_norm="all")
@case("PQN, MinAtar's usual network, Seaquest", "PyTorch", game="Seaquest", layer_norm="all")
@case("PQN, our network for pictures, Asterix", "PyTorch", game="Asterix", layer_norm=True)
@case("PQN, our network for pictures, Breakout", "PyTorch", game="Breakout", layer_norm=True)
def pqn_against_pytorch(game, layer_norm, steps=8_192):
    from baselines.torch_pqn import N_ENVS, TorchPqn

    log, firsts = recorded(game), itertools.count(0, 7)

    def make():
        return Replayed(log, next(firsts))

    theirs = TorchPqn(game, envs=[make() for _ in range(N_ENVS)])
    same = {"n_envs": N_ENVS, "n_steps": 32, "batch_size": 128, "epochs": 2, "epsilon": 1}
    ours = fv.PQN.for_env(make, **USUAL, **same, layer_norm=layer_norm, learning_rate=5e-4, seed=0)
    ours.learn(make, steps, progress=False)
    return (
        Work(steps, lambda: ours.learn(make, steps, progress=False)),
        Work(steps, lambda: theirs.learn(steps)),
    )


@case("DQN, MinAtar's usual network, batches of 32", "Stable-Baselines3", 4, game="Breakout")
@case("DQN, the same on Seaquest", "Stable-Baselines3", game="Seaquest")
def dqn_against_sb3(game, steps=300):
    import stable_baselines3
    import torch
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Usual(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 1024)
            self.layers = nn.Sequential(nn.Conv2d(space.shape[2], 16, 3), nn.ReLU(), nn.Flatten())

        def forward(self, pictures):
            return self.layers(pictures.permute(0, 3, 1, 2))

    torch.set_num_threads(1)
    log = recorded(game)
    same = {"batch_size": 32, "train_freq": 1, "learning_starts": 100, "learning_rate": 2.5e-4}
    network = {"features_extractor_class": Usual, "net_arch": [128]}
    theirs = stable_baselines3.DQN(
        "MlpPolicy", Replayed(log), **same, buffer_size=100_000, policy_kwargs=network, device="cpu"
    ).learn(200)
    ours = fv.DQN.for_env(env := Replayed(log), **USUAL, **same, double=False, n_step=1, seed=0)
    ours.learn(env, 2_000, progress=False)
    return (
        Work(steps, lambda: ours.learn(env, steps, progress=False)),
        Work(steps, lambda: theirs.learn(steps, reset_num_timesteps=False)),
    )
