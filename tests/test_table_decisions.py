"""A table's masks, propensities and elapsed times, and predicting for rows unlike the log's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.cli import main

pytestmark = pytest.mark.once

ROLES = {"obs": ["plan", "logins"], "action": "offer", "terminated": "done"}
MASK = ["can_wait", "can_call"]


@pytest.fixture
def log(tmp_path, monkeypatch):
    """A call pays 1 for each login and waiting pays 0.5, but only the pro plan may be called."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    is_pro, logins = rng.random(400) < 0.7, rng.integers(3, size=400)
    can_call = is_pro & (rng.random(400) < 0.8)
    calls = can_call & (rng.random(400) < 0.5)
    log = pd.DataFrame({"plan": np.where(is_pro, "pro", "basic"), "logins": logins})
    log = log.assign(offer=np.where(calls, "call", "wait"), reward=np.where(calls, logins, 0.5))
    log = log.assign(can_wait=True, can_call=can_call, chance=np.where(can_call, 0.5, 1), done=True)
    log.to_csv("log.csv", index=False)
    return log


def read(source, **changes):
    return fv.Transitions.from_table(source, **ROLES | changes)


@pytest.mark.parametrize("mask", [MASK, MASK[::-1], {"wait": "can_wait", "CALL": "can_call"}])
def test_masks_are_put_in_the_order_of_the_actions(log, mask):
    data = read(log.assign(done=np.arange(400) == 399), mask=mask, propensity="chance")
    assert (data.action_names, data.mask_names) == (["call", "wait"], ["can_call", "can_wait"])
    assert_array_equal(data.mask, log[data.mask_names])
    assert_array_equal(data.next_mask[:-1], data.mask[1:])
    assert_array_equal(data.propensity, log["chance"])


def test_masks_with_other_names_follow_the_given_order_of_actions(log):
    log = log.rename(columns={"can_wait": "a", "can_call": "b"})
    data = read(log, mask=["a", "b"], action_names=["wait", "call"])
    assert_array_equal(data.mask, log[["a", "b"]])
    with pytest.warns(UserWarning, match="mask is read as"):
        read(log, mask=["b", "a"])


def test_a_mask_may_have_an_action_that_was_never_taken(log):
    mask = {"wait": "can_wait", "call": "can_call", "gift": "done"}
    assert read(log, mask=mask).action_names == ["call", "gift", "wait"]


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ({"can_wait": False}, {"mask": MASK}, r"row \d+.*'wait'.*forbids in column 'can_wait'"),
        ({"can_wait": None}, {"mask": MASK}, "row 1, column 'can_wait': the cell is empty"),
        ({"can_wait": 2}, {"mask": MASK}, "row 1, column 'can_wait'.*true or false"),
        ({}, {"mask": ["can_wait"]}, "mask has 1 columns"),
        ({}, {"mask": {"wait": "can_wait"}}, "expected each of"),
        ({}, {"mask": MASK, "action": None}, "needs action="),
        ({"chance": 0}, {"propensity": "chance"}, "row 1, column 'chance'.*above 0"),
        ({"chance": 50}, {"propensity": "chance"}, "row 1, column 'chance'.*at most 1"),
        ({"days": -1}, {"elapsed": "days"}, "row 1, column 'days'.*0 or more"),
    ],
)
def test_an_impossible_decision_is_named_with_its_place(log, cells, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(log.assign(**cells), **options)


@pytest.mark.parametrize("method", ["lstd", "lsmc", "lspi", "fitted-q"])
def test_a_row_is_discounted_by_its_elapsed_time(tmp_path, capsys, method):
    rows = [("new", "go", 0, 3, 0), ("old", "go", 8, None, 1)]
    log = pd.DataFrame(rows * 50, columns=["age", "move", "reward", "days", "done"])
    log.to_csv(table := tmp_path / "log.csv")
    line = "--obs age --action move --terminated done --elapsed days --gamma 0.5 --json"
    out = ["--out", str(tmp_path / "m.vfa"), "--method", method]
    assert main(["fit", str(table), *line.split(), *out]) == 0
    assert json.loads(capsys.readouterr().out)["logged"]["value"] == pytest.approx(8 * 0.5**3)
    model = fv.load(tmp_path / "m.vfa")
    values = getattr(model, "q_values", None) or model.predict
    assert_allclose(np.ravel(values({"age": ["new", "old"]})), [8 * 0.5**3, 8], rtol=0.01)


def fit_and_predict(today, fitting="", predicting=""):
    roles = "--obs plan,logins --action offer --terminated done --out m.vfa"
    assert main(f"fit log.csv {roles} {fitting}".split()) == 0
    Path("today.csv").write_text(today)
    assert main(f"predict m.vfa today.csv --out out.csv {predicting}".split()) == 0
    return pd.read_csv("out.csv").fillna({"warning": "", "best_action": ""})


@pytest.mark.parametrize("fitting", ["", "--categorical logins"])
def test_an_unknown_cell_flags_its_row_and_stops_no_other(log, fitting):
    out = fit_and_predict("plan,logins\nPRO,2\ngold,2\n,2\npro,\npro,9\npro,0\n", fitting)
    assert out["supported"].tolist() == [True, False, False, False, False, True]
    assert out["best_action"][[0, 1, 5]].tolist() == ["call", "call", "wait"]
    causes = [
        "^$",
        "'plan'.*unseen.*gold",
        "'plan' is empty",
        "'logins' is empty",
        "unseen.*9",
        "^$",
    ]
    for row, cause in enumerate(causes):
        assert out["warning"].str.contains(cause)[row]


def test_a_frame_with_unknown_cells_gives_a_warning(log):
    model = fv.fit_table(log, **ROLES).model
    today = pd.DataFrame({"logins": [2, 2, None], "plan": ["pro", "gold", "pro"]})
    with pytest.warns(UserWarning, match="2 of 3 rows"):
        assert model.act(today).shape == (3,)
    with pytest.warns(UserWarning, match="2 of 3 rows"):
        assert model.supported(today).any(axis=1).tolist() == [True, False, False]


def test_only_an_allowed_action_is_predicted(log):
    today = "plan,logins,can_wait,can_call\npro,2,1,1\npro,2,1,0\npro,2,1,\npro,2,0,0\n"
    fitting = "--mask wait=can_wait,call=can_call --propensity chance"
    out = fit_and_predict(today, fitting)
    assert out["best_action"].tolist() == ["call", "wait", "wait", ""]
    assert (out["warning"] != "").tolist() == [False, False, True, True]
    assert fit_and_predict(today, fitting, "--mask=")["best_action"].tolist() == ["call"] * 4
    assert fit_and_predict("plan,logins\npro,2\n", fitting)["best_action"].tolist() == ["call"]


def test_a_model_of_plain_arrays_leaves_a_row_with_an_empty_cell_empty(tmp_path):
    model = fv.TD(fv.DenseInput(1))
    model.weights = [2.0]
    (tmp_path / "new.csv").write_text("user,x\nann,3\nbob,\n")
    fv.predict_table(model, tmp_path / "new.csv", tmp_path / "out.csv", obs=["x"])
    out = pd.read_csv(tmp_path / "out.csv")
    assert_array_equal(out["value"], [6, np.nan])
    assert out["warning"].notna().tolist() == [False, True]


@pytest.mark.parametrize("ending", ["jsonl", "xlsx", "parquet"])
def test_every_format_is_predicted_as_its_frame_is(log, ending):
    model = fv.fit_table(log, **ROLES).model
    log.to_json("today.jsonl", orient="records", lines=True)
    log.to_excel("today.xlsx", index=False, engine="xlsxwriter")
    log.to_parquet("today.parquet")
    fv.predict_table(model, f"today.{ending}", "out.csv")
    out = pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(out[log.columns], log)
    assert_allclose(out[["p_call", "p_wait"]], model.probabilities(log), atol=1e-6)
