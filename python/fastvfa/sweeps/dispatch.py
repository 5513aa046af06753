"""Handing a sweep's runs to joblib."""

import itertools
import math
import os
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import at_least, check_settings, import_extra, instance_of
from fastvfa.interaction.session import EnvSession
from fastvfa.learners.agent import Agent
from fastvfa.progress import progress_bar
from fastvfa.signals import cleanup_on_termination
from fastvfa.sweeps.job import CURVE_POINTS, EnvSource, Job, Run, portable
from fastvfa.sweeps.result import Results, SweepResult

MOST_RUNS = 10_000_000

# Where a backend returns only whole lists, it gets this many runs for each worker at a time.
WAVE = 8


def sweep(
    agent_class: type[Agent],
    env: EnvSource,
    *,
    grid: Mapping[str, Iterable[Any]],
    seeds: int,
    steps: int,
    settings: Mapping[str, Any] | None = None,
    n_jobs: int = -1,
    out: str | os.PathLike[str] | None = None,
    episodes: int = 10,
    progress: bool | None = None,
) -> SweepResult:
    """Train an agent on every combination of settings, with several seeds each.

    Each run makes an agent with ``agent_class.for_env``, trains it, and then scores its greedy
    policy. Runs go to threads for a native environment, and to processes for any other or for a
    PyTorch network, unless ``joblib.parallel_config`` names a backend. The results do not depend on
    that choice. This needs the extra ``sweep``.

    Runs are scored by their returns. If no episode ends in any run, during training or after it,
    they are scored by their reward per step.

    Parameters
    ----------
    agent_class : type
        A subclass of `Agent`, such as `Sarsa`.
    env : str or callable
        An environment's id, or a function that returns a new environment on each call.
    grid : mapping from str to iterable
        The values to try for each setting. Every value is checked before any run starts.
    seeds : int
        The number of runs of each combination, which get the seeds 0 to ``seeds - 1``.
    steps : int
        The number of training steps in each run.
    settings : mapping or None, default None
        The settings that all runs share, such as ``features``.
    n_jobs : int, default -1
        The number of workers, as in joblib: -1 uses every core.
    out : str, path-like or None, default None
        A folder that keeps each finished run. A later sweep repeats one kept run of each
        combination, and reuses the others if that comes out the same.
    episodes : int, default 10
        The number of greedy episodes that give each run's `final` score. In a continuing task,
        each has 10,000 steps.
    progress : bool or None, default None
        Whether to show a progress bar. None shows one on a terminal.

    Returns
    -------
    SweepResult
        The scores and learning curves. A run that diverges is recorded there, and raises no error.

    Examples
    --------
    >>> import fastvfa as fv
    >>> grid = {"alpha": [0.01, 0.1], "lam": [0, 0.9]}
    >>> result = fv.sweep(fv.Sarsa, "ChainWalk4-v0", grid=grid, seeds=3, steps=500, n_jobs=1)
    >>> result.scores.shape
    (4, 3)
    >>> result.points[1]
    {'alpha': 0.01, 'lam': 0.9}
    """
    if not (isinstance(agent_class, type) and issubclass(agent_class, Agent)):
        raise TypeError(f"agent_class must be a class such as Sarsa, got {agent_class!r}")
    if not (isinstance(env, str) or callable(env)):
        raise TypeError(f"env must be an id or a function that makes one, got {type(env).__name__}")
    steps, episodes = at_least(steps, 1, "steps"), at_least(episodes, 1, "episodes")
    job = Job(agent_class, env, steps, episodes, is_kept=out is not None)
    seeds, fixed = at_least(seeds, 1, "seeds"), dict(settings or {})
    points = _points(instance_of(grid, Mapping, "grid", "a mapping"), fixed, seeds)  # type: ignore[type-abstract]
    check_settings(agent_class, (fixed | points[0]).keys() - {"features"})
    settled = [fixed | point for point in points]
    native = _check(job, settled)
    _core.require_memory(8.0 * len(points) * seeds * CURVE_POINTS, "the results", "run fewer")
    results = Results(points, seeds)
    missing = np.ones((len(points), seeds), bool)

    with cleanup_on_termination(), ExitStack() as stack:
        stack.callback(job.brake.apply)
        store, repeats = None, {}
        if out is not None:
            from fastvfa.sweeps.store import open_store

            store = stack.enter_context(open_store(out, job, settled))
            repeats = {point: store.seed_to_repeat(point, seeds) for point in range(len(points))}
            repeats = {point: seed for point, seed in repeats.items() if seed is not None}
        bar = stack.enter_context(progress_bar(missing.size, "run", progress))

        def note(point: int, seed: int, run: Run) -> None:
            if seed < seeds and missing[point, seed]:
                results.put(point, seed, run)
                missing[point, seed] = False
                if bar is not None:
                    bar.update()

        # A point that has kept runs repeats one first, since that decides which others it needs.
        while missing.any():
            due = [(p, s) for s, p in np.argwhere(missing.T).tolist() if repeats.get(p, s) == s]
            with closing(_finished(job, settled, due, n_jobs, native)) as finished:
                for point, seed, run in finished:
                    note(point, seed, run)
                    if store and repeats.pop(point, None) is not None:
                        for kept in store.runs_like(point, seed, run).items():
                            note(point, *kept)
                    if store:
                        store.put(point, seed, run)
    return results.finished(job.steps)


def _points(grid: Mapping[str, Any], fixed: dict[str, Any], seeds: int) -> list[dict[str, Any]]:
    if "seed" in grid or "seed" in fixed:
        raise ValueError("seed is set by the sweep; give seeds, a count")
    axes = {}
    for name, values in grid.items():
        if name in fixed:
            raise ValueError(f"{name} is in both grid and settings")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{name!r}] must be a list of values, got {values!r}")
        axes[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
        if not axes[name]:
            raise ValueError(f"grid[{name!r}] is empty; expected at least one value")
    if (runs := seeds * math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise ValueError(f"this sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _check(job: Job, points: list[dict[str, Any]]) -> bool:
    """Refuse a bad setting before any run starts. Return whether the runs stay entirely in C++."""
    with job.open_env() as env, job.open_env() as other:
        if other is env and not isinstance(env, str):
            raise ValueError(
                "env returned the same environment twice; expected a new one each time"
            )
        first = job.agent(env, points[0], 0)
        # Each value is tried once. The first agent's features are reused, to save choosing again.
        chosen = {"features": first.features, **points[0]}
        tried: set[tuple[str, int]] = set()
        for point in points:
            if new := {(name, id(value)) for name, value in point.items()} - tried:
                job.agent(env, chosen | point, 0)
                tried |= new
        with EnvSession(env) as session:
            return session.native is not None and getattr(first, "network", None) is None


def _run(job: Job, settings: dict[str, Any], point: int, seed: int) -> tuple[int, int, Run]:
    return point, seed, job.run(settings, seed)


def _finished(
    job: Job, points: list[dict[str, Any]], runs: list[tuple[int, int]], n_jobs: int, native: bool
) -> Generator[tuple[int, int, Run]]:
    joblib = import_extra("joblib", "sweep")
    options = {
        "n_jobs": _core.read_integer(n_jobs, "n_jobs"),
        "prefer": "threads" if native else "processes",
        # joblib reuses its processes while these two stay the same, so each sweep changes them. An
        # earlier sweep's processes would still run the old version of any module the user edited.
        "initializer": str,
        "initargs": (job.token,),
    }
    points = [*map(portable, points)]
    calls = (joblib.delayed(_run)(job, points[point], point, seed) for point, seed in runs)
    try:
        parallel = joblib.Parallel(**options, return_as="generator_unordered")
    except ValueError:  # as Ray's backend does
        parallel = joblib.Parallel(**options)
        while wave := list(itertools.islice(calls, WAVE * joblib.effective_n_jobs(n_jobs))):
            yield from parallel(wave)
    else:
        yield from parallel(calls)
