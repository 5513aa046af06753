"""The points of a sweep: every combination of an environment, a learner and its settings."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import at_least, check_settings, instance_of, settings_of
from fastvfa.learners.agent import Agent
from fastvfa.learners.predictor import Predictor
from fastvfa.rules import Rule
from fastvfa.sweeps.job import EnvSource, Job, LearnerSource, takes
from fastvfa.sweeps.own_rules import RuleAgents

MOST_RUNS = 10_000_000

#: The keys under which a point shows its labels.
LABELS = "env", "learner"


@dataclass(frozen=True)
class Point:
    job: Job
    settings: dict[str, Any]  # all that the learner is given
    shown: dict[str, Any]  # its labels, and its values from the grid


def read_seeds(seeds: Any, first: int = 0) -> list[int]:
    """Return the seeds, given a list of them or a count."""
    if not isinstance(seeds, Iterable) or getattr(seeds, "ndim", 1) == 0:
        _check_runs(count := at_least(seeds, 1, "seeds"))
        return list(range(first, first + count))
    if isinstance(seeds, range):
        _check_runs(len(seeds))
    listed = _core.read_integers(seeds, "seeds")
    if listed.ndim != 1 or not listed.size or listed.min() < 0 or len({*listed}) < len(listed):
        raise ValueError(
            f"seeds is {listed}; expected a count, or a list of different seeds that are at least 0"
        )
    return [*listed.tolist()]


def read_points(
    learner: Any, env: Any, grid: Any, settings: Any, n_seeds: int, job: Callable[..., Job]
) -> list[Point]:
    """List the points. `job(learner, env, labels)` makes what those with the same labels share."""
    learners, envs = _labelled(learner, "learner", _learner), _labelled(env, "env", _env)
    fixed = dict(_mapping(settings, "settings"))
    axes = _axes(_mapping(grid, "grid"), fixed)
    taken = [_taken(source, [*axes, *fixed]) for _, source in learners]
    for name in [*axes, *fixed]:
        if not any(name in names for names in taken):
            _refuse_setting(name, [source for _, source in learners])
    own_axes = [{name: axes[name] for name in axes if name in names} for names in taken]
    _check_runs(n_seeds * len(envs) * sum(math.prod(map(len, own.values())) for own in own_axes))
    points = []
    for env_label, env_source in envs:
        for (label, source), names, own in zip(learners, taken, own_axes, strict=True):
            common = job(source, env_source, env_label | label)
            shared = {name: value for name, value in fixed.items() if name in names}
            for values in itertools.product(*own.values()):
                varied = dict(zip(own, values, strict=True))
                points.append(Point(common, shared | varied, common.labels | varied))
    return points


def _check_runs(runs: int) -> None:
    if runs > MOST_RUNS:
        raise ValueError(f"this sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}")


def _mapping(given: Any, name: str) -> Mapping[str, Any]:
    return {} if given is None else instance_of(given, Mapping, name, "a mapping")  # type: ignore[type-abstract]


def _labelled[T](
    given: Any, name: str, read: Callable[[Any, str], T]
) -> list[tuple[dict[str, Any], T]]:
    if not isinstance(given, Mapping):
        return [({}, read(given, name))]
    if not given:
        raise ValueError(f"{name} is an empty dict; expected at least one entry")
    return [({name: label}, read(source, f"{name}[{label!r}]")) for label, source in given.items()]


def _learner(source: Any, name: str) -> LearnerSource:
    is_class = isinstance(source, type)
    if issubclass(source if is_class else type(source), Rule):
        return RuleAgents(source)
    if not (issubclass(source, Agent | Predictor) if is_class else callable(source)):
        came = repr(source) if is_class else f"an object of type {type(source).__name__}"
        raise TypeError(
            f"{name} must be a class such as Sarsa or TD, a function (env, seed, **point) that "
            f"makes a learner, or a dict of them by label; got {came}"
        )
    if not (is_class or takes(source, None, 0) or takes(source, None, seed=0)):
        raise TypeError(f"{name} takes {inspect.signature(source)}; expected (env, seed, **point)")
    return source  # type: ignore[no-any-return]


def _env(source: Any, name: str) -> EnvSource:
    if not (isinstance(source, str) or callable(source)):
        raise TypeError(
            f"{name} must be an id, a class or function that makes one for each run, or "
            f"a dict of them by label; got an instance of {type(source).__name__}"
        )
    return source  # type: ignore[no-any-return]


def _axes(grid: Mapping[str, Any], fixed: dict[str, Any]) -> dict[str, list[Any]]:
    if "seed" in grid or "seed" in fixed:
        raise ValueError("seed is set by the sweep; give seeds, a count or a list")
    for name in LABELS:
        if name in grid or name in fixed:
            raise ValueError(f"{name} is not a setting; for several, give a dict as {name}")
    axes = {}
    for name, values in grid.items():
        if name in fixed:
            raise ValueError(f"{name} is in both grid and settings")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{name!r}] must be a list of values, got {values!r}")
        axes[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
        if not axes[name]:
            raise ValueError(f"grid[{name!r}] is empty; expected at least one value")
    return axes


def _taken(source: LearnerSource, names: list[str]) -> set[str]:
    """Return those of the names that are settings of this learner."""
    if not isinstance(source, type):
        return {name for name in names if isinstance(name, str) and _takes_keyword(source, name)}
    return {"features", *settings_of(source)} & {*names}


def _takes_keyword(function: Callable[..., Any], name: str) -> bool:
    return takes(function, None, 0, **{name: 0}) or takes(function, None, seed=0, **{name: 0})


def _refuse_setting(name: str, sources: list[LearnerSource]) -> None:
    if len(sources) == 1 and isinstance(sources[0], type):
        check_settings(sources[0], [name])
    raise TypeError(f"no learner of this sweep takes the setting {name!r}")
