"""The adapters for scikit-learn, Gymnasium's wrappers and C++, each for real."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastvfa as fv
from fastvfa.sklearn import FourierEncoder, TileEncoder

pytestmark = pytest.mark.once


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
    # A car that has not learned scores -200. The bound leaves room for any seed's luck.
    assert float(subprocess.check_output([tmp_path / "train"], env={})) > -160
