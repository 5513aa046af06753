"""A damaged file is refused. One that is well sealed but inconsistent is refused or harmless."""

import contextlib
import copy
import functools
import io
import itertools
import operator
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import fastvfa as fv
from call_specimens import specimens
from children import EFFORT, assert_all_pass, is_finite, needs_linux
from fastvfa.saving import Saveable, file_format
from test_any_input import HUGE, PUBLIC, use
from test_contract import build
from test_saving import TILES

pytestmark = [pytest.mark.once, needs_linux]

SAVED = [kind for kind in PUBLIC if hasattr(kind, "save") and kind is not fv.envs.CompiledEnv]
PATH = Path("spoiled.vfa")

# Sizes are small or beyond any machine: one in between is a valid request for much memory.
INTEGERS = [-1, 0, 1, 2, 3, 1000, -(2**31), HUGE, 2**53, 2**63 - 1, -(2**63)]
FRACTIONS = [0.5, -0.5, 1e-320, 1e30, 1e300, -1e300]
NOT_FINITE = [np.nan, np.inf]
VALUES = [*INTEGERS, *FRACTIONS, *NOT_FINITE, 10**400, None, True, "", "text", [], [[]], [-1], {}]
VALUES += [{"fields": {}}, {"function": None}, {"array": 0}, {"array": -1}, {"array": HUGE}]
RESHAPES = {
    "emptied": lambda a: a.ravel()[:0],
    "one short": lambda a: a.ravel()[:-1],
    "one longer": lambda a: np.append(a, np.ones(1, a.dtype)),
    "doubled": lambda a: np.tile(a, 2),
    "reversed": np.flip,
    "zeroed": np.zeros_like,
    "one number": lambda a: np.ones((), a.dtype),
    "a last axis": lambda a: a[..., None],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    **{f"as {t}": lambda a, t=t: a.astype(t) for t in ("f2", "f8", "i8", "u8", "c16", "U3")},
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def nodes(tree, path=()):
    """Everything in the manifest, each with the keys that lead to it."""
    yield path, tree
    if isinstance(tree, dict | list):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from nodes(child, (*path, key))


def named(path):
    return "/".join(str(key) for key in path if key != "fields")


def spoil_manifest(rng, tree, arrays):
    """Says what it changed, and whether an object that loads must still be sound."""
    # Most nodes only point to arrays, and would crowd out the settings.
    part = pick(rng, ["settings", "settings", "state", None])
    paths = [path for path, _ in nodes(tree) if path and part in (path[0], None)]
    path = pick(rng, paths or [("class",)])
    parent, key = functools.reduce(operator.getitem, path[:-1], tree), path[-1]
    old, how = parent[key], pick(rng, ["removed", "repeated", "near", "near", "any", "any", "any"])
    if how == "removed":
        del parent[key]
    elif how == "repeated" and isinstance(parent, list):
        parent.append(old)
    elif how == "repeated":
        parent["extra"] = old
    else:
        near = [old + 1, old - 1, old * 2] if isinstance(old, int | float) else VALUES
        near = sorted(Saveable._classes) if key == "class" else near
        parent[key] = copy.deepcopy(pick(rng, near if how == "near" else VALUES))
        how = f"= {parent[key]!r:.30}"
    return f"{named(path)} {how}", path[0] != "state"


def spoil_array(rng, tree, arrays):
    paths = {at: path[:-1] for path, at in nodes(tree) if path[-1:] == ("array",)}
    at = pick(rng, [*paths])
    array, how = arrays[at].copy(), pick(rng, [*RESHAPES, "lost", *["entry"] * 3 * len(RESHAPES)])
    if how == "lost":
        del arrays[at]
    elif how != "entry" or not array.size:
        how = "one longer" if how == "entry" else how
        arrays[at] = RESHAPES[how](array)
    else:
        place = pick(rng, [0, array.size - 1, *rng.integers(array.size, size=2)])
        old = array.flat[place].item()
        odd = FRACTIONS + NOT_FINITE if array.dtype.kind == "f" else [2**31 - 1] * (array.size > 1)
        value = np.array(pick(rng, [*INTEGERS, *odd, *[old + 1, old - 1] * 3])).astype(array.dtype)
        array.flat[place], arrays[at], how = value, array, f"[{place}] = {value}"
    # No check could tell every false weight or byte from a true one, but it can an index or a NaN.
    sound = array.dtype.kind == "i" or not is_finite(array)
    return f"{named(paths[at])} {how}", sound


def load_and_use(good, tree, arrays, sound):
    file_format.write(PATH, tree, arrays)
    load_unless_refused(good, sound)


def load_unless_refused(good, sound=True):
    try:
        loaded = fv.load(PATH)
    except ValueError as error:
        refusal = str(error)
    else:
        return use(loaded, good, sound)
    assert refusal.startswith(PATH.name), f"the file is not named in {refusal!r}"


def rarer_specimens(kind):
    """Those with a part in their files that the usual ones lack."""
    if kind is fv.FiniteMDP:  # a list of outcomes
        yield kind.from_env("FrozenLake-v1"), {"action": 0}
    if kind in (fv.Sarsa, fv.DQN):  # an environment by id
        car = {"env_or_id": "MountainCar-v0", "steps": 30, "obs": [0, 0], "next_obs": [0, 0]}
        car |= {"action": 0, "reward": 1, "data": fv.collect("MountainCar-v0", steps=9, seed=0)}
        agent = build(kind, TILES)
        agent.learn("MountainCar-v0", 30)
        yield agent, car
    if kind is fv.DQN:  # a pool of frames
        frames = np.random.default_rng(0).random((21, 2, 40))
        rows = {"obs": frames[:-1], "next_obs": frames[1:], "reward": np.ones(20)}
        data = fv.Transitions(**rows, action=np.arange(20) % 3)
        good = {name: column[0] for name, column in rows.items()} | {"action": 0, "data": data}
        yield build(kind, (2, 40), frame_stack=2).partial_fit(data), car | good


def saved_specimens(kind):
    """A generator of its own for each kind, so that a new kind changes no other's cases."""
    rng = np.random.default_rng(zlib.crc32(kind.__name__.encode()))
    for which, (thing, good) in enumerate([*specimens(kind), *rarer_specimens(kind)]):
        thing.save("whole.vfa", data=True)
        yield f"{kind.__name__}[{which}]", Path("whole.vfa"), good, rng


def older_specimens():
    """Files that go through the migrations, and the same saved again without their logs."""
    car = {"env_or_id": "MountainCar-v0", "steps": 30, "obs": [0, 0], "next_obs": [0, 0]}
    car |= {"action": 0, "reward": 1, "data": fv.collect("MountainCar-v0", steps=9, seed=0)}
    for name in ("DQN", "PGQ", "LSPI", "LSTD-dense", "NStepSarsa"):
        path, rng = Path(__file__).parent / f"saved/1/{name}.vfa", np.random.default_rng(0)
        yield f"{name} of format 1", path, car, rng
        fv.load(path).save("whole.vfa")
        yield f"{name} without its log", Path("whole.vfa"), car, rng


def inconsistent(kinds):
    every = itertools.chain(*map(saved_specimens, kinds), older_specimens())
    for label, path, good, rng in every:
        whole = file_format.read(path)
        for _ in range(6 * EFFORT):
            tree, arrays = copy.deepcopy(whole[0]), [*whole[1]]
            spoil = spoil_array if arrays and rng.random() < 0.6 else spoil_manifest
            how, sound = spoil(rng, tree, arrays)
            yield f"{label} {how}", functools.partial(load_and_use, good, tree, arrays, sound)


def damages(rng, whole):
    at, bit = int(rng.integers(len(whole))), 1 << int(rng.integers(8))
    return {
        f"bit {bit} of byte {at} flipped": whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :],
        f"cut at {at}": whole[:at],
        f"byte {at} lost": whole[:at] + whole[at + 1 :],
        f"overwritten at {at}": whole[:at] + rng.bytes(8) + whole[at + 8 :],
    }


def check_refused(contents):
    PATH.write_bytes(contents)
    try:
        fv.load(PATH)
    except ValueError as error:
        refusal = str(error)
    else:
        refusal = "it was loaded"
    assert "damaged" in refusal, refusal


def sealed(body):
    file = io.BytesIO(body + bytes(file_format.DIGEST_SIZE))
    # Damage to the ZIP's directory can leave nothing to seal.
    with contextlib.suppress(zipfile.BadZipFile, ValueError, IndexError, NotImplementedError):
        file.write(file_format.digest(file, zipfile.ZipFile(file)))
    return file.getvalue()


def reseal_and_use(good, contents):
    """With a true checksum, the damage gets as far as the readers of ZIP, JSON and NumPy."""
    PATH.write_bytes(sealed(contents))
    load_unless_refused(good)


def damaged(kinds):
    for kind in kinds:
        label, path, good, rng = next(saved_specimens(kind))
        whole = path.read_bytes()
        body = whole[: -file_format.DIGEST_SIZE]
        for _ in range(2 * EFFORT):
            for how, contents in damages(rng, whole).items():
                yield f"{label} {how}", functools.partial(check_refused, contents)
            for how, contents in damages(rng, body).items():
                yield f"{label} {how}, resealed", functools.partial(reseal_and_use, good, contents)


def test_an_unspoiled_file_of_every_kind_passes_through_both_writers(tmp_path, monkeypatch):
    """Or the other tests would see nothing but refusals."""
    monkeypatch.chdir(tmp_path)
    for kind in SAVED:
        _, path, _, _ = next(saved_specimens(kind))
        file_format.write(PATH, *file_format.read(path))
        assert isinstance(fv.load(PATH), kind)
        assert sealed(path.read_bytes()[: -file_format.DIGEST_SIZE]) == path.read_bytes()


@pytest.mark.parametrize("cases", [damaged, inconsistent])
def test_a_spoiled_file_is_refused_or_harmless(tmp_path, cases):
    assert_all_pass(cases, SAVED, folder=tmp_path)


def test_saved_rows_that_list_a_feature_twice_are_refused(tmp_path):
    """Each index is in range, so the random cases seldom meet this."""
    path, data = tmp_path / PATH, fv.collect("MountainCar-v0", steps=20, seed=0)
    build(fv.LSPI, TILES).fit(data).save(path, data=True)
    tree, arrays = file_format.read(path)
    (at,) = (node for keys, node in nodes(tree) if keys[-2:] == ("rows.features", "array"))
    arrays[at] = np.full_like(arrays[at], arrays[at][0])
    file_format.write(path, tree, arrays)
    with pytest.raises(ValueError, match="rows"):
        fv.load(path)
