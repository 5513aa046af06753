import json
import pickle
import zipfile

import numpy as np
import pytest

import fastvfa as fv
from fastvfa.saving import file_format, protocol
from test_contract import LEARNERS, build

pytestmark = pytest.mark.once


@pytest.fixture
def saved(tmp_path):
    agent = fv.Sarsa(fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=2, tilings=2), 3, seed=0)
    agent.learn("MountainCar-v0", 50)
    agent.save(tmp_path / "agent.vfa")
    return tmp_path / "agent.vfa"


def test_the_file_is_json_and_plain_arrays(saved):
    with zipfile.ZipFile(saved) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert (manifest["version"], manifest["object"]["class"]) == (2, "Sarsa")
    with np.load(saved, allow_pickle=False) as arrays:
        members = [arrays[entry] for entry in manifest["arrays"] if isinstance(entry, str)]
    assert members
    assert all(member.dtype.kind in "fi" for member in members)


@pytest.mark.parametrize("long_array", [False, True])
def test_any_changed_byte_or_lost_tail_is_detected(saved, long_array):
    if long_array:
        fv.TD(fv.OneHot(1000)).save(saved)
    whole = saved.read_bytes()
    for at in [*range(0, len(whole), 29), len(whole) - 1]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                fv.load(saved)


SPOILS = [
    lambda a: a[:0],
    lambda a: np.tile(a, 2),
    lambda a: a - 99,
    lambda a: (a + np.int64(10**6)).astype(a.dtype),
    lambda a: a * np.nan,
]


MANY = {
    "many": (fv.TD, {"gamma": [0.1, 0.5, 0.5, 0]}),
    "many by least squares": (fv.LSTD, {"n_outputs": 2}),
}
TILES, BASIS = (
    fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=2, tilings=2),
    fv.Fourier([-1.2, -0.07], [0.6, 0.07], order=1),
)


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("features", [TILES, BASIS], ids=["sparse", "dense"])
@pytest.mark.parametrize("kind", [*LEARNERS, "many", "many by least squares"])
def test_inconsistent_contents_never_crash(kind, features, spoil):
    data = fv.collect("MountainCar-v0", steps=20, seed=0)
    kind, settings = MANY.get(kind, (kind, {}))
    learner = build(kind, features, **settings).partial_fit(data[:12])
    learner.weights  # noqa: B018 (a solution is part of the state too)
    state, refused = learner._state(), 0
    for name, array in state["learner"].items():
        try:
            twin = protocol._construct(kind, learner._settings)
            twin._restore({**state, "learner": {**state["learner"], name: spoil(array)}})
            twin.partial_fit(data[12:])
            twin.act(data.obs) if isinstance(twin, fv.Agent) else twin.predict(data.obs)
        except ValueError, fv.DivergenceError:
            refused += 1
    assert refused >= 3


@pytest.mark.parametrize("spoil", SPOILS)
def test_a_file_with_a_true_checksum_and_false_contents_is_a_value_error(saved, spoil):
    tree, arrays = file_format.read(saved)
    refused = 0
    for at, array in enumerate(arrays):
        file_format.write(saved, tree, [*arrays[:at], spoil(array), *arrays[at + 1 :]])
        try:
            fv.load(saved).learn("MountainCar-v0", 300)
        except ValueError, fv.DivergenceError:
            refused += 1
    assert refused >= 5


def test_a_file_cannot_name_foreign_code(saved):
    tree, arrays = file_format.read(saved)
    file_format.write(saved, {**tree, "class": "os.system"}, arrays)
    with pytest.raises(ValueError, match=r"no class 'os\.system'"):
        fv.load(saved)
    saved.write_bytes(pickle.dumps(fv.Bias()))
    with pytest.raises(ValueError, match="not a fastvfa file"):
        fv.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved, monkeypatch):
    monkeypatch.setattr(file_format, "VERSION", 0)
    with pytest.raises(ValueError, match="upgrade fastvfa"):
        fv.load(saved)


def test_a_failed_save_leaves_the_old_file_and_no_litter(saved, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(file_format, "digest", full_disk)
    with pytest.raises(OSError, match="No space"):
        fv.TD(fv.OneHot(2)).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_over_a_file_keeps_its_permissions_and_links(saved):
    link = saved.with_name("link.vfa")
    link.symlink_to(saved)
    saved.chmod(0o600)
    fv.Bias().save(link)
    assert isinstance(fv.load(saved), fv.Bias)
    assert saved.stat().st_mode & 0o777 == 0o600


class Tagged(fv.TD):
    def __init__(self, tag):
        super().__init__(fv.OneHot(2), alpha=1)
        self.tag = tag


def test_a_users_subclass_pickles_as_itself_and_saves_as_ours(tmp_path):
    mine = Tagged("a")
    mine.update(0, 3, None, True)
    twin = pickle.loads(pickle.dumps(mine))
    assert (type(twin), twin.tag, twin.predict(0)) == (Tagged, "a", 3)
    assert b"fastvfa._core" not in pickle.dumps(mine)
    mine.save(tmp_path / "mine.vfa")
    assert type(fv.load(tmp_path / "mine.vfa")) is fv.TD
