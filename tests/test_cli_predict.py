"""What `fastvfa predict` writes, and what it leaves alone."""

import contextlib
import gzip
import io
import json
import os
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastvfa as fv
from fastvfa.cli import main
from fastvfa.data.tables import parquet_file, predictions
from fastvfa.data.tables import source as any_source
from fastvfa.saving.atomic import _mode_within, check_not_an_input

pytestmark = pytest.mark.once

TABLE = pd.DataFrame({"x": [1.0, 2, 3]})
VALUES = pytest.approx([2, 4, 6], rel=1e-3)


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Runs a model whose value is twice x."""
    monkeypatch.chdir(tmp_path)
    log = TABLE.assign(reward=2 * TABLE["x"], done=1)
    data = fv.Transitions.from_table(log, obs=["x"], terminated="done")
    fv.LSTD(fv.DenseInput(1), ridge=1e-9).fit(data).save("m.vfa")
    TABLE.to_csv("t.csv", index=False)
    return lambda line: (main(["predict", "m.vfa", *line.split()]), *capsys.readouterr())


@pytest.mark.parametrize(
    "out", ["m.vfa", "t.csv", "./t.csv", "no/../t.csv", "u.csv", "soft.csv", "hard.csv"]
)
def test_no_input_is_replaced(predict, out):
    TABLE.to_csv("u.csv", index=False)
    os.symlink("m.vfa", "soft.csv")
    os.link("u.csv", "hard.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = predict(f"?.csv --out {out}")
    assert (status, out in err, "being read" in err) == (2, True, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_refusal_names_both_files(predict):
    os.symlink("t.csv", "link")
    check_not_an_input(None, "t.csv")
    check_not_an_input("m.vfa", "missing", "t.csv")
    with pytest.raises(ValueError, match=r"link.*t\.csv"):
        check_not_an_input("link", "m.vfa", Path("t.csv"))


@pytest.mark.skipif(os.name != "posix", reason="sets permission bits")
@pytest.mark.parametrize(
    ("table", "model", "umask", "expected"),
    [
        (0o600, 0o644, 0o022, 0o600),
        (0o644, 0o640, 0o022, 0o640),
        (0o444, 0o644, 0o022, 0o644),
        (0o666, 0o666, 0o077, 0o600),
    ],
)
def test_a_new_output_is_as_private_as_its_inputs(predict, table, model, umask, expected):
    Path("old.csv").touch()
    for name, mode in {"t.csv": table, "m.vfa": model, "old.csv": 0o664}.items():
        os.chmod(name, mode)
    before = os.umask(umask)
    try:
        for out, mode in {"new.csv": expected, "new.parquet": expected, "old.csv": 0o664}.items():
            assert predict(f"t.csv --out {out}")[0] == 0
            assert stat.S_IMODE(os.stat(out).st_mode) == mode
    finally:
        os.umask(before)


def test_another_group_gets_only_what_others_do():
    for mode, group, expected in [(0o640, 7, 0o640), (0o640, 8, 0o600), (0o664, 8, 0o644)]:
        of_group_7 = os.stat_result((mode, 0, 0, 0, 0, 7, 0, 0, 0, 0))
        assert _mode_within(0o666, [of_group_7], group) == expected


@pytest.mark.parametrize("out", ["o.csv", "o.csv.gz", "o.tsv", "o.tsv.gz", "O.TSV.GZ", "o.Csv.Gz"])
def test_the_ending_gives_the_format(predict, out):
    assert predict(f"t.csv --out {out}")[0] == 0
    written = Path(out).read_bytes()
    text = (gzip.decompress(written) if "gz" in out.lower() else written).decode()
    table = pd.read_csv(io.StringIO(text), sep="\t" if "tsv" in out.lower() else ",")
    assert (list(table), table["value"].tolist()) == (["x", "value"], VALUES)
    assert predict(out)[1].startswith("x,value,predicted_value\n")


def test_tabs_go_with_decimal_commas(predict):
    Path("t.csv").write_text("x;note\n0,5;a\n")
    predict("t.csv --out o.tsv")
    assert pd.read_csv("o.tsv", sep="\t", decimal=",")["value"][0] == pytest.approx(1)


@pytest.mark.parametrize("out", ["o.xlsx", "o", "o.gz", "o.parquet.gz"])
def test_an_unknown_ending_is_refused_before_any_work(predict, out):
    Path("m.vfa").write_text("no model")
    status, _, err = predict(f"t.csv --out {out}")
    assert (status, Path(out).exists()) == (2, False)
    assert ".csv, .csv.gz, .tsv, .tsv.gz, .parquet, .pq" in err


def test_standard_output_is_utf_8_on_any_terminal(predict, monkeypatch):
    Path("t.csv").write_bytes('x,città\n1,"東京\r\né"\n'.encode())
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
        assert predict("t.csv")[0] == 0
    with contextlib.redirect_stdout(text := io.StringIO()):
        assert predict("t.csv")[0] == 0
    assert terminal.buffer.getvalue().decode() == text.getvalue()
    assert text.getvalue().startswith('x,città,value\n1,"東京\r\né",')


@pytest.mark.parametrize("source", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("out", ["o.csv", "o.parquet"])
def test_the_other_columns_pass_through(predict, source, out):
    instants = pd.to_datetime(np.array([1, 2, 3]) + 1_700_000_000 * 10**9, utc=True)
    table = pd.DataFrame(
        {
            "X": [7, 8, 9],
            "x": TABLE["x"],
            "Value": 0,
            "predicted_value": 1,
            "at": instants.tz_convert("Europe/Paris"),
            "took": pd.to_timedelta([1, 0, 10**17 + 1]),
            "note": [" spaces ", 'Dear "Sir",\n' + "a, " * 9 + "\nbye", "a" * 3_000_000],
        }
    )
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    assert predict(f"{source} --out {out}")[0] == 0
    found = pd.read_csv(out) if out == "o.csv" else pd.read_parquet(out)
    assert list(found) == [*table, "predicted_predicted_value"]
    assert found.pop("predicted_predicted_value").tolist() == VALUES
    if "csv" in source + out:
        found["at"] = pd.to_datetime(found["at"], utc=True).dt.tz_convert("Europe/Paris")
        found["took"] = pd.to_timedelta(found["took"])
        found = found.astype(table.dtypes)
    pd.testing.assert_frame_equal(found, table, check_exact=True)


def test_nested_and_rare_types_pass_through(predict):
    table = pa.table(
        {
            "x": TABLE["x"],
            "list": [[1, 2]] * 3,
            "struct": [{"a": "é", "A": [2]}] * 3,
            "wide": pa.array([10**50] * 3, pa.decimal256(60, 0)),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 1), int)),
            "kind": pa.array(["a", None, "b"]).dictionary_encode(),
            "nothing": pa.nulls(3),
        }
    )
    pq.write_table(table, "t.parquet")
    assert predict("t.parquet --out o.parquet")[0] == 0
    assert pq.read_table("o.parquet").drop_columns("value").equals(pq.read_table("t.parquet"))
    first = pd.read_csv(io.StringIO(predict("t.parquet")[1]), dtype=str).iloc[0]
    cells = [json.loads(first[name]) for name in ("list", "struct", "wide", "tensor")]
    assert cells == [[1, 2], {"a": "é", "A": [2]}, 10**50, [1, 1]]


@pytest.mark.parametrize("source", ["t.csv", "t.parquet"])
def test_thousands_of_columns_pass_through(predict, source):
    table = pd.concat([TABLE, pd.DataFrame(np.arange(6000).reshape(3, -1)).add_prefix("c")], axis=1)
    (table.to_csv if source == "t.csv" else table.to_parquet)(source, index=False)
    found = pd.read_csv(io.StringIO(predict(source)[1]))
    assert found.pop("value").tolist() == VALUES
    pd.testing.assert_frame_equal(found, table)


def test_the_files_of_a_glob_may_differ(predict):
    parts = [{"x": [1], "n": [1], "id": [5]}, {"id": ["b"], "X": [2.0], "n": [0.5], "more": [True]}]
    for day, part in enumerate(parts):
        os.makedirs(f"run=7/day={day}")
        pq.write_table(pa.table(part), f"run=7/day={day}/t.parquet")
    assert predict("run=7/*/t.parquet --out o.parquet")[0] == 0
    assert pq.read_table("o.parquet").to_pydict() == {
        "x": [1, 2],
        "n": [1, 0.5],
        "id": ["5", "b"],
        "day": [0, 1],
        "more": [None, True],
        "value": pytest.approx([2, 4]),
    }


@pytest.mark.parametrize("source", ["t.csv", "t.parquet"])
def test_predictions_stay_beside_their_rows(predict, monkeypatch, source):
    monkeypatch.setattr(predictions, "rows_at_once", lambda columns: 777)
    for module in (any_source, parquet_file):
        monkeypatch.setattr(module, "rows_at_once", lambda columns: 1000)
    x = np.arange(5000.0)
    x[::7] = np.nan
    table = pd.DataFrame({"x": x, "twin": x})
    (table.to_csv if source == "t.csv" else table.to_parquet)(source, index=False)
    found = pd.read_csv(io.StringIO(predict(source)[1]))
    assert found["twin"].tolist() == table["twin"].dropna().tolist()
    assert found["value"].tolist() == pytest.approx(2 * found["twin"])


def test_repeated_and_empty_names_get_their_own(predict):
    Path("t.csv").write_text(",a,a,a_1,x\n0,1,2,3,4\n")
    assert predict("t.csv")[1].startswith("column1,a,a_2,a_1,x,value\n0,1,2,3,4,")


def test_no_cell_or_name_is_left_as_a_formula(predict):
    cells = {"x": [-1], "=name": ["=1+1"], "bytes": [b"@sum"], "number": ["-1.5"]}
    pq.write_table(pa.table(cells), "t.parquet")
    out = predict("t.parquet")[1]
    assert out.startswith("x,'=name,bytes,number,value\n-1,'=1+1,\\x27@sum,-1.5,-")
