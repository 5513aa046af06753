"""What a table holds is read the same from every kind of source, whatever else is in it."""

import datetime
import gzip
import os
import signal
import tempfile
import threading
import uuid
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastvfa as fv
from fastvfa.data.tables import csv_file
from fastvfa.data.tables.database import open_database

pytestmark = pytest.mark.once

LOG = pd.DataFrame({"x": [1.0, 2, 3], "reward": [0.0, 0, 1]})
NANOSECONDS = np.array([300, 200, 100])
INSTANTS = pd.to_datetime(NANOSECONDS + 1_700_000_000 * 10**9, utc=True)


def read(source, **changes):
    return fv.Transitions.from_table(source, **{"obs": "x", "ends": "terminated"} | changes)


def save(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
    return path


def objects(*cells):
    return pd.Series(cells, dtype=object)


@pytest.fixture(params=["pandas", "arrow dtypes", "polars", "arrow", "stream", "parquet", "csv"])
def as_source(request, tmp_path):
    return {
        "pandas": lambda frame: frame,
        "arrow dtypes": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_pandas,
        "arrow": pa.table,
        "stream": lambda frame: pa.table(frame).to_reader(max_chunksize=2),
        "parquet": lambda frame: save(frame, tmp_path / "log.parquet"),
        "csv": lambda frame: save(frame, tmp_path / "log.csv"),
    }[request.param]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
class TestFolderNames:
    @pytest.mark.parametrize("own", ["reward", "Reward"])
    def test_a_files_own_column_wins(self, tmp_path, name, own):
        path = save(LOG.rename(columns={"reward": own}), tmp_path / "reward=5" / "x=7" / name)
        for source in (path, tmp_path / "*" / "*" / name):
            assert read(source).reward.tolist() == [0, 0, 1]
            assert read(source).obs.tolist() == [1, 2, 3]

    def test_partitions_are_columns(self, tmp_path, name):
        for user, day, x in [("a%2Fb", 10, 2), ("a%2Fb", 9, 1), ("c", 9, 3)]:
            save(LOG[:1].assign(x=x), tmp_path / f"user={user}" / f"day={day}" / name)
        names = {"obs": ["x", "day"], "episode": "user", "action": "user", "time": "day"}
        data = read(tmp_path / "**" / name, **names)
        assert data.obs.tolist() == [[1, 9], [2, 10], [3, 9]]
        assert (data.terminated.tolist(), data.action_names) == ([0, 1, 1], ["a/b", "c"])
        assert read(tmp_path / "user=c" / "day=9" / name, **names).obs.tolist() == [[3, 9]]

    def test_a_folder_above_the_table_is_no_reward(self, tmp_path, name):
        path = save(LOG[["x"]], tmp_path / "reward=5" / name)
        with pytest.raises(ValueError, match="no column 'reward'"):
            read(path)
        assert read(tmp_path / "*" / name).reward.tolist() == [5, 5, 5]

    def test_a_partition_may_be_empty(self, tmp_path, name):
        path = save(LOG, tmp_path / "day=__HIVE_DEFAULT_PARTITION__" / name)
        assert len(read(path)) == 3
        with pytest.raises(ValueError, match="column 'day': the cell is empty"):
            read(path, episode="day")


@pytest.mark.parametrize("usual", [0, False, "0", np.int8(0), Decimal(0)])
@pytest.mark.parametrize("rare", [0.375, Decimal("0.375"), Fraction(3, 8), "0.375"])
def test_rare_fractions_in_an_object_column(usual, rare):
    cells = objects(*[usual] * 10_000)
    cells[37::1000] = rare
    data = read(pd.DataFrame({"x": cells, "reward": cells}))
    assert data.reward.sum() == data.obs.sum() == 3.75


def test_rare_objects_in_the_columns_of_labels():
    action, episode, time = objects(*[1] * 10_000), objects(*[1] * 10_000), objects(*range(10_000))
    action[37], episode[41], time[43] = 1.25, 1.25, -0.125
    log = pd.DataFrame({"x": range(10_000), "reward": 0, "a": action, "e": episode, "t": time})
    assert np.flatnonzero(read(log, action="a").action).tolist() == [37]
    assert read(log, episode="e").obs[-1] == 41
    assert read(log, time="t").obs[0] == 43


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (objects(1.234, "2,5", True), {}, [1.234, 2.5, 1]),
        (objects(1.234, "2.500", np.float32(-0.5)), {"decimal": ","}, [1.234, 2500, -0.5]),
        (objects(2**70, 1, 2), {}, [2.0**70, 1, 2]),
        (objects(1, 2.5, "3").astype("category"), {}, [1, 2.5, 3]),
    ],
)
def test_a_number_among_texts_keeps_its_value(cells, options, values):
    assert read(LOG.assign(x=cells), **options).obs.tolist() == values


def test_objects_that_are_equal_are_one_label_and_no_others_are():
    big = 2**60
    for ids in (
        objects(7, 7.0, "a"),
        objects(big, float(big), big + 1),
        objects((1, 2), (1, 2), 3),
    ):
        assert read(LOG.assign(e=ids), episode="e").terminated.tolist() == [0, 1, 1]
    named = read(LOG.assign(a=objects("stop", 0.5, Decimal("0.50"))), action="a")
    assert (named.action_names, named.action.tolist()) == (["0.5", "stop"], [1, 0, 0])
    polars = pl.from_pandas(LOG).with_columns(pl.Series("x", [1, 0.5, "2"], dtype=pl.Object))
    assert read(polars).obs.tolist() == [1, 0.5, 2]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_missing_object_is_an_empty_cell(missing):
    assert read(LOG.assign(x=objects(1, missing, "3"))).obs.tolist() == [[1, 0], [2, 1], [3, 0]]


def test_names_that_differ_in_case(as_source):
    log = pd.concat([pd.DataFrame({"X": [9.0] * 3, "x_1": 8}), LOG], axis=1)
    data = read(as_source(log), obs=["x", "X", "x_1"])
    assert data.obs.tolist() == [[1, 9, 8], [2, 9, 8], [3, 9, 8]]
    with pytest.raises(ValueError, match="only one column for both 'x' and 'X'"):
        read(as_source(LOG), obs=["x", "X"])
    with pytest.raises(ValueError, match="only one column for both 'x' and 'X'"):
        fv.LSTD(fv.DenseInput(2)).fit(read(log, obs=["x", "X"])).predict(LOG)


TIMES = {
    "UTC": INSTANTS,
    "a zone": INSTANTS.tz_convert("Asia/Kolkata"),
    "no zone": INSTANTS.tz_localize(None),
    "before 1970": pd.to_datetime(NANOSECONDS - 200, utc=True),
    "the hour that repeats": pd.to_datetime(
        ["2023-10-29 01:00:00.000000002", "2023-10-29 01:00:00.000000001", "2023-10-29 00:30:00.0"],
        utc=True,
    ).tz_convert("Europe/Paris"),
    "durations": pd.to_timedelta(NANOSECONDS),
    "durations about zero": pd.to_timedelta([1, -1, -2]),
    "long durations": pd.to_timedelta([10**17 + 1, 10**17, -(10**17) - 1]),
    "categories": pd.Categorical(INSTANTS),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_nanoseconds_order_the_rows(as_source, times):
    assert read(as_source(LOG.assign(t=times)), time="t").obs.tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        ([f"2024-01-01T09:00:00.000000{n}Z" for n in (3, 25, 125)], None),
        (
            [
                "2024-01-01T08:00:00.000000002-01:00",
                "2024-01-01 10:00:00.000000001+0100",
                "2024-01-01T09:00:00Z",
            ],
            None,
        ),
        ([f"01/02/2024 09:00:00.000000{n} +0100" for n in NANOSECONDS], "%d/%m/%Y %H:%M:%S.%n %z"),
        ([f"31/01/2024 09:00:00.000000{n}" for n in NANOSECONDS], None),
        ([f"09:00:00.000000{n}" for n in NANOSECONDS], None),
        ([f"1700000000.00000000{n}" for n in (3, 2, 1)], None),
        ([Decimal(f"1700000000.00000000{n}") for n in (3, 2, 1)], None),
        ([INSTANTS[0].tz_convert("Asia/Tokyo"), *INSTANTS[1:]], None),
        ([pd.Timedelta(2), np.timedelta64(1, "ns"), datetime.timedelta(-1)], None),
    ],
)
def test_nanoseconds_in_texts_and_objects(times, time_format):
    data = read(LOG.assign(t=objects(*times)), time="t", time_format=time_format)
    assert data.obs.tolist() == [3, 2, 1]


def test_times_of_day_and_intervals_in_parquet(tmp_path):
    clock = pa.table(LOG).append_column("t", pa.array(NANOSECONDS, pa.time64("ns")))
    pq.write_table(clock, tmp_path / "clock.parquet")
    duckdb.sql(
        "FROM (VALUES (1, 0, INTERVAL 1 MONTH), (2, 0, INTERVAL 2 DAY), (3, 1, INTERVAL 3 HOUR)) "
        "AS log(x, reward, t)"
    ).write_parquet(str(tmp_path / "interval.parquet"))
    for source in (clock, *tmp_path.iterdir()):
        assert read(source, time="t").obs.tolist() == [3, 2, 1]


def test_the_files_of_a_glob_may_count_time_in_different_units(tmp_path):
    for x, (count, unit) in enumerate([(1, "s"), (5, "ms"), (70, "ns")], 1):
        part = pa.table({"x": [x], "reward": [0], "t": pa.array([count], pa.duration(unit))})
        pq.write_table(part, tmp_path / f"{x}.parquet")
    assert read(tmp_path / "*.parquet", time="t").obs.tolist() == [3, 2, 1]


NOTES = {
    "huge": "a" * 5_000_000,
    "a letter": 'Dear Sir,\nwell, yes, no, "maybe"\r\nbye\n',
    "a row inside": "as pasted:\n1,2,3\nend",
    "commas on the last line": "to do\ntea, milk, jam",
    "the names": "columns\nx,reward,and,many,more\n",
}


@pytest.mark.parametrize("note", NOTES.values(), ids=NOTES)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_unused_text_does_not_matter(tmp_path, note, place):
    (log := LOG.copy()).insert(place, "a note\nof two lines", [note, "", note])
    path = save(log, tmp_path / "log.csv")
    (tmp_path / "LOG.CSV.GZ").write_bytes(gzip.compress(path.read_bytes(), 1))
    for source in tmp_path.iterdir():
        assert read(source).obs.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "rows",
    [
        '1,0,ok\n2,0,"big\n3,1,ok\n',
        '1,0,ok\n2,0,"big\n3,1,ok\nThe end\n',
        '1,0,ok\n2,0,"big\n3,1,"ok"\n4,1,ok\n',
        '1,0,ok\n2,0,"big\n3,1,12"\n4,1,ok\n',
        '1,0,"a\nb, c, d"\n2,0,"\n3,NA,"\n',
    ],
)
def test_a_stray_quote_in_an_unused_column_loses_no_rows(tmp_path, rows):
    (tmp_path / "log.csv").write_text(f"x,reward,note\n{rows}")
    with pytest.raises(ValueError, match="row 2: a quote opens"):
        read(tmp_path / "log.csv")


def test_a_row_past_the_limit_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "MOST_ROW_BYTES", 100_000)
    for size in (150_000, 1_000_000):
        with pytest.raises(ValueError, match="a row of over 100,000 bytes"):
            read(save(LOG.assign(note=["", "a" * size, ""]), tmp_path / "log.csv"))


def test_thousands_of_unused_columns(as_source):
    unused = pd.DataFrame(np.zeros((3, 3000))).add_prefix("a long name " * 5)
    assert read(as_source(pd.concat([unused, LOG], axis=1))).obs.tolist() == [1, 2, 3]


def test_unused_columns_of_any_type(tmp_path):
    frame = LOG.assign(
        picture=[np.zeros((2, 2))] * 3,
        things=[object(), {1: [2]}, {"a": 1, "A": None}],
        small=np.ones(3, "f2"),
        long=np.ones(3, np.longdouble),
    )
    polars = pl.from_pandas(LOG).with_columns(
        pl.Series("things", [object()] * 3), pl.Series("big", [1] * 3, pl.Int128)
    )
    arrow = pa.table(
        dict(LOG)
        | {
            "wide": pa.array([1] * 3, pa.decimal256(60, 2)),
            "x.y": [{"a": 1, "A": [2]}] * 3,
            "id": pa.array([uuid.uuid4().bytes] * 3, pa.uuid()),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 2))),
            "nothing": pa.nulls(3),
        }
    )
    pq.write_table(arrow, tmp_path / "log.parquet")
    for source in (frame, polars, polars.lazy(), arrow, tmp_path / "log.parquet"):
        assert read(source).obs.tolist() == [1, 2, 3]
    # The other columns are looked at where the wanted ones are empty.
    gap = [1, None, 3]
    for source in (
        frame.assign(x=gap, reward=gap),
        polars.with_columns(x=pl.Series(gap), reward=pl.Series(gap)),
        arrow.set_column(0, "x", pa.array(gap)).set_column(1, "reward", pa.array(gap)),
    ):
        with pytest.raises(ValueError, match="row 2, column 'reward': the cell is empty"):
            read(source)


def test_only_rows_that_are_wholly_empty_are_skipped(as_source):
    log = LOG.assign(note="a").reindex([0, 9, 1, 2]).reset_index(drop=True)
    assert read(as_source(log)).obs.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="row 2, column 'reward': the cell is empty"):
        read(as_source(log.assign(note="a")))
    with pytest.raises(ValueError, match="no transition"):
        read(as_source(log[:0]))


def test_a_damaged_parquet_file_is_named(tmp_path):
    (tmp_path / "log.parquet").write_text("x,reward\n1,2\n")
    with pytest.raises(ValueError, match=r"log\.parquet cannot be read"):
        read(tmp_path / "log.parquet")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_comes_out_of_a_query_as_itself(tmp_path, monkeypatch, name):
    class Stopped(KeyboardInterrupt):
        pass

    def stop(*_):
        raise interrupt

    def query():
        with open_database() as database:
            assert os.listdir(tmp_path)
            threading.Timer(0.2, signal.raise_signal, [number]).start()
            database.execute("CREATE TABLE t AS SELECT sum(hash(range)) FROM range(100000000000)")

    number, interrupt = getattr(signal, name), Stopped()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = signal.signal(number, stop)
    try:
        with pytest.raises(Stopped) as caught:
            query()
        assert signal.getsignal(number) is stop
    finally:
        signal.signal(number, before)
    assert caught.value is interrupt
    assert not os.listdir(tmp_path)


def test_a_table_is_read_on_any_thread():
    found = []
    (thread := threading.Thread(target=lambda: found.append(read(LOG)))).start()
    thread.join()
    assert found[0].obs.tolist() == [1, 2, 3]


def test_the_arrow_types_of_polars():
    words = pl.Series(["b", None, "a"])
    log = pl.DataFrame({"x": [1, None, 2], "reward": [0, None, 1], "note": words})
    table = pa.table(log.with_columns(move=words.cast(pl.Categorical)))
    assert read(table, action="move").action.tolist() == [1, 0]
