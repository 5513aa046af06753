"""Files of each format version, as committed, must always open whole.

`python tests/test_saved_files.py` writes those that the current version lacks, and replaces none.
"""

import copy
from pathlib import Path

import numpy as np
import pytest

import fastvfa as fv
from fastvfa.saving import file_format
from test_contract import LEARNERS, build
from test_damaged_files import SAVED

FOLDER = Path(__file__).with_name("saved")
BOX = [-1.2, -0.07], [0.6, 0.07]
TILES, BASIS = fv.TileCoder(*BOX, tiles=2, tilings=2), fv.Fourier(*BOX, order=1)
ROWS = fv.collect("MountainCar-v0", steps=24, seed=0)


def in_mid_episode(kind, features, **settings):
    return build(kind, features, **settings).partial_fit(ROWS[:12])


def filled(kind, **settings):
    buffer = kind(16, (2,), n_step=3, seed=0, **settings)
    buffer.extend(ROWS.obs, ROWS.action, ROWS.reward, ROWS.next_obs)
    return buffer


def under_way(env):
    env.reset(seed=0)
    env.step(0)
    return env


def examples():
    """One of each kind, and more where a kind has a second layout."""
    yield from ((kind.__name__, in_mid_episode(kind, TILES)) for kind in LEARNERS)
    for kind in (fv.TD, fv.NStepTD, fv.LSTD, fv.LSPI):
        yield f"{kind.__name__}-dense", in_mid_episode(kind, BASIS)
    yield "TD-outputs", in_mid_episode(fv.TD, TILES, gamma=[0.5, 0.9])
    yield "LSTD-iterative", in_mid_episode(fv.LSTD, TILES, solver="iterative")
    envs = fv.envs.MountainCar(), fv.envs.CartPole(), fv.envs.Acrobot(), fv.envs.NoisyPendulum()
    for thing in (
        fv.ValueRegression(TILES).fit(ROWS.obs, ROWS.obs[:, 0]),
        *map(filled, (fv.ReplayBuffer, fv.PrioritizedReplayBuffer)),
        *map(under_way, (*envs, fv.envs.random_walk(5))),
        *(TILES, BASIS, fv.Polynomial(*BOX), fv.RBF.grid(*BOX, per_dim=2), fv.OneHot(3), fv.Bias()),
        *(fv.DenseInput(2), fv.SparseInput(9), fv.ActionInput(2), fv.Concat(TILES, fv.Bias())),
        *(fv.Anneal(1, 0.1, 10), fv.Decay(1, 0.1, 10)),
    ):
        yield type(thing).__name__, thing


EXAMPLES = dict(examples())


def next_result(thing):
    """Something that depends on all of its state."""
    if isinstance(thing, fv.Agent):
        return thing.partial_fit(ROWS[12:]).q_values(ROWS.obs)
    if isinstance(thing, fv.Predictor):
        return thing.partial_fit(ROWS[12:]).predict(ROWS.obs)
    if isinstance(thing, fv.ValueRegression):
        return thing.partial_fit(ROWS.obs, ROWS.reward).predict(ROWS.obs)
    if hasattr(thing, "sample"):
        batch = thing.sample(20)
        return np.column_stack([batch.obs, batch.reward, batch.next_obs, batch.weights])
    return np.hstack([thing.step(0)[0], thing.reset()[0]]) if hasattr(thing, "reset") else []


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.vfa")), ids=lambda path: path.stem)
def test_a_committed_file_carries_on_as_a_new_object_would(path):
    loaded, new = fv.load(path), copy.deepcopy(EXAMPLES[path.stem])
    assert repr(loaded) == repr(new)
    np.testing.assert_allclose(next_result(loaded), next_result(new), rtol=1e-4, atol=1e-6)


@pytest.mark.once
def test_the_current_version_has_a_file_of_every_kind():
    files = (FOLDER / str(file_format.VERSION)).glob("*.vfa")
    assert {type(fv.load(path)) for path in files} == {*SAVED}


@pytest.mark.parametrize("kind", LEARNERS)
def test_counts_pass_32_bits(kind):
    learner = in_mid_episode(kind, TILES)
    state = learner._get_state()
    for name in state.keys() & {"steps", "episode.token", "count", "dqn.seen", "dqn.updates"}:
        state[name] = state[name] + (2**32 - 20)
    old = build(kind, TILES)
    old._set_state(state)
    assert np.isfinite(next_result(old)).all()
    assert copy.deepcopy(old).steps == 2**32 + 4


if __name__ == "__main__":
    (folder := FOLDER / str(file_format.VERSION)).mkdir(parents=True, exist_ok=True)
    for name, thing in EXAMPLES.items():
        if not (folder / f"{name}.vfa").exists():
            thing.save(folder / f"{name}.vfa")
