"""The replay buffer for Stable-Baselines3, against that library's own."""

import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import fastvfa as fv

pytestmark = pytest.mark.once
torch.set_num_threads(1)
SPACES = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
MODELS = [
    (sb3.DQN, "CartPole-v1"),
    (sb3.DQN, "FrozenLake-v1"),
    (sb3.SAC, "Pendulum-v1"),
    (sb3.TD3, "Pendulum-v1"),
]


def model_on(kind, env_id, buffer=fv.sb3.ReplayBuffer, starts=10**6, **settings):
    envs = make_vec_env(lambda: gymnasium.make(env_id, max_episode_steps=15), 3, seed=0)
    envs = VecNormalize(envs, clip_reward=0.2) if "Lake" not in env_id else envs
    shared = {"policy_kwargs": {"net_arch": [8]}, "buffer_size": 999, "batch_size": 8, "seed": 0}
    return kind(
        "MlpPolicy", envs, replay_buffer_class=buffer, learning_starts=starts, **shared, **settings
    )


def distinct_rows(model):
    sample = model.replay_buffer.sample(20_000, model.get_vec_normalize_env())
    columns = [column for column in sample if column is not None]
    return [(c.dtype, c.shape) for c in columns], np.unique(torch.hstack(columns).numpy(), axis=0)


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(("kind", "env_id"), MODELS)
def test_the_buffer_gives_what_stable_baselines3s_own_does(kind, env_id, n_steps):
    options = {"replay_buffer_kwargs": {"n_steps": n_steps, "gamma": 0.5}} if n_steps > 1 else {}
    own = NStepReplayBuffer if options else None
    (our_types, ours), (types, theirs) = (
        distinct_rows(model_on(kind, env_id, buffer, **options).learn(240))
        for buffer in (fv.sb3.ReplayBuffer, own)
    )
    assert our_types == types
    assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(("kind", "env_id"), MODELS)
def test_a_model_trains_repeatably_and_its_buffer_is_saved(tmp_path, kind, env_id):
    options = {"starts": 20, "replay_buffer_kwargs": {"n_steps": 2, "gamma": 0.99}}
    first, second = (model_on(kind, env_id, **options).learn(100).learn(50) for _ in range(2))
    assert_array_equal(*(model.policy.parameters_to_vector() for model in (first, second)))
    first.save_replay_buffer(tmp_path / "buffer")
    first.save(tmp_path / "model")
    loaded = kind.load(tmp_path / "model", first.env)
    loaded.load_replay_buffer(tmp_path / "buffer")
    assert torch.equal(*(model.replay_buffer.sample(9).rewards for model in (first, loaded)))
    assert loaded.learn(30).replay_buffer.size() > first.replay_buffer.size() >= 50


@pytest.fixture(scope="module")
def clipping():
    """Leaves observations alone, and clips rewards to within 1 of zero."""
    return VecNormalize(make_vec_env("CartPole-v1"), norm_obs=False, clip_reward=1, epsilon=0)


def feed(buffer, steps):
    """Each observation is a number of its own. Episodes end at random, in both ways."""
    n_envs = buffer.n_envs
    for step in steps:
        rng = np.random.default_rng(step)
        obs = (step * n_envs + np.arange(n_envs, dtype=np.float32))[:, None]
        done = rng.random(n_envs) < 0.15
        infos = [{"TimeLimit.truncated": ended and rng.random() < 0.5} for ended in done]
        reward = rng.normal(scale=2, size=n_envs)
        buffer.add(obs, obs + n_envs, rng.integers(2, size=n_envs), reward, done, infos)
    return buffer


def table(buffer, env):
    """Every row that the buffer can give, in the order of their observations."""
    rows = torch.hstack(buffer.sample(5_000, env)).numpy()
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


@pytest.mark.parametrize("timeouts", [True, False])
@pytest.mark.parametrize(
    ("size", "n_envs", "n_steps"), [(40, 1, 3), (100, 3, 5), (6, 2, 4), (2, 2, 2), (30, 2, 1)]
)
def test_n_step_rows_match_as_the_ring_fills_and_wraps(clipping, size, n_envs, n_steps, timeouts):
    settings = {"n_steps": n_steps, "gamma": 0.9, "handle_timeout_termination": timeouts}
    ours, theirs = (
        kind(size, *SPACES, n_envs=n_envs, **settings)
        for kind in (fv.sb3.ReplayBuffer, NStepReplayBuffer)
    )
    for start in range(0, 91, 13):
        for buffer in (ours, theirs):
            if start == 78:
                buffer.reset()
            feed(buffer, range(start, start + 13))
        ours = pickle.loads(pickle.dumps(ours))
        for env in (None, clipping):
            assert_allclose(table(ours, env), table(theirs, env), atol=1e-5)


@pytest.mark.parametrize(("last", "first"), [(2.0, 7.0), (0.0, -0.0)])
def test_each_reward_is_clipped_and_no_return_spans_a_reset(clipping, last, first):
    buffer = fv.sb3.ReplayBuffer(9, *SPACES, n_steps=3, gamma=0.5)
    for obs, next_obs, reward in [(-2, -1, 5), (-1, last, -3), (first, 8, 0.5)]:
        row = [[obs]], [[next_obs]], [0], [reward], [False]
        buffer.add(*map(np.array, row), [{}])
    rewards_and_discounts = table(buffer, clipping)[:, -2:]
    assert_allclose(rewards_and_discounts, [[1 - 0.5, 0.25], [-1, 0.5], [0.5, 0.5]])


@pytest.mark.parametrize("n_steps", [1, 3])
def test_a_buffer_that_held_only_sums_loads_and_carries_on(clipping, n_steps):
    """Version 0.1 pickled `feed(ReplayBuffer(60, ...), range(47))`, with these settings."""
    path = Path(__file__).parent / f"saved/sb3/{n_steps}-step.pkl"
    ours = pickle.loads(path.read_bytes())
    theirs = feed(NStepReplayBuffer(60, *SPACES, n_envs=2, n_steps=n_steps, gamma=0.9), range(47))
    for steps in (range(0), range(47, 55)):
        rows = [
            torch.hstack(feed(buffer, steps).sample(5_000, clipping)[:5]).unique(dim=0)
            for buffer in (ours, theirs)
        ]
        assert_allclose(*rows, atol=1e-5)
