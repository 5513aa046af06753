"""Sweeps of several learners and environments, with scores, comparisons and fresh seeds."""

import dataclasses
import json
import pickle
import threading

import gymnasium
import numpy as np
import pytest
import scipy.stats
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from fastvfa.cli import main
from fastvfa.sweeps.job import Job
from own_rules import Traced

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("error::UserWarning")]
WALK, CHAIN, POLE = "RandomWalk19-v0", "ChainWalk4-v0", "CartPole-v1"
STATES = np.arange(1, 20)


def sweep(*given, **options):
    return fv.sweep(*given, **{"seeds": 2, "n_jobs": 1} | options)


def rms(predictor, env):
    return np.sqrt(np.mean((predictor.predict(STATES) - (STATES - 10) / 10) ** 2))


def walk(alphas=(0.02, 0.4), **options):
    options = {"episodes": 10, "settings": {"gamma": 1, "lam": 0.5}} | options
    return sweep(fv.TD, WALK, grid={"alpha": alphas}, **options)


@pytest.fixture
def runs(monkeypatch):
    made, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, *given: made.append(given) or run(job, *given))
    return made


@pytest.fixture(scope="module")
def study():
    learners = {"Sarsa": fv.Sarsa, "n-step": fv.NStepSarsa}
    envs = {"chain": CHAIN, "levers": lambda: fv.FiniteMDP([[[1.0], [1.0]]], [[0.0, 1.0]])}
    return sweep(learners, envs, grid={"lam": [0, 0.9]}, seeds=[7, 3], steps=300, final_episodes=1)


def test_a_predictors_curve_is_its_error_after_each_episode():
    result = walk(seeds=[5, 2])
    predictor = fv.TD(fv.OneHot(21), gamma=1, lam=0.5, alpha=0.4, seed=2)
    errors = [predictor.learn(WALK, episodes=1) and rms(predictor, None) for _ in range(10)]
    assert_allclose(result.curves[1, 1], errors)
    assert_allclose([result.scores[1, 1], result.final[1, 1]], [np.mean(errors), errors[-1]])
    assert (result.measure, result.unit, result.seeds) == ("RMS error", "episodes", (5, 2))
    assert result.curve_steps.tolist() == [*range(1, 11)]
    assert_allclose(walk(seeds=[5, 2], score=rms).curves, result.curves)


@pytest.mark.parametrize("env", [WALK, CHAIN])
def test_recorded_episodes_teach_every_predictor_what_live_ones_do(env):
    """An id's short episodes are recorded, and a function's are not."""
    kinds = {
        name: x for name, x in vars(fv).items() if isinstance(x, type) and x is not fv.Predictor
    }
    learners = {name: kind for name, kind in kinds.items() if issubclass(kind, fv.Predictor)}
    envs = {"recorded": env, "live": lambda: fv.envs.make(env)}
    result = sweep(learners, envs, seeds=[3], episodes=5, marks=3, settings={"rule": Traced()})
    assert_array_equal(*np.split(result.curves, 2))
    assert not result.diverged.any()


def test_an_agents_budget_in_episodes():
    result = sweep(fv.Sarsa, POLE, episodes=12, marks=4, final_episodes=3)
    agent = fv.Sarsa.for_env(POLE, seed=1)
    returns = agent.learn(POLE, episodes=12).returns
    assert_allclose(result.curves[0, 1], returns.reshape(4, 3).mean(axis=1))
    assert result.final[0, 1] == fv.evaluate(agent, POLE, episodes=3, seed=1).mean


@pytest.mark.parametrize("policy", [None, fv.Sarsa(fv.OneHot(4), 2, epsilon=0.5)])
def test_predictors_see_the_same_episodes_even_if_their_function_drops_the_seed(policy):
    def make(env, seed):
        return fv.MonteCarlo(fv.OneHot(4), gamma=0.9, alpha=0.1)

    def value(predictor, env):
        return predictor.predict(1)

    learners = {"made": make, "class": fv.MonteCarlo}
    settings = {"gamma": 0.9, "alpha": 0.1}
    result = sweep(learners, CHAIN, settings=settings, episodes=5, score=value, policy=policy)
    assert_array_equal(*result.curves)
    assert result.final[0, 0] != result.final[0, 1]


SMALL = {"features": fv.TileCoder([-2] * 4, [2] * 4, tiles=3, tilings=4)}


class Noisy(fv.Sarsa):
    def act(self, obs, **options):
        return super().act(obs, **options)


@pytest.mark.parametrize(
    ("kind", "env", "settings"),
    [
        (fv.Sarsa, POLE, SMALL),
        (fv.Sarsa, lambda: fv.envs.make_vec(POLE, 16), SMALL),
        (Noisy, lambda: gymnasium.make(POLE), {"features": fv.DenseInput(4)}),
        (fv.PQN, POLE, {"n_envs": 12, "n_steps": 4}),
        (fv.LSPI, CHAIN, {}),
        (fv.TD, CHAIN, {}),
        (fv.LSTD, "ChainWalk20-v0", {"solver": "iterative"}),
    ],
)
@pytest.mark.parametrize("budget", [{"steps": 500}, {"episodes": 20}], ids=["steps", "episodes"])
def test_a_score_leaves_the_run_as_it_was(kind, env, settings, budget):
    made = []

    def make(env, seed):
        made.append(kind.for_env(env, seed=seed, **settings))
        return made[-1]

    def meddle(learner, env):
        obs, _ = env.reset()
        acts = isinstance(learner, fv.Agent)
        return np.sum(learner.act(obs) if acts else learner.predict(obs)) + learner.weights.sum()

    sweep(make, env, seeds=1, score=meddle, **budget)
    scored = made[-1]
    own = env if isinstance(env, str) else env()
    make(own, 0).learn(own, **budget)
    assert_array_equal(scored.weights, made[-1].weights)


def test_the_marks_count_from_the_start_of_the_run():
    def trained(env, seed):
        return fv.TD.for_env(env).fit(fv.collect(env, steps=7, seed=0))

    result = sweep(trained, WALK, steps=25, marks=4, score=lambda td, env: td.steps - 7)
    assert result.curve_steps.tolist() == result.curves[0, 0].tolist() == [7, 14, 21, 25]


def test_which_way_a_score_is_ranked():
    alphas = [0.02, 0.4, 50]
    lower = walk(alphas, score=rms, lower_is_better=True)
    negated = walk(alphas, score=lambda *given: -rms(*given))
    unsaid = walk(alphas, score=rms)
    assert lower.best == negated.best == walk(alphas).best == {"alpha": 0.4}
    for result in (lower, negated, unsaid):
        assert result.diverged.tolist() == [[False] * 2] * 2 + [[True] * 2]
    assert np.isposinf([lower.scores[2], lower.final[2]]).all()
    assert np.isnan(unsaid.scores[2]).all()
    assert "highest by rms" in repr(unsaid)
    for result in (unsaid, walk(score=lambda *given: np.log(rms(*given)))):
        with pytest.warns(UserWarning, match="lower_is_better"):
            assert result.best == {"alpha": 0.02}
    assert dataclasses.replace(unsaid, lower_is_better=True).best == lower.best
    assert walk(score=lambda *_: np.nan, lower_is_better=False).diverged.all()


def test_labels_and_settings_that_only_some_learners_take(study):
    assert study.points[1:3] == [
        {"env": "chain", "learner": "Sarsa", "lam": 0.9},
        {"env": "chain", "learner": "n-step"},
    ]
    history = fv.NStepSarsa.for_env(CHAIN, seed=3).learn(CHAIN, 300)
    assert study.scores[2, 1] == history.returns.mean()
    table = study.to_table()
    assert [row["lam"] for row in table] == [0, 0.9, None] * 2
    assert [row["measure"] for row in table] == ["return"] * 3 + ["reward per step"] * 3
    with pytest.raises(ValueError, match=r"select\(env='chain'\)"):
        _ = study.best
    levers = study.select(env="levers")
    assert levers.measure == "reward per step"
    assert levers.best == study.points[3 + study.scores[3:].mean(axis=1).argmax()]
    assert "2 environments" in repr(study)


def test_a_comparison_is_the_paired_interval(study):
    result = walk([0.1, 0.1 * 3, 50], seeds=6)
    for final, values in ((False, result.scores), (True, result.final)):
        found = result.compare({"alpha": 0.3}, 0, final=final)
        expected = scipy.stats.ttest_rel(values[1], values[0]).confidence_interval()
        assert_allclose([found.low, found.high, found.value], [*expected, np.mean(expected)])
    assert study.select(env="chain").compare("n-step", 2).value == 0
    for cause, call in {
        "diverged on 6": lambda: result.compare(0, 2),
        "no point has": lambda: result.compare(0, {"alpha": 7}),
        "stands for 2 points": lambda: study.compare("n-step", 0),
        "rewards per step": lambda: study.compare(0, 3),
        "one seed": lambda: walk(seeds=1).compare(0, 1),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_the_interval_holds_the_true_difference_19_times_in_20():
    """From zero, TD's weight after n rewards of mean 2 has the mean 2(1 − (1 − α)ⁿ)."""

    def dice():
        rewards = np.broadcast_to(np.arange(5.0), (5, 1, 5))
        return fv.FiniteMDP(np.full((5, 1, 5), 0.2), rewards, observations=np.ones((5, 1)))

    settings = {"features": fv.DenseInput(1), "gamma": 0}
    options = {"steps": 8, "marks": 1, "score": lambda td, env: td.weights[0], "seeds": 300}
    result = sweep(fv.TD, dice, grid={"alpha": [0.2, 0.1]}, settings=settings, **options)
    parts = (dataclasses.replace(result, scores=x) for x in np.split(result.scores, 100, axis=1))
    found = [part.compare(0, 1) for part in parts]
    held = sum(one.low < 2 * (0.9**8 - 0.8**8) < one.high for one in found)
    assert scipy.stats.binomtest(held, 100, 0.95).pvalue > 0.001


def test_a_retest_uses_new_seeds_and_survives_a_pickle(study):
    result = walk(seeds=[4, 1], score=lambda *given: rms(*given), lower_is_better=True)
    again = pickle.loads(pickle.dumps(result)).retest()
    assert (again.points, again.seeds, again.lower_is_better) == ([result.best], (5, 6), True)
    assert_allclose(again.curves, walk([result.best["alpha"]], seeds=[5, 6]).curves)
    assert again.retest(seeds=1).seeds == (7,)
    with pytest.raises(ValueError, match=r"\[4\], which were used"):
        again.retest(seeds=[0, 4])
    assert [point["env"] for point in study.retest(seeds=1).points] == ["chain", "levers"]
    chosen = study.select(env="levers").select(learner="n-step")
    assert pickle.loads(pickle.dumps(chosen)).retest(seeds=1).points == [study.points[5]]

    lock = threading.Lock()
    loaded = pickle.loads(pickle.dumps(walk(score=lambda *_: lock.locked())))
    with pytest.raises(ValueError, match="could not be pickled"):
        loaded.retest(0)


def test_a_folder_keeps_scores_budgets_and_listed_seeds_apart(tmp_path, runs):
    def count(**options):
        runs.clear()
        kept, made = walk([0.4], out=tmp_path, **options), len(runs)
        assert_array_equal(kept.curves, walk([0.4], **options).curves)
        return made

    assert [count(seeds=[9, 4, 6]), count(seeds=[6, 1, 9]), count(seeds=[0, 2])] == [3, 2, 2]
    changes = [{"score": rms}, {"marks": 5}, {"episodes": None, "steps": 10}]
    assert [count(seeds=[0, 2], **change) for change in [*changes, {}]] == [2, 2, 2, 1]


def test_a_folder_files_a_plain_sweep_under_its_settings_alone(tmp_path):
    joblib = pytest.importorskip("joblib")
    sweep(fv.Sarsa, CHAIN, grid={"lam": [0.5]}, steps=60, episodes=2, out=tmp_path)
    key = joblib.hash((["Sarsa", repr(CHAIN), *map(repr, (60, 2))], [("lam", repr(0.5))]))
    assert key.encode() in (tmp_path / "runs.sqlite").read_bytes()


def test_episodes_that_never_end_stop_the_sweep():
    def trap():
        return fv.FiniteMDP([[[1, 0]], [[0, 0]]], [[0], [0]], terminal=[1])

    for score in (None, lambda *_: 0):
        with pytest.raises(ValueError, match="without ending an episode"):
            sweep(fv.Sarsa, trap, episodes=3, max_steps=1_000, score=score)
    assert sweep(fv.Sarsa, CHAIN, episodes=30, max_steps=50).scores.all()


PREDICTOR = fv.TD(fv.OneHot(21))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"episodes": None}, "give steps or episodes"),
        ({"steps": 9}, "leave out steps"),
        ({"steps": 9, "final_episodes": 1}, "only one"),
        ({"env": "Baird-v0"}, "ever ends"),
        ({"env": POLE}, "not a FiniteMDP"),
        ({"policy": lambda obs: 0}, "give score="),
        ({"policy": lambda obs: 0, "learner": fv.Sarsa}, "is for predictors"),
        ({"lower_is_better": True, "learner": fv.Sarsa}, "needs a score"),
        ({"learner": {"a": fv.TD, "b": fv.Sarsa}}, "no score in common"),
        ({"learner": {"a": fv.TD, "b": fv.LSTD}, "grid": {"n": [1]}}, "takes the setting 'n'"),
        ({"learner": {"a": fv.TD, "b": fv.NStepTD}, "grid": {"n": [1, -1]}}, "n must be"),
        ({"settings": {"features": fv.DenseInput(3)}}, "3"),
        ({"learner": {}}, "empty dict"),
        ({"learner": PREDICTOR}, "object of type TD"),
        ({"learner": lambda: None}, r"expected \(env, seed"),
        ({"learner": lambda env, seed: None}, "returned None"),
        ({"learner": lambda env, seed: PREDICTOR}, "same object twice"),
        ({"score": lambda learner: 0}, "score must be"),
        ({"grid": {"env": [WALK]}}, "give a dict"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seeds": [-1]}, "at least 0"),
    ],
)
def test_a_mistake_is_refused_before_any_run(runs, changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        sweep(**{"learner": fv.TD, "env": WALK, "episodes": 3} | changes)
    assert not runs


def test_a_score_must_be_one_number():
    with pytest.raises(TypeError, match="one number"):
        walk(score=lambda predictor, env: predictor.weights)


def test_the_plots_follow_the_labels_and_the_ranking(study):
    chain = study.select(env="chain")
    ax = fv.plot.sensitivity(chain, ax=Figure().add_subplot())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["Sarsa", "n-step"]
    assert_allclose(ax.lines[1].get_xydata(), [[x, chain.scores[2].mean()] for x in (0, 0.9)])

    result = walk([50, 0, *np.linspace(0.05, 0.3, 10)])
    ax = fv.plot.learning_curves(result, ax=Figure().add_subplot())
    assert_allclose([line.get_ydata() for line in ax.lines], result.curves[2:].mean(axis=1))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("episodes", "RMS error")


def test_the_command_line(capsys):
    command = f"sweep {CHAIN} ChainWalk20-v0 --agent Sarsa,q-learning --seeds 3,5 --episodes 4"
    assert main([*command.split(), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = sweep(fv.QLearning, CHAIN, seeds=[3, 5], episodes=4).to_table()[0]
    assert printed["table"][1] == {"env": CHAIN, "learner": "q-learning"} | expected
    assert [best["env"] for best in printed["best"]] == [CHAIN, "ChainWalk20-v0"]
    assert main(command.split()) == 0
    assert f"Best in {CHAIN}: learner=" in capsys.readouterr().out
