"""DQN on CartPole: a ReLU network, Adam, and one update of 64 rows after every step."""

import itertools

import fastvfa as fv
from case import case
from timing import Work

SHARED = {
    "batch_size": 64,
    "train_freq": 1,
    "learning_starts": 64,
    "buffer_size": 100_000,
    "target_update_interval": 500,
}


def learning(steps, warm_up, **settings):
    agent = fv.DQN.for_env("CartPole-v1", **SHARED, double=False, n_step=1, seed=0, **settings)
    agent.learn("CartPole-v1", warm_up, progress=False)
    return Work(steps, lambda: agent.learn("CartPole-v1", steps, progress=False))


def native(width):
    # With its buffer full, and with time for dead units' moments to have sunk.
    return learning(20_000 * 64 // width, 100_000, hidden=(width, width))


def sb3(width, steps=1_000):
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    agent = stable_baselines3.DQN(
        "MlpPolicy",
        "CartPole-v1",
        **SHARED,
        policy_kwargs={"net_arch": [width, width]},
        device="cpu",
    )
    agent.learn(200)
    return Work(steps, lambda: agent.learn(steps, reset_num_timesteps=False))


@case("DQN, 64-64", "Stable-Baselines3", 35, width=64)
@case("DQN, 256-256", "Stable-Baselines3", width=256)
@case("DQN, 100-100", "Stable-Baselines3", width=100)
def native_against_sb3(width):
    baseline = sb3(width)
    return native(width), baseline


@case("DQN, 64-64", "rejax", 2)
def native_against_rejax():
    """With a small buffer, where rejax is fastest: on a CPU its cost grows with the buffer."""
    import jax
    import rejax

    steps = 20_000
    algorithm = rejax.DQN.create(
        env="CartPole-v1", total_timesteps=steps, eval_freq=steps, skip_initial_evaluation=True,
        num_envs=1, num_epochs=1, batch_size=64, fill_buffer=64, buffer_size=1_000, ddqn=False,
        target_update_freq=500, agent_kwargs={"activation": "relu"},
    ).replace(eval_callback=lambda *_: ())  # fmt: skip
    train = jax.jit(algorithm.train).lower(jax.random.PRNGKey(0)).compile()
    return native(64), Work(steps, lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))))


@case("DQN's PyTorch head, 64-64", "Stable-Baselines3", 2, width=64)
@case("DQN's PyTorch head, 256-256", "Stable-Baselines3", width=256)
def head_against_sb3(width):
    from torch import nn

    baseline = sb3(width)
    pairs = itertools.pairwise([4, width, width, 2])
    layers = [layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())]
    return learning(1_000, 200, network=nn.Sequential(*layers[:-1])), baseline
