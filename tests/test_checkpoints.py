"""A run that is cut short carries on from its checkpoint, bit for bit."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastvfa as fv
from fastvfa.cli import main
from fastvfa.interaction import checkpoints
from fastvfa.saving.atomic import replacing
from test_contract import LEARNERS, build, with_code
from test_predictor_loop import mdp, table_for
from toy_envs import Corridor

pytestmark = pytest.mark.once

TILES = fv.TileCoder([-1.2, -0.07], [0.6, 0.07], tiles=3, tilings=2)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # the slowest part of so many saves
    return tmp_path / "agent.vfa"


def interrupt_after(episodes):
    def callback(history):
        if len(history) == episodes:
            raise KeyboardInterrupt

    return callback


def resumed(learner, make_env, path, steps, episodes=2, **options):
    with pytest.raises(KeyboardInterrupt):
        learner.learn(
            make_env(), steps, callback=interrupt_after(episodes), checkpoint=path, **options
        )
    loaded = with_code(fv.load(path))
    assert 0 < loaded.steps_left == steps - loaded.steps
    loaded.learn(make_env(), loaded.steps_left, **options)
    assert (loaded.steps, loaded.steps_left) == (steps, 0)
    return loaded


def ragged(copies):
    """Copies whose episodes end at different times, so that some are always in the middle."""
    limits = iter([50, 37, 11])
    chances, rewards = mdp()._settings["transitions"], mdp()._settings["rewards"]
    mask = np.eye(*rewards.shape[:2]) == 0

    def make():
        return fv.FiniteMDP(chances, rewards, masks=mask, max_episode_steps=next(limits))

    return make() if copies == 1 else fv.envs.make_vec(make, copies)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("kind", LEARNERS)
def test_every_learner_resumes_in_a_rebuilt_environment(kind, copies, path):
    settings = {"n_step": 3} if kind is fv.DQN else {}
    whole, broken = (build(kind, table_for(mdp()), **settings) for _ in range(2))
    whole.learn(ragged(copies), 700)
    loaded = resumed(broken, lambda: ragged(copies), path, 700, episodes=5)
    assert_array_equal(loaded.weights, whole.weights)


@pytest.mark.parametrize("kind", [fv.Sarsa, fv.GreedyGQ, fv.DQN, fv.PQN, fv.StreamQ, fv.LSPI])
@pytest.mark.parametrize("env", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_a_timed_checkpoint_in_mid_episode_resumes_on_an_id(kind, env, path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "LARGEST_SHARE", 1)
    copy, save = path.with_name("copy.vfa"), checkpoints.Checkpoints._save

    def save_and_keep_one(self):
        save(self)
        if not copy.exists():
            shutil.copy(path, copy)

    monkeypatch.setattr(checkpoints.Checkpoints, "_save", save_and_keep_one)
    features = fv.Fourier([-1.2, -0.07], [0.6, 0.07], order=1) if kind is fv.GreedyGQ else TILES
    agent = kind.for_env(env, features=features, seed=0)
    pause = {"eval_every": 777, "eval_episodes": 1}
    agent.learn(env, 1_200, checkpoint=path, **pause)
    loaded = fv.load(copy)
    loaded.learn(env, loaded.steps_left)
    assert_array_equal(loaded.weights, agent.weights)
    assert_array_equal(fv.load(path).weights, agent.weights)


def test_an_agent_that_began_on_a_log_keeps_it(path):
    data = fv.collect(mdp(), steps=100, seed=0)
    whole, broken = (fv.LSPI.for_env(mdp(), seed=0).fit(data) for _ in range(2))
    whole.learn(mdp(), 50)
    with pytest.raises(KeyboardInterrupt):
        broken.learn(mdp(), episodes=9, callback=interrupt_after(2), checkpoint=path)
    loaded = fv.load(path)
    assert (loaded.steps_left, loaded.episodes_left) == (None, 7)
    loaded.learn(mdp(), 36)
    assert_array_equal(loaded.weights, whole.weights)


def test_another_environment_starts_a_new_episode(path):
    agent = fv.Sarsa(TILES, 3, seed=0)
    agent.learn(fv.envs.MountainCar(max_episode_steps=10), 6, checkpoint=path)
    for limit, ends in (10, [10]), (9, [15]):
        env = fv.envs.MountainCar(max_episode_steps=limit)
        assert fv.load(path).learn(env, 9).steps.tolist() == ends


def test_divergence_leaves_the_earlier_file(path):
    agent = fv.Sarsa(TILES, 3, alpha=0.01, seed=0)
    agent.learn("MountainCar-v0", 100, checkpoint=path)
    good, agent.alpha = path.read_bytes(), 50
    with pytest.raises(fv.DivergenceError):
        agent.learn("MountainCar-v0", 10_000, checkpoint=path)
    assert path.read_bytes() == good


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_waits_for_the_update_and_a_second_one_saves_nothing(path, presses):
    class Interrupted(fv.Sarsa):
        def update(self, *arguments, **options):
            for _ in range(presses * (self.steps == 5)):
                signal.raise_signal(signal.SIGINT)
            return super().update(*arguments, **options)

    agent = Interrupted.for_env(Corridor(), seed=0)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(Corridor(), 10**9, checkpoint=path)
    assert path.exists() == (presses == 1) == (agent.steps > 5)
    if path.exists():
        assert_array_equal(fv.load(path).weights, agent.weights)


def test_a_slow_save_is_made_less_often(path, monkeypatch):
    clock, saves = [0.0], []
    monkeypatch.setattr(checkpoints, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))

    def run(seconds):
        class Slow(fv.Sarsa):
            def save(self, *_, **__):
                saves.append(clock[0])
                clock[0] += seconds

        def a_second_passes(history):
            clock[0] += 1

        saves.clear()
        Slow.for_env(mdp()).learn(mdp(), episodes=500, callback=a_second_passes, checkpoint=path)
        return set(np.diff(saves[:-1]).round())

    assert run(0) == {60}
    assert run(10) <= {200, 201}


def test_a_failed_save_ends_the_run_only_if_it_is_the_last(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(os, "fsync", full_disk)
    agent = fv.Sarsa.for_env(mdp())
    with pytest.warns(UserWarning, match="try again"), pytest.raises(OSError, match="no space"):
        agent.learn(mdp(), 20, callback=lambda history: None, checkpoint=path)
    assert (agent.steps, [*path.parent.iterdir()]) == (20, [])


def test_scratch_files_of_this_checkpoint_alone_are_cleared(path):
    with replacing(path.with_name("other.vfa")) as others:
        with replacing(path) as scratch:
            pass
        scratch.touch()
        fv.Sarsa.for_env(mdp()).learn(mdp(), 5, checkpoint=path)
        assert {*path.parent.iterdir()} == {path, others}


# It is killed in the middle of writing its third checkpoint.
KILLED = """
import os, signal, sys
from fastvfa.cli import main
from fastvfa.interaction import checkpoints
checkpoints.INTERVAL, checkpoints.LARGEST_SHARE, saves = 0, 1, []
def fsync(_):
    saves.append(None)
    if len(saves) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
main(sys.argv[1:])
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_resume_finishes_a_killed_run(path, capsys):
    whole, shared = path.with_name("whole.vfa"), "train CartPole-v1 --episodes 1 --json"
    start = f"{shared} --agent pqn --steps 3000 --eval-every 700 --out"
    child = subprocess.run([sys.executable, "-c", KILLED, *start.split(), path], check=False)
    assert child.returncode == -signal.SIGKILL
    assert len([*path.parent.iterdir()]) == 2
    assert 0 < fv.load(path).steps < 3_000

    assert main(f"{shared} --resume {path} --out {path}".split()) == 0
    assert [*path.parent.iterdir()] == [path]
    assert main([*start.split(), str(whole)]) == 0
    assert_array_equal(fv.load(path).weights, fv.load(whole).weights)
    assert main(f"{shared} --resume {path} --steps 10".split()) == 0
    _, unbroken, further = map(json.loads, capsys.readouterr().out.splitlines())
    assert (len(unbroken["scores"]), further["steps"]) == (4, 3_010)
