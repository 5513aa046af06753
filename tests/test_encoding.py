"""An encoding reads the same cells from every kind of table, row and array."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from test_contract import LEARNERS, build

pytestmark = pytest.mark.once

PLAN = {"name": "plan", "fill": "pro", "categories": ["basic", "café", "pro"]}
SPEND = {"name": "spend", "fill": 7.0, "marks_empty": True}
TANK = {"name": "tank", "fill": [0.5, 20.0], "elements": ["[0]", "[1]"]}
ENCODING = fv.ObsEncoding([PLAN, SPEND, TANK])
CELLS = {"tank": [[1.0, 2], None, [3.0, 4]], "spend": [1, None, 3], "plan": ["Basic", None, "gold"]}
VALUES = [[0, 1, 0, 1, 2], [2, 7, 1, 0.5, 20], [2, 3, 0, 3, 4]]
UNKNOWN = [[0, 0, 0], [1, 0, 1], [1, 0, 0]]


def test_the_dimensions_are_described():
    assert ENCODING.columns == ["plan", "spend", "tank"]
    assert ENCODING.sources == [0, 1, 1, 2, 2]
    assert ENCODING.names == ["plan", "spend", "spend is empty", "tank[0]", "tank[1]"]
    assert ENCODING.categories == [PLAN["categories"], None, None, None, None]


TABLES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas types": lambda c: pd.DataFrame(c).astype({"plan": "category", "spend": "Int64"}),
    "polars": lambda c: pl.DataFrame(c, strict=False).cast({"plan": pl.Categorical}),
    "arrow": pa.table,
    "dictionaries": lambda c: pa.table(
        c | {name: pa.array(c[name]).dictionary_encode() for name in ("plan", "spend")}
    ),
    "rows": lambda c: pd.DataFrame(c).to_dict("records"),
    "tuples": lambda c: [*pd.DataFrame(c).itertuples()],
    "objects": lambda c: pd.DataFrame(c)[ENCODING.columns].to_numpy(),
    "lists": lambda c: pd.DataFrame(c)[ENCODING.columns].to_numpy().tolist(),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_is_encoded(table):
    values, unknown = ENCODING.encode(table(CELLS))
    assert (values.tolist(), unknown.tolist()) == (VALUES, UNKNOWN)


@pytest.mark.parametrize("at", range(3))
def test_one_row_is_encoded(at):
    row = {name: cells[at] for name, cells in CELLS.items()}
    for given in (row, pd.Series(row), [row[name] for name in ENCODING.columns]):
        values, unknown = ENCODING.encode(given)
        assert (values.tolist(), unknown.tolist()) == (VALUES[at], UNKNOWN[at])


def test_an_array_of_numbers_is_already_encoded():
    assert ENCODING.encode(np.array(VALUES))[0].tolist() == VALUES
    values, unknown = ENCODING.encode([np.nan, np.nan, 0, 1, 2])
    assert (values.tolist(), unknown.tolist()) == ([2, 7, 1, 1, 2], [1, 0, 0])
    with pytest.raises(ValueError, match=r"1001 for column 'plan'.*codes from 0 to 2"):
        ENCODING.encode([1001, 1, 0, 1, 2])


def test_a_subset_needs_only_its_columns():
    values, _ = ENCODING.subset([2, 0]).encode({"plan": "cafe\u0301", "tank": "[1. 2.]"})
    assert values.tolist() == [1, 2, 1]
    tank = ENCODING.subset([2])
    assert tank.encode({"tank": [1, 2]})[0].tolist() == tank.encode("[1 2]")[0].tolist() == [1, 2]
    assert tank.encode({"tank": [[1, 2]]})[0].tolist() == [[1, 2]]
    assert tank.encode({"tank": ["[1 2]", None]})[0].tolist() == [[1, 2], [0.5, 20]]


def test_ids_keep_their_identity():
    ids = ["7", str(2**60), str(2**60 + 1)]
    encoding = fv.ObsEncoding([{"name": "id", "fill": "7", "categories": ids}], scalar=True)
    values, unknown = encoding.encode(pl.Series("id", [2**60 + 1, None, 2**60]))
    assert (values.tolist(), unknown.ravel().tolist()) == ([2, 0, 1], [0, 1, 0])
    assert not encoding.encode({"id": [7.0, "07", " 7.00"]})[1].any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"spend": [1, "lots", 3]}, "row 1, column 'spend': cannot read 'lots'"),
        ({"spend": [1, 2, np.inf]}, "row 2, column 'spend'.*finite"),
        ({"tank": [[1, 2], [1], [1, 2]]}, "row 1, column 'tank'.*vector of 2 numbers"),
        ({"tank": ["[1 2]", "[0,5 1,5]", None]}, "row 1, column 'tank'"),
        ({"spend": [1]}, "'spend' of obs differs in length"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        ENCODING.encode(CELLS | change)


def soil_log(names, states, **more):
    encoding = fv.ObsEncoding([{"name": "soil", "fill": names[0], "categories": names}])
    obs, reward = np.c_[states], [len(names[state]) for state in states]
    rows = {"obs": obs, "next_obs": obs, "reward": reward, "terminated": np.ones(len(obs))}
    return fv.Transitions(**rows, obs_encoding=encoding, **more)


def test_a_learner_keeps_its_encoding(tmp_path):
    data = soil_log(["dry", "moist"], [0, 1, 1])
    model = fv.LSTD(fv.OneHot([2]), ridge=1e-9).fit(pickle.loads(pickle.dumps(data))[:2])
    model.save(tmp_path / "model.vfa")
    for same in (fv.load(tmp_path / "model.vfa"), pickle.loads(pickle.dumps(model))):
        assert same.predict(pd.DataFrame({"soil": ["moist", "DRY"]})) == pytest.approx([5, 3])
        assert same.predict(["moist", "dry"]) == pytest.approx([5, 3])
        assert same.predict("moist") == same.predict([1]) == pytest.approx(5)
    model.obs_names = ["earth"]
    with pytest.warns(UserWarning, match=r"1 of 2 rows have an unseen value .* \['earth'\]"):
        assert model.predict({"earth": ["moist", "mud"]}) == pytest.approx([5, 3])


def test_a_later_table_is_numbered_as_the_first_was():
    model = fv.LSTD(fv.OneHot([3]), ridge=1e-9).fit(soil_log(["dry", "moist", "soaking"], [0]))
    later = soil_log(["soaking", "moist"], [0, 1])
    with pytest.raises(ValueError, match="another obs_encoding"):
        copy.deepcopy(model).merge(fv.LSTD(fv.OneHot([3]), ridge=1e-9).fit(later))
    assert model.partial_fit(later).weights == pytest.approx([3, 5, 7])
    with pytest.raises(ValueError, match="row 1: column 'soil' has the unseen value 'mud'"):
        model.partial_fit(soil_log(["dry", "mud"], [0, 1]))
    assert model.steps == 3


def test_other_observations_cannot_keep_an_encoding():
    data, wider = soil_log(["dry"], [0]), {"obs": [[0, 0]], "next_obs": [[0, 0]]}
    with pytest.raises(ValueError, match="obs_encoding=None"):
        dataclasses.replace(data, **wider)
    numbers = dataclasses.replace(data, obs_encoding=fv.ObsEncoding.of_numbers(["soil"], [0]))
    assert dataclasses.replace(numbers, **wider).obs_encoding is None


@pytest.mark.parametrize("kind", LEARNERS)
def test_every_learner_discounts_by_the_elapsed_time(kind):
    data = fv.collect("MountainCar-v0", steps=40, seed=0)
    elapsed = np.arange(40) % 3 * 2.5

    def weights(**columns):
        learner = build(kind, fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=2), gamma=0.5)
        options = {"updates": 20} if kind is fv.DQN else {}
        return learner.fit(dataclasses.replace(data, **columns), **options).weights

    assert_array_equal(weights(elapsed=elapsed), weights(discount=0.5**elapsed))
    assert (weights(elapsed=elapsed) != weights()).any()


def test_discounts():
    data = fv.Transitions(obs=[0, 1], reward=[0, 0], next_obs=[1, 2])
    assert data.discounts(0.5).tolist() == [0.5, 0.5]
    timed = dataclasses.replace(data, elapsed=[0, 2])
    assert timed.discounts(0.5).tolist() == [1, 0.25]
    assert dataclasses.replace(timed, discount=[0, 1]).discounts(0.5).tolist() == [0, 1]
    with pytest.raises(ValueError, match="elapsed times, which need one gamma"):
        fv.TD(fv.OneHot(3), gamma=[0.5, 0.9]).fit(timed)


def test_columns_may_have_a_last_axis_of_one():
    columns = {"action": [0, 1], "reward": [0, 1], "terminated": [1, 1], "truncated": [0, 0]}
    columns |= {"next_action": [0, 0], "elapsed": [1, 2], "propensity": [1, 1]}
    columns |= {"obs": [0, 0], "next_obs": [0, 0]}
    data = fv.Transitions(**{name: np.c_[column] for name, column in columns.items()})
    assert_allclose(fv.LSPI(fv.OneHot(1), 2, ridge=1e-9).fit(data).q_values(0), [0, 1], atol=1e-6)
    assert fv.LSTD(fv.OneHot(1), ridge=1e-9).fit(data).predict(0) == pytest.approx(0.5)
    assert fv.LSTD(fv.OneHot(1), n_outputs=1).fit(data).predict(0).shape == (1,)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"propensity": [0.5, 0]}, "row 1: propensity is 0"),
        ({"elapsed": [1, -1]}, "row 1: elapsed is -1"),
        ({"mask": [[1, 0], [1, 0]]}, "row 1: action is 1, which that row's mask forbids"),
        ({"mask": [[1], [1]]}, "row 1: action is 1; expected 0 to 0"),
    ],
)
def test_an_impossible_decision_is_refused(columns, cause):
    with pytest.raises(ValueError, match=cause):
        fv.Transitions(obs=[0, 0], action=[0, 1], reward=[0, 0], next_obs=[0, 0], **columns)
