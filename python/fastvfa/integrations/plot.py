"""Pictures, with matplotlib. Each function draws on `ax`, or on new axes, and returns them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvfa._arguments import Floats, floats, import_extra, instance_of, one_of
from fastvfa.interaction.history import History
from fastvfa.learners.agent import Agent
from fastvfa.learners.target_policy import chances_in
from fastvfa.sweeps.job import CURVE_POINTS, curve
from fastvfa.sweeps.result import SweepResult, mean_interval

matplotlib = import_extra("matplotlib", "plot")

Runs = History | Sequence[History]

# More lines than colours cannot be told apart.
MOST_LINES = 10
MAP_PIXELS = 200


def learning_curves(runs: SweepResult | Runs | Mapping[str, Runs], *, ax: Any = None) -> Any:
    """The return against steps, with a 95% band wherever there are several runs.

    `runs` is a history, a list of them, a mapping from a label to either, or a sweep's result, of
    which the ten best points are drawn.
    """
    if isinstance(runs, SweepResult):
        best = np.sort(np.argsort(-runs.scores.mean(axis=1), kind="stable")[:MOST_LINES])
        lines = [(_label(runs.points[row]), runs.curve_steps, runs.curves[row]) for row in best]
    else:
        named = runs if isinstance(runs, Mapping) else {"": runs}
        lines = [(str(label), *_curves(histories)) for label, histories in named.items()]
    ax = _axes(ax)
    _draw_lines(ax, lines)
    ax.set(xlabel="steps", ylabel="return")
    ax.xaxis.set_major_formatter(import_extra("matplotlib.ticker", "plot").EngFormatter())
    return ax


def sensitivity(result: SweepResult, setting: str | None = None, *, ax: Any = None) -> Any:
    """The score against one setting, by default the first, with a line for each mix of the rest."""
    points = instance_of(result, SweepResult, "result", "what sweep returns").points
    setting = one_of(
        next(iter(points[0]), None) if setting is None else setting, points[0], "setting"
    )
    values = [point[setting] for point in points]
    numeric = all(isinstance(value, int | float | np.number) for value in values)
    names = list(dict.fromkeys(map(str, values)))
    places = np.array(values if numeric else [names.index(str(value)) for value in values], float)
    rows: dict[str, list[int]] = {}
    for row in np.argsort(places, kind="stable"):
        rest = {name: value for name, value in points[row].items() if name != setting}
        rows.setdefault(_label(rest), []).append(int(row))
    scores = np.where(result.diverged, np.nan, result.scores)
    ax = _axes(ax)
    _draw_lines(
        ax, [(label, places[own], scores[own].T) for label, own in rows.items()], marker="o"
    )
    ax.set(xlabel=setting, ylabel="mean return during training")
    if not numeric:
        ax.set_xticks(range(len(names)), names, parse_math=False)
    elif places.min() > 0 and places.max() >= 20 * places.min():
        ax.set_xscale("log")
    return ax


def value_map(
    learner: Any, low: ArrayLike, high: ArrayLike, *, dims: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """The value over two dimensions, of an agent's greedy action. The rest stay at their middle."""
    states, extent = _plane(low, high, dims)
    if isinstance(learner, Agent):
        # Not the greatest value, which may be that of an action that its log does not support.
        chances = chances_in(learner, states, None, learner._actions)
        values = (chances * learner.q_values(states)).sum(axis=1)
    else:
        values = learner.predict(states)
    if values.ndim > 1:
        raise ValueError("learner has several outputs; expected one")
    ax = _axes(ax)
    ax.figure.colorbar(_draw_plane(ax, learner, values, extent, dims), ax=ax, label="value")
    return ax


def policy_map(
    agent: Agent, low: ArrayLike, high: ArrayLike, *, dims: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """The greedy action over two of the dimensions. It is left white where all actions tie."""
    states, extent = _plane(low, high, dims)
    actions = instance_of(agent, Agent, "agent", "an agent such as Sarsa")._actions
    chances = chances_in(agent, states, None, actions)
    best = np.ma.masked_where((chances > 0).all(axis=1), chances.argmax(axis=1))
    colours = matplotlib.colormaps["viridis"].resampled(len(actions))
    ax = _axes(ax)
    image = _draw_plane(
        ax, agent, best, extent, dims, cmap=colours, vmin=-0.5, vmax=len(actions) - 0.5
    )
    bar = ax.figure.colorbar(image, ax=ax, label="action")
    bar.set_ticks(range(len(actions)), labels=agent.action_names or actions, parse_math=False)
    return ax


def _axes(ax: Any) -> Any:
    return (
        import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if ax is None
        else ax
    )


def _label(point: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={x:.4g}" if isinstance(x, float) else f"{name}={x}" for name, x in point.items()
    )


def _curves(runs: Runs) -> tuple[Floats, Floats]:
    histories = [runs] if isinstance(runs, History) else list(runs)
    for history in histories:
        instance_of(history, History, "runs", "histories, as learn returns them")
    if not histories or not all(map(len, histories)):
        raise ValueError("runs has a history with no finished episode, so there is no curve")
    first, last = min(h.steps[0] for h in histories), max(h.steps[-1] for h in histories)
    marks = np.linspace(first, last, CURVE_POINTS + 1)[1:]
    return marks, np.array([curve(history, marks) for history in histories])


def _draw_lines(ax: Any, lines: list[tuple[str, Floats, Floats]], **style: Any) -> None:
    """Each has a label, its x, and a row of y for each run."""
    drawn = []
    for _, x, runs in lines:
        mean, low, high = mean_interval(runs, 0)
        drawn += ax.plot(x, mean, **style)
        ax.fill_between(x, low, high, color=drawn[-1].get_color(), alpha=0.2, linewidth=0)
    if any(labels := [label for label, *_ in lines]):
        for text in ax.legend(drawn, labels, fontsize="small").get_texts():
            text.set_parse_math(False)


def _plane(low: ArrayLike, high: ArrayLike, dims: tuple[int, int]) -> tuple[Floats, list[float]]:
    lows, highs, shown = floats(low, "low"), floats(high, "high"), list(dims)
    if lows.ndim != 1 or lows.shape != highs.shape or not (np.abs([lows, highs]) < 1e30).all():
        raise ValueError(f"low and high must be finite and of one length, got {lows} and {highs}")
    if len(shown) != 2 or len(set(shown) & set(range(len(lows)))) != 2:
        raise ValueError(f"dims is {dims}; expected two different dimensions below {len(lows)}")
    states = np.tile((lows + highs) / 2, (MAP_PIXELS**2, 1))
    grid = np.meshgrid(*np.linspace(lows[shown], highs[shown], MAP_PIXELS).T)
    states[:, shown] = np.reshape(grid, (2, -1)).T
    return states, [bound[d] for d in shown for bound in (lows, highs)]


def _draw_plane(
    ax: Any, learner: Any, values: Any, extent: list[float], dims: tuple[int, int], **style: Any
) -> Any:
    for set_label, d in zip((ax.set_xlabel, ax.set_ylabel), dims, strict=True):
        set_label(learner.obs_names[d] if learner.obs_names else f"obs[{d}]", parse_math=False)
    pixels = values.reshape(MAP_PIXELS, MAP_PIXELS)
    return ax.imshow(
        pixels, extent=extent, origin="lower", aspect="auto", interpolation="nearest", **style
    )
