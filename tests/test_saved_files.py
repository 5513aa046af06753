"""Files and pickles of each format must always open whole, and give what they gave then."""

import copy
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.saving import file_format
from saved_specimens import FOLDER, ROWS, TILES, in_mid_episode, outputs, specimens, unpacked
from test_contract import LEARNERS, build, with_code
from test_damaged_files import SAVED

COMMITTED = sorted([*FOLDER.glob("*/*.vfa*"), *FOLDER.glob("*/*.pickle.xz")])


def opened(path, scratch):
    plain = unpacked(path, scratch)
    return fv.load(plain) if plain.suffix == ".vfa" else pickle.loads(plain.read_bytes())


def format_1(name, scratch):
    (path,) = FOLDER.glob(f"1/{name}.vfa*")
    return opened(path, scratch)


@pytest.mark.parametrize("path", COMMITTED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_committed_file_gives_the_outputs_of_the_version_that_wrote_it(path, tmp_path):
    name = path.name.split(".")[0]
    with np.load(path.with_name("outputs.npz")) as recorded:
        expected = {k.split("/")[1]: recorded[k] for k in recorded if k.startswith(f"{name}/")}
    found = outputs(name, opened(path, tmp_path))
    assert found.keys() == expected.keys()
    if path.parent.name == "1" and ("default" in name or name == "DQN-own"):
        del expected["later"]  # It goes on under the defaults of today.
    # Networks and dense products round differently at each instruction level, and tiles do not.
    exact = name.startswith(("TileCoder", "Sarsa", "QLearning"))
    for key, values in expected.items():
        tolerances = (1e-13, 0) if exact else (1e-4, 1e-5)
        if (path.parent.name, name, key) == ("1", "QLearning", "later"):
            tolerances = 1e-3, 0  # Today's default step size starts the same, and falls sooner.
        assert_allclose(found[key], values, *tolerances, err_msg=key)


def parts(thing):
    """The text between the numbers in its repr, and those numbers."""
    pieces = re.split(r"(\d+\.?\d*)", repr(thing))
    return pieces[::2], [*map(float, pieces[1::2])]


@pytest.mark.once
def test_the_files_were_made_from_objects_with_these_settings(tmp_path):
    for name, new in specimens():
        # The default tiles for many dimensions are finer than they were in format 1.
        for path in FOLDER.glob(f"{'2' if name.endswith('sensors') else '*'}/{name}.vfa*"):
            old = with_code(opened(path, tmp_path))
            if isinstance(old, fv.FunctionFeatures):
                old.function = new.function
            (old_words, old_numbers), (words, numbers) = map(parts, (old, new))
            assert old_words == words
            # Default tiles are fitted to observations, so their last printed digit can differ.
            assert_allclose(old_numbers, numbers, rtol=1e-5, err_msg=name)


@pytest.mark.once
@pytest.mark.parametrize("version", range(1, file_format.VERSION + 1))
def test_each_format_has_a_file_of_every_kind(version, tmp_path):
    kinds = {type(opened(path, tmp_path)) for path in FOLDER.glob(f"{version}/*.vfa*")}
    later = (
        {fv.EpsilonGreedy, fv.Softmax, fv.ObsEncoding, fv.Lookup, fv.ImprovedPolicy}
        | {fv.Optimistic, fv.envs.Pendulum, fv.envs.MountainCarContinuous, fv.PQN, fv.StreamQ}
        | {fv.RuleAgent, fv.RulePredictor, fv.FunctionFeatures}
        if version == 1
        else set()
    )
    assert kinds >= {*SAVED} - later


@pytest.mark.parametrize(("name", "is_own"), [("DQN-own", True), ("DQN-fitted", False)])
def test_a_format_1_buffer_is_known_as_a_log_or_as_experience(name, is_own, tmp_path):
    format_1(name, tmp_path).save(tmp_path / "again.vfa")
    again = fv.load(tmp_path / "again.vfa")
    if is_own:
        assert_array_equal(again.train(5).weights, format_1(name, tmp_path).train(5).weights)
    else:
        with pytest.raises(ValueError, match="data=True"):
            again.train(5)


def test_a_format_1_policy_keeps_its_support_without_its_log(tmp_path):
    old = format_1("LSPI-fitted", tmp_path)
    old.save(tmp_path / "again.vfa")
    supported = fv.load(tmp_path / "again.vfa").supported(ROWS.obs)
    assert supported[np.arange(len(ROWS)), ROWS.action].all()
    assert_array_equal(supported, fv.LSPI(old.features, 3).fit(ROWS).supported(ROWS.obs))


@pytest.mark.parametrize("kind", LEARNERS)
def test_counts_pass_32_bits(kind):
    learner = in_mid_episode(kind, TILES)
    state = learner._get_state()
    for name in state.keys() & {"steps", "episode.token", "count", "dqn.seen", "dqn.updates"}:
        state[name] = state[name] + (2**32 - 20)
    old = build(kind, TILES)
    old._set_state(state)
    assert np.isfinite(old.partial_fit(ROWS[12:]).weights).all()
    assert copy.deepcopy(old).steps == 2**32 + 4
