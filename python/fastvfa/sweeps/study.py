"""The `sweep` function, which checks a whole study before it starts any run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastvfa import _core
from fastvfa._arguments import at_least
from fastvfa.interaction.endings import can_terminate, time_limit
from fastvfa.interaction.rollouts import check_policy
from fastvfa.interaction.session import EnvSession
from fastvfa.learners.predictor import Predictor
from fastvfa.rules import Rule
from fastvfa.sweeps.curves import CURVE_POINTS, Budget, Unit
from fastvfa.sweeps.dispatch import Plan
from fastvfa.sweeps.grid import Point, read_points, read_seeds
from fastvfa.sweeps.job import EnvSource, Job, LearnerSource, takes
from fastvfa.sweeps.result import SweepResult, run_plan
from fastvfa.sweeps.scoring import Score, rms_error, why_no_rms_error
from fastvfa.sweeps.workers import Shared

type Learners = LearnerSource | Rule | type[Rule]

FINAL_EPISODES = 10
MOST_MARKS = 1_000_000


def sweep(
    learner: Learners | Mapping[Any, Learners],
    env: EnvSource | Mapping[Any, EnvSource],
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Sequence[int],
    steps: int | None = None,
    episodes: int | None = None,
    score: Score | None = None,
    lower_is_better: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    policy: Any = None,
    final_episodes: int | None = None,
    marks: int = CURVE_POINTS,
    max_steps: int = 1_000_000,
    n_jobs: int = -1,
    out: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> SweepResult:
    """Train each learner in each environment, with every combination of settings and each seed.

    A seed gives the environment the same random numbers at every point, so the points can be
    compared in pairs. Runs go to threads for a native environment, and to processes for any other
    or for a learner that calls Python, unless ``joblib.parallel_config`` names a backend. The
    results do not depend on that choice. This needs the extra ``sweep``.

    Without a `score`, agents are scored by their returns, or by their reward per step if no episode
    ends in any run. Predictors in a `FiniteMDP` are scored by their root mean square error, over
    the states that can be visited and are not terminal.

    Parameters
    ----------
    learner : type, Rule, callable or dict
        A class of agent or predictor, which is made by its ``for_env``; a function
        ``learner(env, seed, **point)`` that returns a new one; or a dict of these by label. A
        `Rule`, or its class, runs in a `RuleAgent`. The class's own parameters are settings too,
        which go to it alone.
    env : str, callable or dict
        An environment's id; a function that returns a new environment on each call; or a dict of
        these by label.
    grid : mapping from str to iterable, or None, default None
        The values to try for each setting. A learner is varied only over the settings that it
        takes, and some learner must take each. Every value is checked before any run starts.
    seeds : int or sequence of int
        The seeds of each point's runs. A count stands for those from 0.
    steps : int or None, default None
        The number of training steps in each run.
    episodes : int or None, default None
        The number of training episodes in each run, in place of `steps`. If `steps` is given too,
        this means `final_episodes`.
    score : callable or None, default None
        ``score(learner, env)`` returns a number that replaces the return, at each mark of the curve
        and in `final`. It gets an environment of its own, and may act and predict without
        disturbing the run.
    lower_is_better : bool or None, default None
        True if `score` is an error or a cost, and False if it is a gain. With None, the result's
        `best` takes the highest and warns.
    settings : mapping or None, default None
        The settings that stay fixed, such as ``features``. Each goes to the learners that take it.
    policy : Agent, callable or None, default None
        What predictors follow, as in their ``learn``. None is uniformly random.
    final_episodes : int or None, default None
        The number of greedy episodes that give `final` if there is no `score`. None is 10. In a
        continuing task, each has 10,000 steps.
    marks : int, default 100
        The number of evenly spaced values in each curve. With a `score` or a budget in episodes,
        the spacing is rounded up to whole steps or episodes, so there may be fewer.
    max_steps : int, default 1,000,000
        With a budget in episodes, the sweep raises `ValueError` when it finds that a run has taken
        this many steps without ending an episode.
    n_jobs : int, default -1
        The number of workers, as in joblib: -1 uses every core.
    out : str, path-like or None, default None
        A folder that keeps each finished run. A later sweep repeats one kept run of each
        point, and reuses the others if that comes out the same.
    progress : bool or None, default None
        Whether to show a progress bar. None shows one on a terminal.

    Returns
    -------
    SweepResult
        The scores and learning curves. A run that diverges is recorded there, and raises no error.

    Notes
    -----
    The environments' random numbers are shared even if your function ignores its ``seed``, though a
    network then starts from other weights each time. A function in `env` must make the same task on
    each call. A budget in episodes is refused if the environment is known never to end one. A
    predictor with a `policy` of yours needs a `score`. A `score` that is not finite counts as
    divergence. Without `lower_is_better`, ``best`` does not warn of a negated error, which is a
    score that is never positive and rises in training.

    With `out`, the runs are kept in ``runs.sqlite``. A kept run is confirmed if its scores and
    weights come out the same. After an edit to your code, a library or a file, the point is run
    afresh, and the earlier runs stay in the folder in case you undo the edit. So an environment
    that ignores its seed is never reused, and an edit goes unseen only if it makes no difference at
    all to the repeated run.

    Each sweep starts its own processes, and gives them the ids that you have registered with
    Gymnasium. They end if the sweep gets Ctrl-C, SIGTERM or SIGHUP. Results do not depend on the
    number of workers. With dense features and networks, they do depend on each machine's
    instruction level.

    Examples
    --------
    >>> import fastvfa as fv
    >>> grid = {"alpha": [0.01, 0.1], "lam": [0, 0.9]}
    >>> result = fv.sweep(fv.Sarsa, "ChainWalk4-v0", grid=grid, seeds=3, steps=500, n_jobs=1)
    >>> result.scores.shape
    (4, 3)
    >>> result.points[1]
    {'alpha': 0.01, 'lam': 0.9}

    Two predictors, of which only one takes `n`, by their error over ten episodes:

    >>> learners = {"TD": fv.TD, "n-step": fv.NStepTD}
    >>> fixed = {"alpha": 0.3, "gamma": 1}
    >>> result = fv.sweep(
    ...     learners, "RandomWalk19-v0", grid={"n": [2, 4]}, settings=fixed, seeds=20, episodes=10
    ... )
    >>> result.points
    [{'learner': 'TD'}, {'learner': 'n-step', 'n': 2}, {'learner': 'n-step', 'n': 4}]
    >>> result.measure, result.best
    ('RMS error', {'learner': 'n-step', 'n': 4})
    """
    if not (score is None or (callable(score) and takes(score, "learner", "env"))):
        raise TypeError(f"score must be a function (learner, env) or None, got {score!r}")
    check_policy(policy)
    if lower_is_better is not None:
        lower_is_better = _core.read_flag(lower_is_better, "lower_is_better")
    if (marks := at_least(marks, 1, "marks")) > MOST_MARKS:
        raise ValueError(f"marks must be at most {MOST_MARKS:,}, got {marks:,}")
    size, unit, final_episodes = _read_lengths(steps, episodes, final_episodes)
    seeds, n_jobs = read_seeds(seeds), _core.read_integer(n_jobs, "n_jobs")
    job = partial(
        Job,
        budget=Budget.divided(size, unit, marks, score is not None),
        max_steps=at_least(max_steps, 1, "max_steps"),
        final_episodes=final_episodes or FINAL_EPISODES,
        score=score,
        policy=policy,
    )
    points = read_points(learner, env, grid, settings, len(seeds), job)
    by_job: dict[Job, list[Point]] = {}
    for point in points:
        by_job.setdefault(point.job, []).append(point)
    native, predicts = zip(*(_check(*pair) for pair in by_job.items()), strict=True)
    kinds = set[bool]().union(*predicts)

    if policy is not None and True not in kinds:
        raise ValueError("policy is for predictors, but every learner of this sweep is an agent")
    if score is None:
        if len(kinds) > 1:
            raise ValueError("agents and predictors have no score in common; give score=")
        if lower_is_better not in (None, has_error := True in kinds):
            raise ValueError(f"lower_is_better is {lower_is_better}, which needs a score of yours")
        lower_is_better = has_error
        if has_error:
            score, budget = rms_error, Budget.divided(size, unit, marks, True)
            scored = {job: replace(job, score=score, budget=budget) for job in by_job}
            points = [replace(point, job=scored[point.job]) for point in points]
    if score is not None and final_episodes is not None:
        raise ValueError(
            "final_episodes, or episodes next to steps, counts the greedy episodes that a score "
            "replaces; leave it out, or leave out steps to train for that many episodes"
        )
    return run_plan(Plan(points, all(native), n_jobs, progress), seeds, lower_is_better, out)


def _read_lengths(steps: Any, episodes: Any, final: Any) -> tuple[int, Unit, int | None]:
    """Return the budget with its unit, and the number of greedy episodes if that was given."""
    given = {"steps": steps, "episodes": episodes, "final_episodes": final}
    steps, episodes, final = (x if x is None else at_least(x, 1, n) for n, x in given.items())
    if steps is None and episodes is None:
        raise TypeError("a sweep needs the length of its runs; give steps or episodes")
    if steps is None:
        return episodes, "episodes", final
    if episodes and final:
        raise TypeError("episodes next to steps means final_episodes; give only one of the two")
    return steps, "steps", episodes or final


def _check(job: Job, points: list[Point]) -> tuple[bool, set[bool]]:
    """Refuse a bad setting. Return whether the runs stay in C++, and which learners predict."""
    with job.open_env(Shared()) as env, job.open_env(Shared()) as other:
        if other is env:
            raise ValueError(
                "env returned the same environment twice; expected a new one each time"
            )
        with EnvSession(env) as session:
            is_native = session.native is not None
            is_endless = can_terminate(session) is False and not time_limit(session)
        if is_endless and job.budget.unit == "episodes":
            raise ValueError(
                f"no episode of {job.labels.get('env', session.name)} ever ends; give steps in "
                "place of episodes, or give the environment max_episode_steps"
            )
        first = job.make_learner(env, points[0].settings, 0)
        # Each value is tried once. A class reuses the first features, to save choosing again.
        chosen = {"features": first.features} if isinstance(job.learner, type) else {}
        tried: set[tuple[str, int]] = set()
        kinds: set[bool] = set()
        for point in points:
            values = {(name, id(value)) for name, value in point.settings.items()}
            if kinds and values <= tried:
                continue
            tried |= values
            made = job.make_learner(env, chosen | point.settings, 0)
            if made is first:
                raise ValueError("learner returned the same object twice; expected a new one")
            with EnvSession(env) as session:
                session.admit(made)
            kinds.add(predicts := isinstance(made, Predictor))
            is_native &= not made._calls_python
            if predicts and job.score is None and (why := why_no_rms_error(made, env, job.policy)):
                raise ValueError(
                    f"a predictor has no return, and its RMS error is not known since {why}; give "
                    "score=, a function (learner, env), with lower_is_better="
                )
    return is_native, kinds
