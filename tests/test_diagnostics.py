"""What a history says about learning, and that watching a run does not change it."""

import pickle
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import MultiDiscrete
from numpy.testing import assert_allclose, assert_array_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fastvfa as fv
from fastvfa.interaction import checkpoints, tensorboard_log
from test_contract import LEARNERS, NETWORKS, build, exported
from test_predictor_loop import mdp, table_for
from toy_envs import Corridor

pytestmark = pytest.mark.once

SERIES = "td_errors", "mean_values", "step_sizes", "explorations", "optimism"
SOLVERS = fv.LSTD, fv.LSMC, fv.RecursiveLSTD, fv.LSTDQ, fv.LSPI, fv.FittedQ


class Overriding(fv.QLearning):
    def update(self, *arguments, **options):
        return super().update(*arguments, **options)


def series(history):
    return np.array([getattr(history, name) for name in SERIES])


def copies_of(env, count):
    return env if count == 1 else fv.envs.make_vec(env, count)


@pytest.mark.parametrize(("steps", "window"), [(50, 1), (1_234, 10)])
def test_td_matches_a_plain_reference(steps, window):
    alpha, env = fv.Anneal(0.5, 0.1, 1_000), mdp()
    predictor = fv.TD(table_for(env), gamma=0.9, lam=0, alpha=alpha, initial_value=3, seed=0)
    history, data = predictor.learn(env, steps), fv.collect(env, steps=steps, seed=0)
    values, rows, reached = np.full(env.observation_space.n, 3.0), [], None
    for at, (obs, reward, after) in enumerate(
        zip(data.obs, data.reward, data.next_obs, strict=True)
    ):
        error = reward + 0.9 * values[after] - values[obs]
        rows.append([abs(error), values[obs] if at % 7 == 0 else reached, alpha(at)])
        reached = values[after]
        values[obs] += alpha(at) * error
    means = [np.mean(rows[at : at + window], axis=0) for at in range(0, steps, window)]
    assert_allclose(series(history)[:3].T, means, rtol=1e-9)
    assert np.isnan(series(history)[3:]).all()


@pytest.mark.parametrize("kind", [fv.TD, fv.TDC, fv.SwiftTD, fv.NeuralTD, fv.RecursiveLSTD])
def test_the_error_is_the_one_that_update_returns(kind):
    env = fv.FiniteMDP([[[0.0, 1.0]], [[1.0, 0.0]]], [[5.0], [7.0]])
    learned, updated = (build(kind, fv.OneHot(2)) for _ in range(2))
    data = fv.collect(env, steps=200, seed=0)
    errors = [
        updated.update(*row) for row in zip(data.obs, data.reward, data.next_obs, strict=True)
    ]
    assert_allclose(learned.learn(env, 200).td_errors, np.abs(errors), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", [fv.TD, fv.SwiftTD])
def test_a_default_step_size_is_the_one_that_moved_the_weights(kind):
    env, predictor = fv.FiniteMDP([[[1.0]]], [[2.0]]), kind(fv.OneHot(1), gamma=0, lam=0)
    for _ in range(5):
        before, history = predictor.predict(0), predictor.learn(env, 1)
        assert predictor.predict(0) - before == pytest.approx(history.step_sizes[0] * (2 - before))


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("kind", [*LEARNERS, Overriding])
def test_every_learner_reports_the_known_value_of_a_steady_task(kind, copies):
    """Every step pays 100 and γ is 0.5, so every value is 200 and a first error is about 100."""
    env = fv.FiniteMDP(np.ones((1, 3, 1)), np.full((1, 3), 100.0), max_episode_steps=20)
    learner = build(kind, fv.OneHot(1), gamma=0.5)
    history = learner.learn(copies_of(env, copies), 3_000)
    assert history.td_errors[0] > 9.9  # the mean of the first ten
    assert history.td_errors[-20:].mean() < 10
    assert history.mean_values[-20:].mean() == pytest.approx(200, rel=0.1)
    assert np.isfinite(series(history)[:2]).all()
    sizes = history.step_sizes[10:]
    assert np.isnan(sizes).all() if kind in SOLVERS else ((sizes > 0) & (sizes <= 1)).all()
    if isinstance(learner, fv.Agent) and kind is not fv.PGQ:
        assert history.explorations[-1] == pytest.approx(0.2)


@pytest.mark.parametrize("kind", [fv.DQN, fv.PQN, fv.StreamQ])
def test_a_network_reports_its_learning_rate(kind):
    rate = fv.Anneal(1e-2, 1e-3, 50)
    history = build(kind, table_for(mdp()), learning_rate=rate).learn(mdp(), 60)
    assert_allclose(history.step_sizes, [rate(step) for step in range(60)])


def test_branches_and_outputs_report_their_means():
    env = gymnasium.wrappers.TransformAction(
        fv.FiniteMDP([[[1.0]]], [[1.0]]), lambda action: 0, MultiDiscrete([6] * 4)
    )
    history = fv.Sarsa.for_env(env, gamma=0.5, alpha=0.5, epsilon=0.5, seed=0).learn(env, 900)
    assert_allclose(series(history)[:, -1], [0, 2, 0.5, 0.5, 0], atol=0.15)
    assert history.td_errors[0] == 1
    history = fv.TD(fv.OneHot(1), n_outputs=2, gamma=[0, 0.5], alpha=1).learn(env, 90)
    assert_allclose(history.td_errors[:2], [1, 0.25])
    assert history.mean_values[-1] == pytest.approx(1.5)


def test_exploration_is_the_epsilon_or_temperature_and_optimism_is_apart():
    schedule, steps = fv.Anneal(0.9, 0.1, 80), range(1, 101)
    for policy in fv.EpsilonGreedy(schedule), fv.Softmax(schedule):
        history = fv.Sarsa.for_env(mdp(), exploration=policy).learn(mdp(), 100)
        assert_allclose(history.explorations, [*map(schedule, steps)])
        assert not history.optimism.any()
    history = fv.Sarsa.for_env("MountainCar-v0", seed=0).learn("MountainCar-v0", 110_000)
    assert history.optimism[:10].max() > 0 == history.optimism[-1]


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("kind", [*exported(fv.Agent), Overriding, fv.TD, fv.LSTD])
def test_watching_changes_no_bit(kind, copies, tmp_path, monkeypatch):
    def run(**options):
        learner = build(kind, table_for(mdp()))
        history = learner.learn(copies_of(mdp(50), copies), 1_100, **options)
        return learner.weights, history.returns, history.reward_rates, series(history)

    options = {"callback": lambda history: None, "progress": True}
    if issubclass(kind, fv.Agent):
        options |= {"eval_every": 301, "eval_episodes": 1}
    if kind in (fv.Sarsa, *NETWORKS):
        monkeypatch.setattr(checkpoints, "INTERVAL", 0)
        options |= {"checkpoint": tmp_path / "agent.vfa"}
    for plain, watched in zip(run(), run(**options), strict=True):
        assert_array_equal(plain, watched)


class TestScores:
    @pytest.mark.parametrize("source", ["CartPole-v1", fv.envs.CartPole, Corridor()])
    def test_they_are_what_evaluate_gives_at_multiples_of_the_agents_count(self, source):
        agent, twin = (fv.Sarsa.for_env(source, seed=0) for _ in range(2))
        agent.learn(source, 130)
        history = agent.learn(source, 290, eval_every=200, eval_episodes=3)
        assert history.score_steps.tolist() == [200, 400]
        twin.learn(source, 400)
        assert history.scores[1] == fv.evaluate(twin, source, episodes=3, seed=0).mean

    def test_the_training_environment_itself_is_refused(self):
        env = Corridor()
        agent = fv.Sarsa.for_env(env)
        for source, other in (env, env), (lambda: env, None):
            with pytest.raises(ValueError, match="very environment"):
                agent.learn(source, 10, eval_every=5, eval_env=other)
        env.module = sys
        with pytest.raises(ValueError, match=r"cannot copy.*eval_env"):
            agent.learn(env, 10, eval_every=5)
        assert agent.steps == 0
        assert len(agent.learn(env, 10, eval_every=5, eval_env=Corridor).scores) == 2


def read_curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: np.array([(event.step, event.value) for event in events.Scalars(tag)]).T
        for tag in events.Tags()["scalars"]
    }


class TestTensorBoard:
    def test_it_holds_the_history(self, tmp_path):
        agent = fv.Sarsa.for_env(mdp(), seed=0)
        history = agent.learn(mdp(), 70, eval_every=30, log=tmp_path / "runs" / "first")
        curves = read_curves(tmp_path / "runs" / "first")
        for name, tag in tensorboard_log.TAGS.items():
            assert_allclose(curves[tag], [history.window_steps, getattr(history, name)], rtol=1e-6)
        assert_allclose(curves["train/return"], [history.steps, history.returns], rtol=1e-6)
        assert_allclose(curves["eval/return"], [[30, 60], history.scores], rtol=1e-6)

    def test_it_is_written_meanwhile_and_a_resumed_run_replaces_the_lost_part(
        self, tmp_path, monkeypatch
    ):
        monkeypatch.setattr(tensorboard_log, "INTERVAL", 0)
        env, seen = mdp(), []
        agent = fv.Sarsa.for_env(env, seed=0)
        agent.learn(env, 10, log=tmp_path)
        saved = pickle.dumps((agent, env))
        agent.learn(env, 20, log=tmp_path, callback=lambda _: seen.append(read_curves(tmp_path)))
        assert [curves["learning/td_error"][0, -1] for curves in seen] == [13, 20, 27]
        agent, env = pickle.loads(saved)
        agent.learn(env, 15, log=tmp_path)
        assert read_curves(tmp_path)["learning/td_error"][0].tolist() == [*range(1, 26)]

    def test_a_mistake_shows_before_any_learning(self, tmp_path, monkeypatch):
        agent = fv.TD.for_env(mdp())
        (tmp_path / "file").touch()
        for folder in "file", "file/inside":
            with pytest.raises(NotADirectoryError):
                agent.learn(mdp(), 10, log=tmp_path / folder)
        with pytest.raises(ValueError, match="needs as a folder"):
            agent.learn(mdp(), 10, log=tmp_path / "both", checkpoint=tmp_path / "both")
        monkeypatch.setitem(sys.modules, "tensorboard", None)
        with pytest.raises(ModuleNotFoundError, match=r"\[tensorboard\]"):
            agent.learn(mdp(), 10, log=tmp_path)
        assert agent.steps == 0


def test_the_progress_bar_shows_the_recent_return(capsys, monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.update", lambda bar, count: True)
    env = fv.envs.MountainCar(max_episode_steps=10)
    fv.Sarsa.for_env(env).learn(env, episodes=3, eval_every=20, progress=True)
    assert "return -10, greedy -10" in capsys.readouterr().err


def test_a_history_from_before_the_diagnostics_opens():
    history = fv.History.__new__(fv.History)
    history.__setstate__({"total_steps": 25, "_reward": 50.0, "_window": 10, "_totals": [10, 30]})
    assert (history.window_steps.tolist(), [*history.reward_rates]) == ([10, 20, 25], [1, 2, 4])
    assert np.isnan(series(history)).all()
    assert not len(history.scores)
