import ast
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fastvfa as fv
from fastvfa import _isa
from fastvfa.cli import main
from fastvfa.cli.options import read_value

pytestmark = pytest.mark.once


def run(capsys, line):
    status = main(line.split())
    return status, *capsys.readouterr()


def test_train_prints_the_score_and_the_speed(capsys):
    status, out, err = run(capsys, "train MountainCar-v0")
    assert (status, err) == (0, "")
    assert "steps per second" in out
    assert "(solved" in out


def test_eval_scores_what_train_saved(capsys, tmp_path):
    path = tmp_path / "agent.vfa"
    settings = "--set lam=0.5 trace=replacing --set epsilon=Anneal(0.5,0,100)"
    _, out, _ = run(
        capsys, f"train CartPole-v1 --agent Q_Learning --steps 2e3 {settings} --out {path} --json"
    )
    agent = fv.load(path)
    assert (type(agent), agent.steps, agent.lam, agent.trace) == (
        fv.QLearning,
        2000,
        0.5,
        "replacing",
    )
    assert agent.epsilon == fv.Anneal(0.5, 0, 100)
    assert json.loads(run(capsys, f"eval {path} --json")[1]).items() <= json.loads(out).items()


def test_a_setting_may_nest_calls_of_our_classes_but_runs_no_other_code(monkeypatch):
    monkeypatch.setattr(fv, "Softmax", lambda temperature: [temperature], raising=False)
    for text in ("Softmax(Decay(1, 0.1, 5000))", "Softmax(temperature=Decay(1, 0.1, 5000))"):
        assert read_value(text) == [fv.Decay(1, 0.1, 5000)]
    assert read_value("Softmax(load('x'))") == ["load('x')"]
    assert read_value("load(Decay(1, 0, 5))") == "load(Decay(1, 0, 5))"


@pytest.mark.parametrize(
    "path", sorted(Path(fv.__file__).parent.glob("cli/*.py")), ids=lambda path: path.name
)
def test_the_command_line_uses_only_public_names(path):
    plumbing = {"fastvfa.signals", "fastvfa.saving.atomic", "fastvfa.progress"}
    public = {"": fv.__all__, "envs": fv.envs.__all__, "plot": fv.plot.__all__}
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("fastvfa.") for alias in node.names)
            assert all(alias.asname == "fv" for alias in node.names if alias.name == "fastvfa")
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = [alias.name for alias in node.names]
            if node.module == "fastvfa":
                assert set(names) <= {*fv.__all__, "__version__"}
            elif node.module.startswith("fastvfa."):
                assert node.module in plumbing or node.module.startswith("fastvfa.cli")
        elif isinstance(node, ast.Attribute):
            names = [node.attr]
            package, _, module = ast.unparse(node.value).partition(".")
            if package == "fv" and module in public:
                assert node.attr in {*public[module], *public, "__version__"}
        elif isinstance(node, ast.keyword):
            names = [node.arg or ""]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("attr"):
            names = [ast.unparse(node.args[1]).strip("'")]
        private = [name for name in names if name[:1] == "_" and not name.endswith("_")]
        assert not private, f"line {node.lineno}"


def test_info_names_the_level_in_use(capsys):
    assert json.loads(run(capsys, "info --json")[1])["instruction_level"] == _isa.LEVEL
    assert fv.DivergenceError is sys.modules[f"fastvfa._core_{_isa.LEVEL}"].DivergenceError


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("train Pendulum-v1 --set levels=1", "at least 2"),
        ("train Nowhere-v0", "Nowhere"),
        ("train FrozenLake-v0", "deprecated"),
        ("train CartPole-v1 --steps few", "--steps"),
        ("train CartPole-v1 --agent ppo", "expected one of sarsa"),
        ("train CartPole-v1 --set lambda=1", "it has gamma"),
        ("train CartPole-v1 --set gamma=2", "gamma"),
        ("train CartPole-v1 --set alpha=print(1)", "alpha must be a number"),
        ("train CartPole-v1 --set alpha=9", "diverged"),
        ("train CartPole-v1 --steps 1e12 --out {0}/none/a.vfa", "folder does not exist"),
        ("eval {0}/missing.vfa", "No such file"),
        ("eval {0}/junk.vfa", "not a fastvfa file"),
        ("eval {0}/bias.vfa", "expected an agent"),
        ("eval {0}/importing.vfa", "name the environment"),
        ("eval {0}/importing.vfa CartPole-v1", "observation has 4"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(capsys, tmp_path, line, cause):
    (tmp_path / "junk.vfa").write_text("junk")
    fv.Bias().save(tmp_path / "bias.vfa")
    agent = fv.Sarsa(fv.OneHot(2), 2)
    agent.env_id = "this:CartPole-v1"
    agent.save(tmp_path / "importing.vfa")
    status, out, err = run(capsys, line.format(tmp_path))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_saves(tmp_path):
    import os
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = f"-m fastvfa train MountainCar-v0 --steps 1e12 --out {tmp_path}/a.vfa".split()
    with subprocess.Popen(
        [sys.executable, *command],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 30
        while b"return" not in shown and time.monotonic() < deadline:
            shown += os.read(screen, 999)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert process.returncode == 130
    assert b"step/s" in shown
    assert fv.load(tmp_path / "a.vfa").steps > 0


@pytest.mark.parametrize(
    ("command", "options"), [("train", ["--episodes=1"]), ("sweep", ["--seeds=2", "--jobs=1"])]
)
def test_an_environment_of_ones_own_is_found_in_the_working_folder(
    tmp_path, monkeypatch, command, options
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [folder for folder in sys.path if folder])
    # Each case has a module of its own, since one that is already imported need not be found.
    (tmp_path / f"{command}_pole.py").write_text(
        "import gymnasium\n"
        f"gymnasium.register('{command}Pole-v0', 'gymnasium.envs.classic_control:CartPoleEnv', "
        "max_episode_steps=9)"
    )
    assert main([command, f"{command}_pole:{command}Pole-v0", "--steps=50", *options]) == 0


def test_a_plot_does_not_replace_the_agent(tmp_path, capsys):
    both = str(tmp_path / "agent.png")
    assert main(["train", "CartPole-v1", "--steps", "9", "--out", both, "--plot", both]) == 2
    assert "cannot write" in capsys.readouterr().err
