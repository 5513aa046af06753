import io
import json

import numpy as np
import pandas as pd
import pytest

import fastvfa as fv
from fastvfa.cli import fit, main
from fastvfa.offline import fitting

pytestmark = pytest.mark.once

FIT = "fit log.csv --obs angle,speed --episode run --terminated fell --ends truncated --gamma 0.95"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = fv.collect("NoisyPendulum-v0", steps=8000, seed=0)
    columns = {
        "run": data.starts.cumsum(),
        "angle": data.obs[:, 0],
        "speed": data.obs[:, 1],
        "reward": data.reward,
    }
    pushes = np.array(["=left()", "none", "right"])[data.action]
    pd.DataFrame(columns).assign(
        push=pushes, force=50 * data.action - 50, fell=data.terminated
    ).to_csv("log.csv", index=False)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_a_log_becomes_a_policy_with_a_statement_of_trust(run):
    status, out, _ = run(f"{FIT} --action push --method lspi --out model.vfa --json")
    result = json.loads(out)
    assert (status, result["method"], result["converged"]) == (0, "LSPI", True)
    assert result["logged"]["low"] < result["logged"]["logged_return"] < result["logged"]["high"]
    assert result["learned"]["value"] > result["logged"]["high"]
    assert result["beats_logged"]
    assert (
        fv.evaluate(fv.load("model.vfa"), "NoisyPendulum-v0", episodes=5, seed=0).lengths.mean()
        > 1000
    )
    assert "95% interval" in run(f"{FIT} --action force")[1]


def test_the_default_is_to_improve_and_the_report_can_be_drawn(run, tmp_path):
    status, out, _ = run(f"{FIT} --action push --out model.vfa --plot report.svg --json")
    result = json.loads(out)
    assert (status, result["method"], result["verdict"]) == (0, "improve", "better")
    assert sorted(result["columns"]) == ["angle", "speed"]
    assert 0 < result["gain"]["low"] < result["gain"]["value"]
    assert "Verdict: better" in (tmp_path / "report.svg").read_text()
    played = fv.evaluate(fv.load("model.vfa"), "NoisyPendulum-v0", episodes=5, seed=0, max_steps=99)
    assert played.lengths.mean() > 2 * 8000 / result["episodes"]
    assert run(f"{FIT} --plot values.png")[0] == 0
    assert (tmp_path / "values.png").read_bytes().startswith(b"\x89PNG")


def test_the_report_names_options_rather_than_keywords(run):
    out = run(f"{FIT} --action push --set max_iterations=1")[1]
    assert "try --set max_iterations=N, or fewer columns in --obs\n" in out


def test_a_cost_is_minus_a_reward(run):
    pd.read_csv("log.csv").eval("cost = -reward").to_csv("log.csv", index=False)
    assert run(f"{FIT} --action push --cost cost --threads 2") == run(f"{FIT} --action push")


def test_a_log_in_which_actions_do_nothing_shows_no_gain(run):
    log = pd.read_csv("log.csv")
    log.assign(push=np.random.default_rng(0).permutation(log["push"])).to_csv(
        "log.csv", index=False
    )
    assert "does not show that the learned policy beats" in run(f"{FIT} --action push")[1]


def test_predict_needs_only_a_table_and_keeps_text_as_text(run, tmp_path):
    run(f"{FIT} --action push --method lspi --out model.vfa")
    (tmp_path / "new.csv").write_text("Note;SPEED;Angle\n@home;-1,5;-0,5\nb;1,5;0,5\n")
    table = pd.read_csv(io.StringIO(run("predict model.vfa new.csv")[1]), sep=";", decimal=",")
    assert table["SPEED"].tolist() == [-1.5, 1.5]
    assert table["value"][1] == pytest.approx(fv.load("model.vfa").q_values([0.5, 1.5])[2])
    assert table["best_action"].tolist() == ["'=left()", "right"]
    assert table["Note"].tolist() == ["'@home", "b"]
    assert run("predict model.vfa new.csv --out new.parquet")[0] == 0
    exact = pd.read_parquet("new.parquet")
    assert exact["best_action"].tolist() == ["=left()", "right"]
    assert exact["value"][1] == exact["q_right"][1] == fv.load("model.vfa").q_values([0.5, 1.5])[2]


@pytest.mark.parametrize("method", [name for name in fit.METHODS if name != "improve"])
def test_streaming_in_chunks_gives_the_model_of_the_whole_table(run, monkeypatch, method):
    monkeypatch.setattr(fitting, "CHUNK_ROWS", 777)
    ridge = "--set ridge=1" * hasattr(fit.METHODS[method], "ridge")
    assert (
        run(
            f"{FIT} --action push --method {method} --features fourier(order=2) {ridge} "
            "--out model.vfa"
        )[0]
        == 0
    )
    streamed = fv.load("model.vfa")
    weights = streamed.weights
    data = fv.Transitions.from_table(
        "log.csv",
        obs=["angle", "speed"],
        action="push",
        episode="run",
        terminated="fell",
        ends="truncated",
    )
    assert weights == pytest.approx(streamed.fit(data).weights, abs=1e-9)
    assert len(pd.read_csv(io.StringIO(run("predict model.vfa log.csv")[1]))) == 8000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit none.csv --obs a", "no file matches"),
        ("fit log.csv --obs angle,spin", "no column 'spin'"),
        ("fit log.csv --obs angle --episode run", "ends"),
        (f"{FIT} --out log.csv", "table being read"),
        ("fit log.csv --obs angle --episode run --ends truncated --gamma 1", "lower gamma"),
        (f"{FIT} --method lspi", "needs --action"),
        (f"{FIT} --features wavelets", "expected one of tiles"),
        (f"{FIT} --features table", "--features table needs"),
        ("fit log/action=/obs=1.csv --obs a", "no file matches log/action=/obs=1.csv"),
        (f"{FIT} --action angle", "expected discrete actions"),
        ("predict table.vfa log.csv", "--obs"),
        ("predict table.vfa log.csv --obs run", "log.csv, row "),
        ("predict table.vfa log.csv --obs run --out log.csv", "table being read"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run, line, cause):
    fv.TD(fv.OneHot([3])).save("table.vfa")
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_model_with_several_outputs_predicts_a_column_for_each(run):
    assert run(f"{FIT} --method td --set gamma=[0.5,0.9] --out many.vfa --json")[0] == 0
    table = pd.read_csv(io.StringIO(run("predict many.vfa log.csv")[1]))
    expected = fv.load("many.vfa").predict(table)
    assert table[["value_0", "value_1"]].to_numpy() == pytest.approx(expected)


def test_a_model_holds_the_log_only_on_request_and_is_as_private_as_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{row % 3},{row % 2},{row % 2}\n" for row in range(60))
    (log := tmp_path / "log.csv").write_text("x,a,reward\n" + rows)
    log.chmod(0o600)
    command = ["fit", "log.csv", "--obs", "x", "--action", "a", "--ends", "terminated", "--out"]
    assert main([*command, "plain.vfa", "--method=lspi"]) == main([*command, "policy.vfa"]) == 0
    assert main([*command, "whole.vfa", "--save-data"]) == 2
    assert not (tmp_path / "whole.vfa").exists()
    assert main([*command, "whole.vfa", "--save-data", "--method=lspi"]) == 0
    for name in ("plain.vfa", "policy.vfa"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600
    fv.load("whole.vfa").update([0], 0, 1, [1])
    with pytest.raises(ValueError, match="data=True"):
        fv.load("plain.vfa").update([0], 0, 1, [1])
