import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastvfa as fv

pytestmark = pytest.mark.once

CLEAN = """ep,t,x,move,reward,done
a9,1,0.5,left,1,false
a9,2,1500.25,right,-2.5,true
a10,1,10,right,0,false
a10,2,11,left,3,false
a10,3,12,,,false
a11,1,20,left,7,true
a12,1,30,,,false
"""
HEADER, *LINES = CLEAN.splitlines()
NAMES = {"obs": ["x"], "action": "move", "episode": "ep", "time": "t", "terminated": "done"}


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **changes):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fv.Transitions.from_table(tmp_path / name, **{**NAMES, **changes})

    return read


def assert_is_clean(data):
    assert data.obs.ravel().tolist() == [0.5, 1500.25, 10, 11, 20]
    assert data.next_obs[~data.terminated].ravel().tolist() == [1500.25, 11, 12]
    assert data.reward.tolist() == [1, -2.5, 0, 3, 7]
    assert data.terminated.tolist() == [0, 1, 0, 0, 1]
    assert data.truncated.tolist() == [0, 0, 0, 1, 0]
    assert [data.action_names[action] for action in data.action] == [
        "left",
        "right",
        "right",
        "left",
        "left",
    ]
    assert data.obs_names == ["x"]


def with_times(*times, order=reversed):
    rows = [line.split(",") for line in order(LINES)]
    return "\n".join(
        [HEADER] + [",".join([row[0], times[int(row[1]) - 1], *row[2:]]) for row in rows]
    )


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1500", "1.500"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Run 7, exported today\n\n" + CLEAN,
    "padded title": "Run 7,,,,,\n,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\na10", "\n\n,,,,,\na10") + "\n\n",
    "upper case": CLEAN.replace(HEADER, HEADER.upper())
    .replace("true", "TRUE")
    .replace("false", "No"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes and thousands": CLEAN.replace("1500.25", '"1,500.25"').replace("left", '"left"'),
    "numeric flags": CLEAN.replace("true", "1.0").replace("false", "0"),
    "an action's other case": CLEAN.replace("left,7", "LEFT,7"),
    "missing as NA": CLEAN.replace(",,,", ",,NA,"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "unsorted": with_times("9", "10", "11"),
    "timestamps": with_times("2024-03-01 09:00:00+01:00", "2024-03-01T08:30:00Z", "2024-03-02"),
    "day first": with_times("31/01/2024", "01/02/2024", "02/02/2024"),
    "month first": with_times("1/31/2024 9:00 AM", "1/31/2024 1:00 PM", "2/1/2024 8:00 AM"),
    "months": with_times("2023-9", "2023-10", "2024-01"),
    "fractions": with_times("0.998", "1.000", "10.25"),
    "a note of two lines": CLEAN.replace("\n", ',"see\nme, later"\n').replace(
        'done,"see\nme, later"', "done,note"
    ),
    "nanoseconds": with_times(*(str(1700000000000000000 + n) for n in range(3))),
    "coarse times, in order": with_times("1", "1", "1", order=list),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_users_save_it_reads_as_the_clean_one(read, text):
    assert_is_clean(read(text))


def test_other_encodings_and_compression(read):
    assert_is_clean(read(gzip.compress(CLEAN.encode()), "log.csv.gz"))
    assert_is_clean(read(("Café\n" + CLEAN).encode("latin-1"), encoding="latin-1"))
    assert_is_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    with pytest.raises(ValueError, match="encoding"):
        read(CLEAN.replace("left", "café").encode("latin-1"))


def test_frames_parquet_and_globs(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    frame = pd.read_csv(tmp_path / "log.csv")
    frame["t"] = pd.to_datetime(frame["t"], unit="ns")
    frame[:3].to_parquet(tmp_path / "part-9.parquet")
    frame[3:][frame.columns[::-1]].to_parquet(tmp_path / "part-10.parquet")
    for source in (
        frame,
        frame[::-1],
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame),
        f"{tmp_path}/part-*.parquet",
    ):
        assert_is_clean(fv.Transitions.from_table(source, **NAMES))
    with pytest.raises(ValueError, match="'a10' is in more than one file"):
        fv.Transitions.from_table(f"{tmp_path}/part-*.parquet", **{**NAMES, "time": None})


def test_names_and_paths_stay_text(read):
    name = 'x\'); DROP TABLE "cells"; --'
    text = CLEAN.replace(",x,", ',"' + name.replace('"', '""') + '",')
    assert read(text, "it's [1]*.csv", obs=[name]).obs_names == [name]


@pytest.mark.parametrize(
    ("text", "changes", "cause"),
    [
        (CLEAN, {"obs": ["y"]}, r"no column 'y'; its columns are \['ep'"),
        (CLEAN.replace("ep,t", "x,t"), {"episode": None}, "more than one column 'x'"),
        (CLEAN.replace("a10,1,", "a10,,"), {}, "row 3, column 't': the cell is empty"),
        (CLEAN.replace("left,3", "left,"), {}, "row 4, column 'reward': the cell is empty"),
        (CLEAN.replace("left,7", ",7"), {}, "row 6, column 'move': the cell is empty"),
        (CLEAN.replace(",11,", ",eleven,"), {}, "row 4, column 'x': cannot read 'eleven'"),
        (CLEAN.replace(",11,", ",inf,"), {}, "row 4, column 'x': cannot read 'inf'"),
        (CLEAN.replace("7,true", "7,2"), {}, "row 6, column 'done': cannot read '2'"),
        (CLEAN.replace("1500.25", "1,500.25"), {}, "row 2: it has more or fewer cells"),
        (CLEAN.replace("30,,,false", "30,,false"), {}, "row 7: it has more or fewer cells"),
        (CLEAN.replace("right,0", '"right,0'), {}, "row 3: a quote opens"),
        (CLEAN.replace(",,,", ',",,'), {}, "row 5: a quote opens"),
        (CLEAN.replace("left,7", "NA,7"), {}, "row 6, column 'move': the cell is empty"),
        (
            CLEAN.replace(",", ";").replace("0.5", "1.200").replace(".25", "").replace("2.5", "2"),
            {},
            "row 1.*set decimal",
        ),
        (with_times("998", "999", "1.000"), {}, "two ways"),
        (with_times("11.2023", "12.2023", "01.2024"), {}, "two ways"),
        (
            "x;reward\n1,234;1\n2;\n",
            {"action": None, "episode": None, "time": None, "terminated": None},
            "row 1.*set decimal",
        ),
        (with_times("01/02/2024", "02/01/2024", "03/03/2024"), {}, "two ways"),
        (with_times("1", "2", "soon"), {}, "row 3, column 't': cannot read 'soon'"),
        (with_times("1", "1", "2"), {}, "same episode and time"),
        (CLEAN, {"terminated": None}, 'row 2 is the last of its episode.*ends="terminated"'),
        (CLEAN, {"action_names": ["left"]}, "has the action 'right'"),
        (CLEAN, {"ends": "yes"}, "ends must be"),
        (HEADER, {}, "no transition"),
        ("", {}, "empty"),
    ],
)
def test_a_fault_is_named_with_its_place(read, text, changes, cause):
    with pytest.raises(ValueError, match=cause):
        read(text, **changes)


def test_an_outcome_on_the_last_row_is_never_dropped_silently():
    log = pd.DataFrame(
        {
            "ep": [1, 1, 1, 2, 2, 2],
            "x": [0, 1, 2, 10, 11, 12],
            "reward": [0, 0, 5, 0, 0, 7],
            "done": False,
        }
    )
    with pytest.raises(ValueError, match="ends="):
        fv.Transitions.from_table(log, obs="x", episode="ep")
    with pytest.warns(UserWarning, match="2 episodes stop"):
        fv.Transitions.from_table(log, obs="x", episode="ep", terminated="done")
    ended = fv.Transitions.from_table(log, obs="x", episode="ep", ends="terminated")
    assert ended.reward[ended.terminated].tolist() == [5, 7]
    cut = fv.Transitions.from_table(log, obs="x", episode="ep", ends="truncated")
    assert np.c_[cut.obs, cut.next_obs].tolist() == [[0, 1], [1, 2], [10, 11], [11, 12]]
    assert cut.truncated.tolist() == [0, 1, 0, 1]


def test_a_large_table_comes_back_as_it_was_logged(rng):
    data = fv.collect("CartPole-v1", steps=300_000, seed=0)
    now, later = list("abcd"), list("efgh")
    log = pd.DataFrame(np.c_[data.obs, data.next_obs], columns=now + later).assign(
        reward=data.reward,
        action=data.action * 5 - 1,
        done=data.terminated,
        cut=data.truncated,
        ep=data.starts.cumsum(),
        t=np.arange(len(data)),
    )
    names = {"obs": now, "action": "action", "terminated": "done", "truncated": "cut"}
    shuffled = log.sample(frac=1, random_state=0)
    for found in (
        fv.Transitions.from_table(log, next_obs=later, **names),
        fv.Transitions.from_table(shuffled, next_obs=later, episode="ep", time="t", **names),
    ):
        for column in ("obs", "next_obs", "terminated", "truncated"):
            assert_array_equal(getattr(found, column), getattr(data, column))
        assert_array_equal(found.action, data.action * 5 - 1)
    inferred = fv.Transitions.from_table(log, ends="truncated", **names)
    going = ~inferred.terminated
    assert_array_equal(inferred.next_obs[going], data.next_obs[: len(inferred)][going])


def test_chunks_that_number_their_actions_differently_are_refused(read):
    model = fv.LSPI(fv.TileCoder([0], [40]), 2).fit(read(CLEAN))
    with pytest.raises(ValueError, match="action_names"):
        model.partial_fit(read(CLEAN.replace("left", "up")))
    assert model.steps == 5


def test_the_files_of_a_glob_share_a_decimal_mark(tmp_path):
    (tmp_path / "1.csv").write_text("x;reward\n950;1,5\n1.200;2\n")
    (tmp_path / "2.csv").write_text("x;reward\n950;1\n1.200;2\n")
    data = fv.Transitions.from_table(f"{tmp_path}/*.csv", obs="x", ends="terminated")
    assert data.obs.tolist() == [950, 1200, 950, 1200]


def test_names_are_matched_and_not_their_order():
    log = pd.DataFrame(
        {"p": [1, 0] * 5, "q": [0, 1] * 5, "move": list("ab") * 5, "reward": [1, 2] * 5, "done": 1}
    )
    data, swapped = (
        fv.Transitions.from_table(log, obs=obs, action="move", terminated="done")
        for obs in (["p", "q"], ["q", "p"])
    )
    model = fv.LSPI(fv.DenseInput(2), 2).fit(data)
    assert_array_equal(model.q_values(log[["done", "q", "p"]]), model.q_values(data.obs))
    with pytest.raises(ValueError, match="obs_names"):
        fv.estimate_value(swapped, features=model.features, policy=model)
    by_name = fv.estimate_value(
        data, features=model.features, policy=lambda obs: "A" if obs[0] else "b"
    )
    assert by_name.value == pytest.approx(1.5)


def test_parallel_reading_keeps_the_order_of_rows():
    # Three of DuckDB's row groups, which its threads finish in any order.
    x = np.arange(300_000)
    log = pd.DataFrame(
        {
            "x": x,
            "y": 1.0 * x,
            "z": 2.0 * x,
            "move": x % 2,
            "reward": 1.0,
            "done": x % 20 == 19,
            "cut": False,
        }
    )
    for _ in range(4):
        data = fv.Transitions.from_table(
            log, obs=["x", "y", "z"], action="move", terminated="done", truncated="cut"
        )
        assert_array_equal(data.obs[:, 0], x)
        assert_array_equal(data.next_obs[:, 0], x + ~log["done"])


@pytest.mark.parametrize(
    ("text", "options", "actions"),
    [
        ('x,move,reward\n0.5,"1,000",0\n1,1,0\n2,1000,0\n', {}, [1000, 1, 1000]),
        ("x;move;reward\n0,5;1.000;0\n1;1;0\n2;1,000;0\n", {}, [1000, 1, 1]),
        ('x,move,reward\n0,"1,000",0\n1,1,0\n', {"decimal": "."}, [1000, 1]),
        ("x;move;reward\n0;1,0;0\n1;\N{MINUS SIGN}2;0\n", {}, [1, -2]),
        ('x,move,reward\n0,"$1,000",0\n1,$1,0\n', {"action_names": ["$1", "$1,000"]}, [1, 0]),
        ("x;move;reward\n0,5;1.2;0\n1;1.1;0\n", {}, [1, 0]),
        ("x,move,reward\n0,n,0\n1,f,0\n2,y,0\n", {}, [1, 0, 2]),
    ],
)
def test_an_action_is_read_with_the_files_decimal_mark(read, text, options, actions):
    plain = {"episode": None, "time": None, "terminated": None, "ends": "terminated"}
    assert read(text, **plain, **options).action.tolist() == actions


def test_an_action_that_could_have_decimals_or_thousands_is_refused(read):
    with pytest.raises(ValueError, match=r"row 1, column 'move'.*set decimal"):
        read('ep,t,x,move,reward,done\na,1,0,"1,000",0,0\na,2,1,1,0,1\n')


def test_next_obs_columns_do_not_say_how_episodes_end():
    log = pd.DataFrame({"ep": [1, 1, 2, 2], "x": [0, 1, 0, 1], "y": [1, 2, 1, 2], "reward": 1})

    def read(rows=log, **options):
        return fv.Transitions.from_table(rows, obs="x", next_obs="y", **options)

    with pytest.raises(ValueError, match=r"row 2 is the last of its episode.*ends="):
        read(episode="ep")
    for ends in (None, "terminated"):
        with pytest.raises(ValueError, match="row 2: its next_obs is not"):
            read(ends=ends)
    assert read(episode="ep", ends="terminated").terminated.tolist() == [0, 1, 0, 1]
    assert not read(ends="truncated").terminated.any()
    assert read(log[:2]).truncated.tolist() == [0, 1]  # one unbroken stream


def test_pandas_types_that_duckdb_lacks():
    months = pd.PeriodIndex(["2024-01", "2023-09", "2023-10"], freq="M")
    x = pd.arrays.SparseArray([2.0, 0.0, 1.0])
    log = pd.DataFrame(
        {"t": months, "x": x, "reward": 1, "band": pd.interval_range(0, 3), "z": 1j}
    ).assign(binned=pd.cut([1, 2, 3], 2), quarter=months.asfreq("Q").astype("category"))
    before = log.copy()
    data = fv.Transitions.from_table(log, obs="x", time="t", ends="terminated")
    assert data.obs.tolist() == [0, 1, 2]
    pd.testing.assert_frame_equal(log, before)
    with pytest.raises(ValueError, match="column 't': cannot read"):
        fv.Transitions.from_table(log, obs="t", ends="terminated")


@pytest.mark.parametrize("layout", ["by month", "by customer", "shuffled", "joining", "no time"])
def test_a_log_that_stops_does_not_overstate_its_terminations(rng, layout):
    """A fifth of the customers leave each month, and the log stops after three."""
    months, ids = [], np.arange(3_000)
    for month in range(3):
        if layout == "joining":
            ids = np.append(ids, 10_000 * (month + 1) + np.arange(3_000))
        left = rng.random(len(ids)) < 0.2
        day = pd.Timestamp("2026-01-01") + pd.to_timedelta(30 * month + ids % 28, "D")
        months.append(pd.DataFrame({"id": ids, "day": day, "month": month, "left": left}))
        ids = ids[~left]
    log = pd.concat(months).assign(reward=1.0)
    if layout != "by month":
        log = (
            log.sample(frac=1, random_state=0)
            if layout == "shuffled"
            else log.sort_values(["id", "day"])
        )
    columns = {"obs": "month", "episode": "id", "time": None if layout == "no time" else "day"}
    data = fv.Transitions.from_table(log, **columns, terminated="left", ends="truncated")
    assert len(data) == np.count_nonzero(log.month < 2)
    assert data.terminated.mean() == pytest.approx(0.2, abs=0.025)


def test_outcomes_that_come_only_at_the_last_step_are_kept():
    log = pd.DataFrame({"id": np.arange(300) // 3, "x": np.arange(300) % 3, "reward": 0.0})
    log["won"] = (log.x == 2) & (log.id % 2 == 0)
    data = fv.Transitions.from_table(log, obs="x", episode="id", terminated="won")
    assert np.count_nonzero(data.terminated) == 50
