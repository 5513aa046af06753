"""`fit_table` and `predict_table`, as a program calls them."""

import dataclasses
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastvfa as fv
from fastvfa.cli import main

pytestmark = pytest.mark.once

VISITS = [(0, "coupon", 1), (0, "none", 0), (1, "coupon", 0), (1, "none", 1)]
ROLES = {"obs": ["basket"], "action": "offer", "terminated": "done"}


@pytest.fixture
def log(tmp_path, monkeypatch):
    """A coupon pays only when the basket is empty."""
    monkeypatch.chdir(tmp_path)
    visits = [VISITS[at] for at in np.random.default_rng(0).integers(4, size=400)]
    frame = pd.DataFrame(visits, columns=["basket", "offer", "reward"]).assign(done=True)
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.mark.parametrize(("method", "kind"), [(None, fv.ImprovedPolicy), (fv.LSPI, fv.LSPI)])
def test_the_result_holds_what_the_command_prints(log, capsys, method, kind):
    result = fv.fit_table(log, **ROLES, method=method)
    assert (type(result.model), result.rows, result.episodes) == (kind, 400, 400)
    assert result.logged.value == pytest.approx(log["reward"].mean())
    assert result.learned.value == pytest.approx(1, abs=0.01)
    assert result.gain.value == pytest.approx(1 - result.logged.value, abs=0.01)
    assert result.beats_logged
    if method:
        assert (result.unsupported, result.agreement) == ({"coupon": 0, "none": 0}, 1)
    line = "fit log.csv --obs=basket --action=offer --terminated=done" + " --method=lspi" * bool(
        method
    )
    assert main(line.split()) == 0
    assert capsys.readouterr().out == f"{pickle.loads(pickle.dumps(result))}\n"
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.rows = 0


def test_a_short_log_has_no_estimates(log):
    result = fv.fit_table(log[:9], **ROLES, method=fv.LSPI)
    assert result.logged is result.learned is result.beats_logged is None
    assert "too few episodes" in str(result)


@pytest.mark.parametrize(
    ("features", "n_features"),
    [("table", 2), ("linear", 2), (partial(fv.Fourier, order=2), 3), (fv.OneHot(5), 5)],
)
def test_features_may_be_chosen_named_made_from_the_ranges_or_given(log, features, n_features):
    result = fv.fit_table(log, **ROLES | {"obs": "basket"}, features=features)
    assert (result.features.n_features, result.beats_logged) == (n_features, True)


def test_a_cost_is_kept_low(log):
    model = fv.fit_table(log.rename(columns={"reward": "loss"}), **ROLES, cost="loss").model
    assert model.act([[0], [1]]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": fv.LSPI, "action": None}, "needs action="),
        ({"method": fv.improve, "action": None}, "needs action="),
        ({"method": fv.improve, "features": "table"}, "chooses its own features"),
        ({"method": "lspi"}, "method must be the class"),
        ({"method": fv.ValueRegression}, "method must be the class"),
        ({"cost": "basket", "reward": "done"}, "reward and cost"),
        ({"reward": None}, "reward must name"),
        ({"features": "tiles"}, "features must be one of"),
        ({"features": max}, "must be Features"),
        ({"settings": {"lambda": 1}}, "no setting 'lambda'"),
        ({"terminated": None}, 'ends="terminated"'),
        ({"out": "log.csv"}, "table being read"),
    ],
)
def test_a_mistake_names_the_keyword(log, change, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fv.fit_table("log.csv", **ROLES | change)


def test_a_model_or_its_file_adds_the_same_columns(log, tmp_path, capsys):
    model = fv.fit_table(tmp_path / "log.csv", **ROLES, out=tmp_path / "model.vfa").model
    fv.predict_table(model, tmp_path / "log.csv", tmp_path / "out.csv")
    fv.predict_table(tmp_path / "model.vfa", "log.csv", None)
    assert capsys.readouterr().out == (tmp_path / "out.csv").read_text()
    table = pd.read_csv("out.csv")
    assert list(table)[4:] == [
        "value",
        "best_action",
        "supported",
        "q_coupon",
        "q_none",
        "p_coupon",
        "p_none",
    ]
    assert (table["best_action"] == np.take(["coupon", "none"], table["basket"])).all()


def test_a_model_without_column_names_needs_them(log):
    model = fv.TD(fv.DenseInput(1))
    with pytest.raises(ValueError, match="name its columns with obs="):
        fv.predict_table(model, "log.csv", "out.csv")
    fv.predict_table(model, "log.csv", "out.csv", obs=["basket"])
    assert not pd.read_csv("out.csv")["value"].any()
