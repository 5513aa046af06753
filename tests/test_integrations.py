"""Stable-Baselines3, scikit-learn, Gymnasium's wrappers and C++, each for real."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import fastvfa as fv
from fastvfa.sklearn import FourierEncoder, TileEncoder

pytestmark = pytest.mark.once
torch.set_num_threads(1)
MODELS = [
    (sb3.DQN, "CartPole-v1"),
    (sb3.DQN, "FrozenLake-v1"),
    (sb3.SAC, "Pendulum-v1"),
    (sb3.TD3, "Pendulum-v1"),
]


def model_on(kind, env_id, buffer=fv.sb3.ReplayBuffer, starts=10**6, **settings):
    envs = make_vec_env(lambda: gymnasium.make(env_id, max_episode_steps=15), 3, seed=0)
    envs = VecNormalize(envs) if "Lake" not in env_id else envs
    shared = {"policy_kwargs": {"net_arch": [8]}, "buffer_size": 999, "batch_size": 8, "seed": 0}
    return kind(
        "MlpPolicy", envs, replay_buffer_class=buffer, learning_starts=starts, **shared, **settings
    )


def distinct_rows(model):
    sample = model.replay_buffer.sample(20_000, model.get_vec_normalize_env())
    if sample.discounts is not None:  # after termination, neither is read
        sample = sample._replace(discounts=sample.discounts * (1 - sample.dones))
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


@pytest.mark.parametrize("encoder", [TileEncoder(), FourierEncoder(), TileEncoder(size=99)])
def test_an_encoder_is_a_scikit_learn_transformer(encoder):
    check_estimator(encoder)


@pytest.mark.parametrize("encoder", [TileEncoder(), FourierEncoder(order=6)])
@pytest.mark.parametrize("columns", [2, 12])
def test_a_pipeline_fits_a_curve(rng, encoder, columns):
    x = rng.uniform(-30, 30, (6_000, columns))
    x[:, -1] *= columns == 2  # a constant column
    y = np.sin(x[:, 0] / 10) + np.abs(x[:, 1]) / 20
    pipeline = make_pipeline(encoder, Ridge(0.1)).fit(x[:5_000], y[:5_000])
    assert pipeline.score(x[5_000:], y[5_000:]) > 0.99
    assert len(encoder.get_feature_names_out()) == encoder.transform(x[:1]).shape[1]


def test_encoders_are_the_feature_maps_on_the_fitted_bounds(rng):
    x = rng.normal(size=(50, 2))
    bounds = x.min(axis=0), x.max(axis=0)
    assert_array_equal(
        TileEncoder(4, 3).fit(x).transform(2 * x).toarray(),
        fv.TileCoder(*bounds, tiles=4, tilings=3)(2 * x),
    )
    assert_array_equal(
        FourierEncoder().fit(x).transform(2 * x), fv.Fourier(*bounds, order=3)(2 * x)
    )


@pytest.mark.parametrize("indices", [False, True])
@pytest.mark.parametrize(
    ("env_id", "features"),
    [
        ("MountainCar-v0", fv.TileCoder([-1.2, -0.07], [0.6, 0.07])),
        ("Blackjack-v1", fv.OneHot([32, 11, 2])),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unwrapped")
def test_the_wrapper_shows_features(env_id, features, indices):
    env = fv.wrappers.FeatureObservation(gymnasium.make(env_id), features, indices=indices)
    check_env(env, skip_render_check=True)
    obs = gymnasium.make(env_id).reset(seed=0)[0]
    assert_array_equal(env.reset(seed=0)[0], features.indices(obs) if indices else features(obs))


def test_importing_the_package_imports_no_extra():
    extras = {"torch", "scipy", "joblib", "matplotlib", "sklearn", "duckdb", "cffi"}
    program = f"import sys, fastvfa.cli; assert not sys.modules.keys() & {extras}"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_cpp_program_trains_with_no_python(tmp_path):
    assert Path(fv.get_include(), "Eigen/Core").exists()
    cmake, source = (
        Path(sysconfig.get_path("scripts"), "cmake"),
        Path(__file__).parents[1] / "examples/cpp",
    )
    subprocess.run(
        [cmake, "-S", source, "-B", tmp_path, f"-Dfastvfa_DIR={fv.get_cmake_dir()}"], check=True
    )
    subprocess.run([cmake, "--build", tmp_path], check=True)
    assert float(subprocess.check_output([tmp_path / "train"], env={})) > -110
