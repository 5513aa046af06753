"""Tables as they come: text, ids, empty cells and vectors, in every format."""

import json
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.data.tables import observed

pytestmark = pytest.mark.once

TANKS = np.array([[0.5, 20.0], [0.25, 21.5], [-0.125, 19.0]])
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="xlsxwriter"),
}


def read(source, **changes):
    return fv.Transitions.from_table(source, **{"obs": ["x"], "ends": "terminated"} | changes)


def column(cells):
    return pd.DataFrame({"x": cells, "reward": 1.0})


@pytest.fixture(params=["pandas", "polars", *WRITERS])
def as_source(request, tmp_path):
    def as_source(frame):
        if request.param not in WRITERS:
            return frame if request.param == "pandas" else pl.from_pandas(frame)
        WRITERS[request.param](frame, path := tmp_path / f"log.{request.param}")
        return path

    return as_source


def test_text_ids_and_empty_cells_are_encoded_alike_from_every_source(as_source):
    log = pd.DataFrame(
        {
            "plan": ["pro", "basic", " Pro", None, "pro"],
            "store": [900, 17, 900, 320, 17],
            "spend": [1.5, None, 2.5, 8.0, None],
            "reward": np.arange(5),
        }
    )
    data = read(as_source(log), obs=["plan", "store", "spend"], categorical="store")
    assert data.obs_encoding.names == ["plan", "store", "spend", "spend is empty"]
    assert data.obs_encoding.categories == [["basic", "pro", ""], ["17", "320", "900"], None, None]
    spend = log["spend"].fillna(log["spend"].median())
    assert_array_equal(data.obs.T, [[1, 0, 1, 2, 1], [2, 0, 2, 1, 0], spend, log["spend"].isna()])
    assert_array_equal(data.next_obs[:-1], data.obs[1:])
    values, unknown = data.obs_encoding.encode(log)
    assert_array_equal(values, data.obs)
    assert not unknown.any()


@pytest.mark.parametrize(
    "cell",
    [np.ndarray.tolist, np.array, lambda tank: {"level": tank[0], "warmth": tank[1]}],
    ids=["list", "array", "struct"],
)
def test_a_vector_in_one_cell(as_source, cell):
    data = read(as_source(column([*map(cell, TANKS)])), obs="x")
    assert_array_equal(data.obs, TANKS)


@pytest.mark.parametrize(
    "show", [repr, lambda tank: str(tuple(tank)), lambda tank: str(tank.reshape(2, 1))]
)
def test_a_vector_as_numpy_prints_it(tmp_path, show):
    column([*map(show, TANKS)]).to_csv(tmp_path / "log.csv")
    assert_array_equal(read(tmp_path / "log.csv").obs, TANKS)


def test_a_long_vector_is_printed_on_several_lines(tmp_path, rng):
    vectors = rng.normal(size=(4, 40))
    column([*vectors]).to_csv(tmp_path / "log.csv")
    assert_allclose(read(tmp_path / "log.csv").obs, vectors, atol=1e-7)


def test_a_missing_vector_is_marked():
    data = read(column([[1, 2], None, [3, 4], [5, 6]]))
    assert data.obs.tolist() == [[1, 2, 0], [3, 4, 1], [3, 4, 0], [5, 6, 0]]


def test_named_states_are_learned_as_a_table():
    rows = [("dry", "water", 0, "moist", 0), ("dry", "pick", 1, "gone", 1)]
    rows += [("moist", "water", -1, "gone", 1), ("moist", "pick", 4, "gone", 1)]
    log = pd.DataFrame(rows * 20, columns=["soil", "job", "reward", "then", "done"])
    model = fv.fit_table(
        log, obs="soil", next_obs="then", action="job", terminated="done", gamma=0.5
    ).model
    assert model.action_names == ["pick", "water"]
    assert_allclose(model.q_values({"soil": ["dry", "moist"]}), [[1, 2], [4, -1]], atol=0.2)


@pytest.mark.parametrize("options", [{}, {"categorical": "store"}, {"features": "table"}])
def test_scattered_ids_are_not_blurred(rng, options):
    ids, worth = rng.choice(10**9, 200, replace=False), rng.normal(size=200)
    log = pd.DataFrame({"store": np.tile(ids, 10), "reward": np.tile(worth, 10), "done": 1})
    model = fv.fit_table(log, obs="store", terminated="done", **options).model
    assert_allclose(model.predict({"store": ids}), worth, atol=0.01)


def test_ids_too_long_for_a_double(as_source):
    source = as_source(column([str(2**60 + step) for step in (1, 0, 1)]))
    assert read(source, categorical=["x"]).obs.ravel().tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match=r"column 'x'.*same as float64.*categorical="):
        read(source)


def test_a_column_that_turns_to_text_late_is_text_throughout(tmp_path):
    column(["yes", "no"] * 150).to_csv(tmp_path / "1.csv")
    column(["no"] * 300 + ["maybe"]).to_csv(tmp_path / "2.csv")
    data = read(tmp_path / "*.csv")
    assert data.obs_encoding.categories == [["maybe", "no", "yes"]]
    assert np.bincount(data.obs.ravel().astype(int)).tolist() == [1, 450, 150]


def test_the_size_of_a_chunk_does_not_matter(monkeypatch, rng):
    log = column(rng.choice(["a", "b", None], 100)).assign(
        y=np.where(rng.random(100) < 0.2, np.nan, rng.random(100)), user=np.arange(100) // 9
    )
    roles = {"obs": ["x", "y"], "episode": "user", "ends": "truncated"}
    whole = read(log, **roles)
    monkeypatch.setattr(observed, "rows_at_once", lambda columns: 7)
    parts = read(log, **roles)
    assert_array_equal(parts.obs, whole.obs)
    assert_array_equal(parts.next_obs, whole.next_obs)
    assert type(whole.obs) is np.ndarray
    assert not whole.obs.flags.writeable


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.5", "2", "7", "oops"], "row 4, column 'x': cannot read 'oops'.*categorical="),
        (["$5", "$7", "$5"], r"row 1, column 'x': cannot read '\$5'"),
        (["2024-01-02", "2024-01-03"], "cannot read '2024-01-02'"),
        ([f"order {at}" for at in range(200)], "200 different texts.*leave it out of obs"),
        ([[1, 2], [3], [4, 5]], "row 2, column 'x'.*a vector of 2 numbers"),
        ([str(np.arange(2000.0))] * 2, "row 1, column 'x'.*a vector of numbers"),
        (["[0,5 1,5]"] * 2, "row 1, column 'x'"),
        ([None, None], "every cell of the columns"),
    ],
)
def test_a_column_that_is_no_observation_is_refused(cells, cause):
    with pytest.raises(ValueError, match=cause):
        read(column(cells))


def test_categorical_names_a_column_of_obs():
    with pytest.raises(ValueError, match="categorical has 'y', which is not among obs"):
        read(column([1, 2]).assign(y=1), categorical=["y"])


@pytest.mark.parametrize("form", ["NFD", "NFKC"])
def test_names_differ_only_in_unicode_form_or_kind_of_space(as_source, form):
    name = "débit par m²"
    typed = unicodedata.normalize(form, name).replace(" ", "\xa0")
    log = pd.DataFrame({typed: [name, typed, "x"], "move": [name, typed, "x"], "reward": 1})
    data = read(as_source(log), obs=[name], action="move")
    assert data.obs.ravel().tolist() == data.action.tolist() == [0, 0, 1]
    assert_array_equal(data.obs_encoding.encode(log)[0], data.obs)


def test_json_lines_may_leave_out_keys_and_order_them_freely(tmp_path):
    rows = [{"reward": 1, "a/b": 2}, {"a/b": 4, "reward": 2, "y": "u"}, {"reward": 3, "y": "u"}]
    (tmp_path / "log.ndjson").write_text("\r\n\r\n".join(map(json.dumps, rows)))
    data = read(tmp_path / "log.ndjson", obs=["a/b", "y"])
    assert data.obs.tolist() == [[2, 0, 1], [4, 0, 0], [3, 1, 0]]


def test_a_workbook_with_a_cover_sheet_a_title_and_an_empty_row(tmp_path):
    log = pd.DataFrame({"X": [1 / 3, None, 2 / 3], "Reward": [1, None, 2]})
    log["day"] = pd.to_datetime(["2024-02-01", None, "2024-01-02"])
    with pd.ExcelWriter(tmp_path / "log.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Cover")
        log.to_excel(book, sheet_name="Log", startrow=3, startcol=1, index=False)
        book.sheets["Log"].write("A1", "Weekly report")
    assert_allclose(read(tmp_path / "log.xlsx", time="day").obs.ravel(), [2 / 3, 1 / 3], rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.csv", b"0.5,20\n0.25,21\n", "lack a header"),
        ("log.csv", b"dry,water,1\nwet,pick,2\n", "lack a header"),
        ("log.txt", b"5.0e-01 2.0e+01\n1 2\n", "lack a header.*separated by commas"),
        ("log.txt", b"x reward\n1 2\n", "separated by commas"),
        ("log.pickle", b"\x80\x05\x95\xff", "read as CSV unless"),
        ("log.xlsx", b"x,reward\n1,2\n", "log.xlsx cannot be read"),
        ("log.jsonl", b'{"x": 1, "reward": 2}\n{"x": 2, "rew', "Malformed JSON"),
        ("log.jsonl", b"", "is empty"),
    ],
)
def test_a_file_in_another_layout_is_named_as_such(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize("states", [np.arange(4), np.array([*"abcd"])])
@pytest.mark.parametrize("flags", [{}, {"terminated": "done"}])
def test_a_run_is_truncated_wherever_next_obs_jumps(states, flags):
    step = np.tile([0, 1, 2], 12)
    log = column(states[step]).assign(then=states[step + 1], done=False)
    data = read(log, next_obs="then", ends="truncated", **flags)
    assert_array_equal(data.truncated, step == 2)
    assert not data.terminated.any()


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_continuous_actions_are_refused(rng, shape):
    with pytest.raises(ValueError, match=r"column 'valve'.*looks continuous"):
        read(column([0] * 40).assign(valve=[*rng.random((40, *shape))]), action="valve")


def test_many_levels_give_a_warning_and_a_few_give_none(rng):
    log = column([0] * 2000).assign(fine=rng.random(2000).round(2), dose=rng.choice([0.5, 1], 2000))
    assert len(read(log, action="dose").action_names) == 2
    with pytest.warns(UserWarning, match="looks continuous"):
        read(log, action="fine")
