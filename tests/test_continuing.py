"""Reward per step, in tasks where no episode ends."""

import csv
import json
import pickle
import sqlite3
import time
import warnings
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.cli import main
from fastvfa.sweeps.job import Job

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("error")]


class Ramp(gymnasium.Env):
    """Step t pays t, whatever the action. An episode terminates at step `end`, if there is one."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, end=None):
        self.end, self.total_steps = end, 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time, self.total_steps = self.time + 1, self.total_steps + 1
        return 0, float(self.time), self.time == self.end, False, {}


class Door(Ramp):
    """Action 1 terminates."""

    def step(self, action):
        return 0, 1.0 - action, action == 1, False, {}


def cycle(**settings):
    """Three states in a ring, which pay 0.1, 0.2 and 0.6."""
    return fv.FiniteMDP(np.roll(np.eye(3), 1, axis=1)[:, None], [[0.1], [0.2], [0.6]], **settings)


def levers():
    """Action 1 pays 1, so ε-greedy earns 1 − ε/2 per step once it knows."""
    return fv.FiniteMDP([[[1.0], [1.0]]], [[0.0, 1.0]])


def learn(env, steps, **options):
    return fv.Sarsa.for_env(env, seed=0).learn(env, steps, **options)


def ramp_rates(ends, start=0):
    """The mean of the whole numbers in each window."""
    return (np.r_[start, ends[:-1]] + 1 + ends) / 2


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize(("steps", "window"), [(1, 1), (1_000, 1), (1_001, 10), (12_345, 100)])
@pytest.mark.parametrize("callback", [None, lambda history: None])
def test_each_window_has_its_mean_reward(steps, window, callback):
    history = learn(Ramp(), steps, callback=callback)
    assert history.reward_rate == (steps + 1) / 2
    assert_array_equal(history.window_steps, np.r_[window:steps:window, steps])
    assert_array_equal(history.reward_rates, ramp_rates(history.window_steps))


def test_a_later_call_has_its_own_rewards_and_the_agents_step_count():
    agent = fv.Sarsa.for_env(env := Ramp(), seed=0)
    agent.learn(env, 7)
    history = agent.learn(env, 3)
    assert history.window_steps.tolist() == history.reward_rates.tolist() == [8, 9, 10]
    assert repr(history) == "<History: no episode ended in 3 steps, reward per step 9, lately 10>"


def test_unfinished_episodes_count_too():
    history = learn(Ramp(end=3), 8)
    assert history.returns.tolist() == [6, 6]
    assert history.reward_rates.tolist() == [1, 2, 3, 1, 2, 3, 1, 2]
    assert history.reward_rate == 15 / 8


def test_a_call_that_is_stopped_early_keeps_a_fine_curve():
    history = learn(cycle(), 10**15, callback=lambda h: h.total_steps >= 30_000)
    assert_array_equal(history.window_steps, np.arange(100, 30_001, 100))
    assert history.reward_rate == pytest.approx(0.3)


def test_pauses_change_no_bit():
    first, second = (learn(cycle(), 1_500_000, callback=f) for f in (None, lambda history: None))
    assert first.reward_rate == second.reward_rate == pytest.approx(0.3)
    assert_array_equal(first.reward_rates, second.reward_rates)


def test_every_copy_of_a_vector_environment_counts():
    history = learn(fv.envs.make_vec(cycle(), 4), 24)
    assert_allclose(history.reward_rates, np.repeat([0.1, 0.2, 0.6] * 2, 4))


def test_a_history_without_rewards_has_no_rate():
    earlier = fv.History.__new__(fv.History)
    kept = {name: vars(learn(Ramp(end=3), 8))[name] for name in ("total_steps", "_count", "_rows")}
    earlier.__setstate__({**kept, "seconds": 1.0})
    assert earlier.returns.tolist() == [6, 6]
    for history in (earlier, learn(cycle(), 0)):
        assert np.isnan(history.reward_rate)
        assert len(history.reward_rates) == len(history.window_steps) == 0
        assert "per step" not in repr(history)
    assert pickle.loads(pickle.dumps(learn(Ramp(), 3))).reward_rates.tolist() == [1, 2, 3]


def test_the_progress_bar_shows_the_rate(capsys):
    slow = gymnasium.wrappers.TransformReward(cycle(), lambda reward: time.sleep(0.01) or 2.5)
    learn(slow, 15, progress=True)
    assert "reward per step 2.5" in capsys.readouterr().err


def test_evaluate_gives_the_rate_without_a_warning():
    agent = fv.Sarsa.for_env(cycle())
    played = fv.evaluate(agent, cycle())
    assert played.reward_rate == pytest.approx((3_333 * 0.9 + 0.1) / 10_000)
    assert played.cut_short == len(played.returns) == 100
    assert f"reward_rate={played.reward_rate}" in repr(played)
    assert fv.evaluate(agent, fv.envs.make_vec(cycle(), 2), episodes=2).cut_short == 2
    assert fv.evaluate(lambda obs: 0, Ramp(end=3), episodes=2).reward_rate == 2


def test_an_endless_python_environment_gets_fewer_episodes_by_default(monkeypatch):
    monkeypatch.setattr("fastvfa.interaction.evaluation.LONGEST_UNLIMITED_EPISODE", 9)
    played = fv.evaluate(lambda obs: 0, env := Ramp())
    assert (len(played.returns), played.reward_rate, env.total_steps) == (10, 5, 90)
    assert len(fv.evaluate(lambda obs: 0, fv.envs.make_vec(Ramp(), 4)).returns) == 12
    assert len(fv.evaluate(lambda obs: 0, Ramp(), episodes=100).returns) == 100
    assert len(fv.evaluate(lambda obs: 0, Ramp(), max_steps=9).returns) == 100
    assert len(fv.evaluate(lambda obs: 0, Ramp(end=9)).returns) == 100

    actions = iter([1])
    with pytest.warns(UserWarning, match="99 of 100 episodes had not ended"):
        fv.evaluate(lambda obs: next(actions, 0), Door())


@pytest.mark.parametrize(
    "make",
    [
        lambda: fv.FiniteMDP([np.eye(2), np.eye(2)], np.zeros((2, 2)), terminal=[1]),
        lambda: fv.FiniteMDP.from_env("CliffWalking-v1"),
        lambda: gymnasium.make("CliffWalking-v1"),
        lambda: gymnasium.make("MountainCar-v0").unwrapped,
        lambda: fv.envs.make_vec("MountainCar-v0", 2, max_episode_steps=None),
        lambda: fv.envs.make_vec("CliffWalking-v1", 2),
    ],
)
def test_a_policy_that_loops_in_a_task_with_an_end_is_warned_of(monkeypatch, make):
    monkeypatch.setattr("fastvfa.interaction.evaluation.LONGEST_UNLIMITED_EPISODE", 3)
    with pytest.warns(UserWarning, match="100 of 100 .* going in circles"):
        fv.evaluate(lambda obs: 0, make())


def test_training_shows_that_a_task_can_end_unless_a_time_limit_ended_it():
    agent = fv.Sarsa.for_env(Door(), epsilon=1, seed=0)
    agent.learn(Door(), 200)
    agent.weights = [[1.0, 0.0]]
    with pytest.warns(UserWarning, match="going in circles"):
        fv.evaluate(agent, Door(), episodes=1)
    agent.learn(gymnasium.wrappers.TimeLimit(Ramp(), 5), 200)
    assert fv.evaluate(agent, Ramp(), episodes=1).cut_short == 1


def test_evaluations_compare_by_value():
    first, same, other = (fv.evaluate(lambda obs: 0, Ramp(end), episodes=2) for end in (3, 3, 4))
    assert first == same != other
    assert first != 6
    assert len({first, same, other}) == 2


def sweep(env, steps=5_000, grid=None, **options):
    options = {"seeds": 2, "episodes": 1, "n_jobs": 1} | options
    return fv.sweep(fv.Sarsa, env, grid=grid or {}, steps=steps, **options)


def test_a_sweep_scores_by_reward_per_step(ax):
    result = sweep(levers, 20_000, {"epsilon": [1.0, 0.4]}, settings={"gamma": 0})
    assert (result.measure, result.best) == ("reward per step", {"epsilon": 0.4})
    assert_allclose(result.scores, [[0.5, 0.5], [0.8, 0.8]], atol=0.02)
    assert_array_equal(result.final, 1)
    assert_allclose(result.curves.mean(axis=2), result.scores)
    assert result.to_table()[0]["measure"] in repr(result)
    assert fv.plot.learning_curves(result, ax=ax).get_ylabel() == "reward per step"
    assert fv.plot.sensitivity(result, ax=ax).get_ylabel().startswith("mean reward per step")


def test_a_sweeps_curve_has_each_hundredth_and_survives_divergence():
    result = sweep(Ramp, grid={"alpha": [0.1, 50]}, seeds=1)
    assert result.measure == "reward per step"
    assert result.diverged.tolist() == [[False], [True]]
    assert_array_equal(result.curves[0, 0], ramp_rates(result.curve_steps))
    assert result.final[0, 0] == 5_000.5


def test_a_sweep_keeps_to_returns_if_any_episode_ends():
    short = sweep(lambda: Ramp(end=20), 10)
    assert short.measure == "return"
    assert np.isnan(short.scores).all()
    assert np.isnan(short.curves).all()
    assert_array_equal(short.final, 210)

    # Without exploration, this agent never opens the door.
    class Stayer(fv.Sarsa):
        def learn(self, *given, **options):
            self.weights = [[1.0, 0.0]]
            return super().learn(*given, **options)

    grid = {"epsilon": [0, 1]}
    mixed = fv.sweep(Stayer, Door, grid=grid, seeds=1, steps=200, episodes=1, n_jobs=1)
    assert mixed.measure == "return"
    assert np.isnan(mixed.scores).tolist() == [[True], [False]]
    assert mixed.final[0, 0] == 10_000


def test_kept_runs_are_reused_unless_they_lack_the_rate(tmp_path, monkeypatch):
    first = sweep(levers, seeds=3, out=tmp_path)
    runs, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, *given: runs.append(given) or run(job, *given))

    def assert_same_after(count):
        runs.clear()
        again = sweep(levers, seeds=3, out=tmp_path)
        assert (again.measure, len(runs)) == ("reward per step", count)
        assert_array_equal(again.curves, first.curves)

    assert_same_after(1)
    earlier = np.r_[np.nan, 10_000, [np.nan] * 100].tobytes()
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database, database:
        database.execute("UPDATE results SET score = NULL, scores = ?", [earlier])
    assert_same_after(3)


def test_histories_are_drawn_in_reward_per_step(ax):
    runs = {"endless": [learn(Ramp(), 1_000)] * 2, "episodic": learn(Ramp(end=5), 500)}
    assert fv.plot.learning_curves(runs, ax=ax).get_ylabel() == "reward per step"
    ends = np.arange(10, 1_001, 10)
    assert_allclose(ax.lines[0].get_xydata(), np.c_[ends, ramp_rates(ends)])
    assert_allclose(ax.lines[1].get_ydata(), 3)


def test_the_command_line_reports_reward_per_step(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = gymnasium.envs.registration.EnvSpec("Ring-v0", cycle)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    def run(line):
        with warnings.catch_warnings(action="default"):
            assert main(line.split()) == 0
        out, err = capsys.readouterr()
        assert not err
        return out

    out = run("train Ring-v0 --steps 300 --episodes 1 --out ring.vfa --plot curve.svg")
    assert "Training: 0.3 reward per step" in out
    assert "Score: 0.29998 +/- 0 reward per step" in out
    assert "reward per step" in (tmp_path / "curve.svg").read_text()
    score = json.loads(run("eval ring.vfa --episodes 1 --json"))
    assert (score["reward_rate"], score["cut_short"]) == (pytest.approx(0.29998), 1)

    out = run("sweep Ring-v0 --grid lam=0 --seeds 1 --steps 300 --jobs 1 --out runs")
    assert "scores are reward per step" in out
    [row] = csv.DictReader((tmp_path / "runs/results.csv").read_text().splitlines())
    assert (float(row["score"]), row["measure"]) == (pytest.approx(0.3), "reward per step")
