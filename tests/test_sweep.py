"""Sweeps, on every backend."""

import copy
import importlib
import json
import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import joblib
import pandas as pd
import pytest
import scipy.stats
import torch
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.cli import main
from fastvfa.sweeps.job import Job

pytestmark = pytest.mark.once
SHARED = fv.envs.CartPole()
SMALL = {"grid": {"lam": [0, 0.9], "alpha": [0.003, 5]}, "seeds": 3, "steps": 3_000}


def assert_same(first, second):
    for name in ("scores", "final", "curves"):
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.fixture
def runs(monkeypatch):
    """The runs that this process makes."""
    made, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, *given: made.append(given) or run(job, *given))
    return made


def test_a_run_is_what_the_user_would_get_and_divergence_stops_no_other():
    result = fv.sweep(fv.Sarsa, "CartPole-v1", **SMALL, settings={"gamma": 0.9})
    assert result.points[2] == {"lam": 0.9, "alpha": 0.003}
    agent = fv.Sarsa.for_env("CartPole-v1", **result.points[2], gamma=0.9, seed=1)
    history = agent.learn("CartPole-v1", 3_000)
    assert result.scores[2, 1] == history.returns.mean()
    assert result.final[2, 1] == fv.evaluate(agent, "CartPole-v1", episodes=10, seed=1).mean
    assert (
        result.curves[2, 1, -1]
        == history.returns[history.steps > (history.steps[-1] - 1) // 30 * 30].mean()
    )
    assert result.diverged.tolist() == [[False] * 3, [True] * 3] * 2
    assert result.best == result.points[result.scores.mean(axis=1).argmax()]

    table = pd.DataFrame(result.to_table())
    expected = scipy.stats.ttest_1samp(result.scores[0], 0).confidence_interval()
    assert_allclose(table.loc[0, ["score_low", "score_high"]], expected)
    assert table["diverged"].tolist() == [0, 3, 0, 3]


@pytest.mark.parametrize(
    "env", ["CartPole-v1", lambda: gymnasium.make("CartPole-v1")], ids=["native", "python"]
)
def test_results_do_not_depend_on_the_workers(runs, env):
    alone = fv.sweep(fv.Sarsa, env, **SMALL, n_jobs=1)
    runs.clear()
    assert_same(fv.sweep(fv.Sarsa, env, **SMALL, n_jobs=2), alone)
    assert len(runs) == (12 if isinstance(env, str) else 0)  # threads, or processes
    with joblib.parallel_config(backend="loky" if isinstance(env, str) else "threading"):
        assert_same(fv.sweep(fv.Sarsa, env, **SMALL, n_jobs=3), alone)


def test_a_backend_that_returns_only_lists_is_fed_in_waves():
    with joblib.parallel_config(backend="multiprocessing"):
        pooled = fv.sweep(fv.Sarsa, "CartPole-v1", **SMALL | {"seeds": 5}, n_jobs=2)
    assert_same(pooled, fv.sweep(fv.Sarsa, "CartPole-v1", **SMALL | {"seeds": 5}))


@pytest.mark.long
def test_a_dask_cluster_that_loses_a_worker_gives_the_same(tmp_path, example):
    from distributed import Client, LocalCluster

    settings = {"grid": {"lam": [0.5, 0.9]}, "seeds": 20, "steps": 200_000}
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, local_directory=tmp_path, **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        client.run(lambda: __import__("fastvfa") and None)
        victim, killed = next(iter(client.run(os.getpid).values())), []

        def kill_midway():
            while cluster.scheduler.n_tasks < 8:
                time.sleep(0.01)
            os.kill(victim, signal.SIGKILL)
            killed.append(cluster.scheduler.n_tasks)

        threading.Thread(target=kill_midway, daemon=True).start()
        spread = fv.sweep(fv.Sarsa, "MountainCar-v0", **settings)
        assert killed[0] < cluster.scheduler.n_tasks

        logs = example("map_and_merge")
        paths = logs.write_logs(tmp_path, 3)
        merged = logs.fit_files(paths)
    assert_same(spread, fv.sweep(fv.Sarsa, "MountainCar-v0", **settings))
    assert_allclose(merged.weights, logs.fit_file(tmp_path / "*.parquet").weights, atol=1e-8)


@pytest.mark.long
def test_a_killed_sweep_resumes(tmp_path, runs):
    settings = {"grid": {"lam": [0.9]}, "seeds": 30, "steps": 150_000}
    program = (
        f"import fastvfa as fv; fv.sweep(fv.Sarsa, 'MountainCar-v0', **{settings}, out='.', "
        "n_jobs=1)"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as process:
        while (
            process.poll() is None
            and sum(f.stat().st_size for f in tmp_path.glob("*-wal")) < 60_000
        ):
            time.sleep(0.01)
        process.kill()
    resumed = fv.sweep(fv.Sarsa, "MountainCar-v0", **settings, out=tmp_path)
    assert 0 < len(runs) < 30
    assert_same(resumed, fv.sweep(fv.Sarsa, "MountainCar-v0", **settings))


def test_a_point_repeats_one_kept_run_and_reuses_the_rest(tmp_path, runs):
    def car(limit):
        return lambda: fv.envs.MountainCar(max_episode_steps=limit)

    def count(kind=fv.Sarsa, limit=1_000, tiles=4, **changes):
        runs.clear()
        features = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=tiles)
        given = {
            "grid": {"lam": [0.5]},
            "seeds": 4,
            "steps": 500,
            "settings": {"features": features},
        }
        fv.sweep(kind, car(limit), **given | changes, out=tmp_path / "new")
        return len(runs)

    assert [count(), count(), count(seeds=6), count(grid={"lam": [0.1, 0.5]})] == [4, 1, 3, 5]
    assert [count(fv.QLearning), count(limit=2_000), count(tiles=5), count(steps=501)] == [4] * 4
    assert [count(), count(seeds=2), count(limit=2_000)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"grid": {"lam": [0.5, 2]}}, "lam must be"),
        ({"grid": {"lambda": [0.5]}}, "no setting 'lambda'"),
        ({"grid": {"lam": 0.5}}, "list of values"),
        ({"grid": {"lam": []}}, "empty"),
        ({"grid": {"seed": [1]}}, "seeds"),
        ({"settings": {"lam": 1}}, "both"),
        ({"seeds": 10**9}, "limit"),
        ({"env": fv.envs.CartPole()}, "function that makes one"),
        ({"env": lambda env=SHARED: env}, "same environment twice"),
        ({"learner": fv.OneHot}, "learner must be a class such as"),
    ],
)
def test_a_mistake_is_refused_before_any_run(runs, changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fv.sweep(**{"learner": fv.Sarsa, "env": "CartPole-v1"} | SMALL | changes)
    assert not runs


def test_the_command_line(tmp_path, capsys):
    grid = ["--grid", "alpha=0.003,5", "epsilon=Anneal(1, 0, 99),0.1", "trace=replacing"]
    command = [
        "sweep",
        "CartPole-v1",
        *grid,
        "--seeds",
        "2",
        "--steps",
        "2000",
        "--out",
        str(tmp_path),
    ]
    assert main([*command, "--json", "--plot", str(tmp_path / "sweep.svg")]) == 0
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (printed["best"]["alpha"], printed["table"][3]["score"]) == (0.003, None)
    assert pd.read_csv(tmp_path / "results.csv")["diverged"].tolist() == [0, 0, 2, 2]
    assert "<svg" in (tmp_path / "sweep.svg").read_text()
    assert main(command) == 0
    assert "2 of 2" in capsys.readouterr().out
    assert main(["sweep", "CartPole-v1", "--grid", "lam"]) == 2
    (tmp_path / "runs.sqlite").write_text("not a database" * 99)
    assert main(command) == 2


class Paying(gymnasium.Env):
    """One step, whose reward depends on a helper, a property and a class attribute."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    _bonus = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, wage() + self.tip + self._bonus, True, False, {}

    @property
    def tip(self):
        return 0


def wage():
    return 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda patch: patch.setitem(globals(), "wage", lambda: 6),
        lambda patch: patch.setattr(Paying, "tip", property(lambda _: 5)),
        lambda patch: patch.setattr(Paying, "_bonus", 5),
    ],
    ids=["helper", "property", "attribute"],
)
def test_no_run_is_reused_after_an_edit_and_none_is_lost(tmp_path, runs, edit):
    def scores():
        runs.clear()
        result = fv.sweep(fv.Sarsa, Paying, grid={}, seeds=3, steps=9, n_jobs=1, out=tmp_path)
        return result.scores.tolist(), len(runs)

    assert scores() == ([[1, 1, 1]], 3)
    with pytest.MonkeyPatch.context() as patch:
        edit(patch)
        assert [scores(), scores()] == [([[6, 6, 6]], 3), ([[6, 6, 6]], 1)]
    assert scores() == ([[1, 1, 1]], 1)


def test_an_edit_is_seen_in_the_weights_where_every_return_is_the_same(tmp_path, runs):
    class Shaped(fv.Sarsa):
        bonus = 0

        def step(self, obs, reward, *flags):
            return super().step(obs, reward + self.bonus, *flags)

    for Shaped.bonus in (0, 0.5):
        runs.clear()
        result = fv.sweep(
            Shaped, "MountainCar-v0", grid={}, seeds=2, steps=200, out=tmp_path, episodes=1
        )
        assert (result.scores.mean(), len(runs)) == (-200, 2)


def test_networks_that_look_alike_keep_their_own_runs(tmp_path, runs):
    modules = [torch.nn.Linear(4, 2) for _ in range(2)]
    settings = {"seeds": 2, "steps": 9, "episodes": 3, "n_jobs": 1}
    first = fv.sweep(fv.DQN, "CartPole-v1", grid={"network": modules}, **settings, out=tmp_path)
    runs.clear()
    swapped = {"network": copy.deepcopy(modules)[::-1]}
    again = fv.sweep(fv.DQN, "CartPole-v1", grid=swapped, **settings, out=tmp_path)
    assert_array_equal(again.final, first.final[::-1])
    assert len(runs) == 2


def test_worker_processes_see_a_module_that_was_edited_since_the_last_sweep(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for limit in (5, 17):
        (tmp_path / "edited.py").write_text(
            "import gymnasium\n"
            f"def make(): return gymnasium.make('MountainCar-v0', max_episode_steps={limit})"
        )
        make = importlib.reload(importlib.import_module("edited")).make
        assert fv.sweep(fv.Sarsa, make, grid={}, seeds=2, steps=9, n_jobs=2).final.mean() == -limit


def test_ctrl_c_stops_every_thread(tmp_path):
    command = "-m fastvfa sweep MountainCar-v0 --grid lam=0,0.9 --steps 1e10 --jobs 2 --out runs"
    with subprocess.Popen([sys.executable, *command.split()], cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "runs/runs.sqlite").exists():
            time.sleep(0.01)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
