"""Pictures, with matplotlib. Each function draws on `ax`, or on new axes, and returns them."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvfa._arguments import Floats, floats, import_extra, instance_of, one_of
from fastvfa.interaction.history import History
from fastvfa.learners.agent import Agent
from fastvfa.learners.target_policy import chances_in
from fastvfa.sweeps.curves import CURVE_POINTS, curve, rate_curve
from fastvfa.sweeps.grid import LABELS
from fastvfa.sweeps.intervals import mean_interval
from fastvfa.sweeps.result import SweepResult

matplotlib = import_extra("matplotlib", "plot")

type Runs = History | Sequence[History]

# Matplotlib's default cycle has ten colours, so further lines could not be told apart.
MOST_LINES = 10
MAP_PIXELS = 200


def learning_curves(runs: SweepResult | Runs | Mapping[str, Runs], *, ax: Any = None) -> Any:
    """Plot the return of training episodes, or else the reward per step, against steps.

    The steps are divided into 100 intervals, and each shows the mean return of the episodes that
    ended in it. A line of several runs is their mean, with Student's 95% interval as a band.

    If any history has no finished episode, as in a continuing task, every line shows the reward per
    step. A sweep is drawn in its own ``measure`` and ``unit``.

    Parameters
    ----------
    runs : History, sequence of History, mapping or SweepResult
        One run; several runs of the same settings; a mapping from a label to either, with a line
        for each; or the result of a sweep, of which the ten best points are drawn, shared evenly
        among its environments.
    ax : matplotlib.axes.Axes or None, default None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastvfa as fv
    >>> agents = [fv.Sarsa.for_env("ChainWalk4-v0", seed=seed) for seed in range(3)]
    >>> runs = [agent.learn("ChainWalk4-v0", 1_000) for agent in agents]
    >>> fv.plot.learning_curves({"Sarsa": runs}).get_ylabel()
    'return'
    """
    unit = "steps"
    if isinstance(runs, SweepResult):
        by_place = zip_longest(*runs._rankings(warn=len(runs.points) > MOST_LINES))
        best = sorted([row for rows in by_place for row in rows if row is not None][:MOST_LINES])
        points = _without_common_labels(runs.points)
        lines = [(_label(points[row]), runs.curve_steps, runs.curves[row]) for row in best]
        measure, unit = runs.measure, runs.unit
    else:
        named = runs if isinstance(runs, Mapping) else {"": runs}
        groups = [(str(label), _histories(group)) for label, group in named.items()]
        measure = (
            "return" if all(len(h) for _, group in groups for h in group) else "reward per step"
        )
        lines = [(label, *_curves(group, measure)) for label, group in groups]
    ax = axes_or_new(ax)
    _draw_lines(ax, lines)
    ax.set(xlabel=unit, ylabel=measure)
    ax.xaxis.set_major_formatter(import_extra("matplotlib.ticker", "plot").EngFormatter())
    return ax


def sensitivity(result: SweepResult, setting: str | None = None, *, ax: Any = None) -> Any:
    """Plot a sweep's score against one of its settings.

    There is a line for each combination of the labels and the other settings, with Student's 95%
    interval over the seeds as a band. The line of a learner that does not take the setting is
    level. A point that diverged on any seed is left out. The axis is logarithmic if the values are
    positive and span a factor of 20 or more.

    Parameters
    ----------
    result : SweepResult
        What `fastvfa.sweep` returned.
    setting : str or None, default None
        The name of the setting along the horizontal axis. None takes the first in the grid, or
        without a grid, ``"learner"`` or ``"env"``.
    ax : matplotlib.axes.Axes or None, default None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastvfa as fv
    >>> grid = {"alpha": [0.01, 0.1], "lam": [0, 0.9]}
    >>> result = fv.sweep(fv.Sarsa, "ChainWalk4-v0", grid=grid, seeds=2, steps=500, n_jobs=1)
    >>> len(fv.plot.sensitivity(result, "alpha").lines)
    2
    """
    points = instance_of(result, SweepResult, "result", "what sweep returns").points
    keys = dict.fromkeys(name for point in points for name in point)
    if not keys:
        raise ValueError("result has no grid and no labels, so there is no setting to draw")
    default = next((name for name in keys if name not in LABELS), [*keys][-1])
    setting = one_of(default if setting is None else setting, keys, "setting")
    varied = [row for row, point in enumerate(points) if setting in point]
    values = [points[row][setting] for row in varied]
    numeric = all(isinstance(value, int | float | np.number) for value in values)
    names = list(dict.fromkeys(map(str, values)))
    places = np.array(values if numeric else [names.index(str(value)) for value in values], float)
    spots = [(places[at], varied[at]) for at in np.argsort(places, kind="stable")]
    level = [row for row, point in enumerate(points) if setting not in point]
    spots += [(place, row) for row in level for place in np.unique(places)]
    lines: dict[str, tuple[list[float], list[int]]] = {}
    shown = _without_common_labels(points)
    for place, row in spots:
        rest = {name: value for name, value in shown[row].items() if name != setting}
        x, rows = lines.setdefault(_label(rest), ([], []))
        x.append(place)
        rows.append(row)
    scores = np.where(result.diverged, np.nan, result.scores)
    ax = axes_or_new(ax)
    drawn = [(label, np.array(x), scores[rows].T) for label, (x, rows) in lines.items()]
    _draw_lines(ax, drawn, marker="o")
    ax.set(xlabel=setting, ylabel=f"mean {result.measure} during training")
    if not numeric:
        ax.set_xticks(range(len(names)), names, parse_math=False)
    elif places.min() > 0 and places.max() >= 20 * places.min():
        ax.set_xscale("log")
    return ax


def value_map(
    learner: Any, low: ArrayLike, high: ArrayLike, *, dims: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """Plot a learner's values over two dimensions of the observation.

    Parameters
    ----------
    learner : Predictor or Agent
        A predictor with one output, or an agent, for which the greedy action's value is drawn.
    low, high : array-like of shape (n_dimensions,)
        Finite bounds of every dimension. Those that are not drawn are held midway between them.
    dims : tuple of two int, default (0, 1)
        The dimensions along the horizontal and the vertical axis.
    ax : matplotlib.axes.Axes or None, default None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. A colour bar is added beside them.

    Examples
    --------
    >>> import fastvfa as fv
    >>> predictor = fv.TD(fv.DenseInput(2))
    >>> predictor.weights = [1.0, -1.0]
    >>> fv.plot.value_map(predictor, [0, 0], [1, 1]).get_xlabel()
    'obs[0]'
    """
    states, extent = _plane(low, high, dims)
    if isinstance(learner, Agent):
        # The greedy action may not have the greatest value, if the agent's log does not support it.
        chances = _greedy_chances(learner, states)
        # Each dimension that is chosen apart has probabilities that sum to 1.
        values = (chances * learner.q_values(states)).sum(axis=1) / chances.sum(axis=1)
    else:
        values = learner.predict(states)
    if values.ndim > 1:
        raise ValueError("learner has several outputs; expected one")
    ax = axes_or_new(ax)
    ax.figure.colorbar(_draw_plane(ax, learner, values, extent, dims), ax=ax, label="value")
    return ax


def policy_map(
    agent: Agent, low: ArrayLike, high: ArrayLike, *, dims: tuple[int, int] = (0, 1), ax: Any = None
) -> Any:
    """Plot an agent's greedy action over two dimensions of the observation.

    The map is left blank where all the actions tie, as they may where the agent has never been.

    Parameters
    ----------
    agent : Agent
        The agent.
    low, high : array-like of shape (n_dimensions,)
        Finite bounds of every dimension. Those that are not drawn are held midway between them.
    dims : tuple of two int, default (0, 1)
        The dimensions along the horizontal and the vertical axis.
    ax : matplotlib.axes.Axes or None, default None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. A colour bar of the actions is added beside them.

    Examples
    --------
    >>> import fastvfa as fv
    >>> agent = fv.Sarsa(fv.DenseInput(2), 2)
    >>> agent.weights = [[1.0, 0.0], [0.0, 1.0]]
    >>> fv.plot.policy_map(agent, [0, 0], [1, 1]).get_ylabel()
    'obs[1]'
    """
    states, extent = _plane(low, high, dims)
    listed = instance_of(agent, Agent, "agent", "an agent such as Sarsa").listed_actions
    if listed is None:
        raise ValueError("agent has too many combinations of actions to give each a colour")
    actions = [
        ", ".join(f"{x:.6g}" if isinstance(x, float) else str(x) for x in np.ravel(action).tolist())
        for action in listed
    ]
    chances = _greedy_chances(agent, states)
    best = np.ma.masked_where((chances > 0).all(axis=1), chances.argmax(axis=1))
    colours = matplotlib.colormaps["viridis"].resampled(len(actions))
    ax = axes_or_new(ax)
    image = _draw_plane(
        ax, agent, best, extent, dims, cmap=colours, vmin=-0.5, vmax=len(actions) - 0.5
    )
    bar = ax.figure.colorbar(image, ax=ax, label="action")
    bar.set_ticks(range(len(actions)), labels=agent.action_names or actions, parse_math=False)
    return ax


def _greedy_chances(agent: Agent, states: Any) -> Any:
    if agent._grid:
        return agent.probabilities(states, greedy=True)
    return chances_in(agent, states, None, agent._actions)


def axes_or_new(ax: Any) -> Any:
    return (
        import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        if ax is None
        else ax
    )


def _without_common_labels(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    common = [name for name in LABELS if len({point.get(name) for point in points}) == 1]
    return [{name: x for name, x in point.items() if name not in common} for point in points]


def _label(point: Mapping[str, Any]) -> str:
    texts = {name: f"{x:.4g}" if isinstance(x, float) else str(x) for name, x in point.items()}
    return ", ".join(text if name in LABELS else f"{name}={text}" for name, text in texts.items())


def _histories(runs: Runs) -> list[History]:
    histories = [runs] if isinstance(runs, History) else list(runs)
    for history in histories:
        instance_of(history, History, "runs", "histories, as learn returns them")
    if not histories:
        raise ValueError("runs has no history, so there is no curve")
    return histories


def _curves(histories: list[History], measure: str) -> tuple[Floats, Floats]:
    if measure == "reward per step":
        steps = [history._cumulative()[0] for history in histories]
        if min(map(len, steps)) < 2:
            raise ValueError(
                "runs has a history with no finished episode or no rewards, so there is no curve"
            )
        first, last = min(own[0] for own in steps), max(own[-1] for own in steps)
        edges = np.linspace(first, last, CURVE_POINTS + 1)
        return edges[1:], np.array([rate_curve(history, edges) for history in histories])
    first, last = min(h.steps[0] for h in histories), max(h.steps[-1] for h in histories)
    marks = np.linspace(first, last, CURVE_POINTS + 1)[1:]
    return marks, np.array([curve(h.steps, h.returns, marks) for h in histories])


def _draw_lines(ax: Any, lines: list[tuple[str, Floats, Floats]], **style: Any) -> None:
    """Draw each line's mean and band. A line is a label, its x, and a row of y for each run."""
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
