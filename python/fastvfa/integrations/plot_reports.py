"""Pictures of what a log says of a policy."""

from typing import Any

import numpy as np

from fastvfa._arguments import instance_of
from fastvfa.integrations.plot import MOST_LINES, axes_or_new
from fastvfa.offline import Improvement, TableFit


def value_intervals(result: Improvement | TableFit, *, ax: Any = None) -> Any:
    """Plot the logged policy's value and, for a learned policy, its gain and the verdict.

    The gain is drawn from the logged value, so a bar that clears the dashed line means "better".

    Parameters
    ----------
    result : Improvement or TableFit
        The result of ``improve`` or ``fit_table``.
    ax : matplotlib.axes.Axes or None, default None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import fastvfa as fv
    >>> result = fv.improve(fv.collect("ChainWalk4-v0", steps=5_000, seed=0), gamma=0.9)
    >>> fv.plot.value_intervals(result).get_title()
    'Verdict: better'
    """
    if not isinstance(result, Improvement | TableFit):
        raise TypeError(f"result must come from improve or fit_table, got {type(result).__name__}")
    ax, logged, gain = axes_or_new(ax), result.logged, result.gain
    if logged is None:
        ax.set_title("The log gave no estimate")
        return ax
    bars = {"logged policy": np.array([logged.low, logged.value, logged.high])}
    if gain is not None:
        bars["with the gain"] = logged.value + np.array([gain.low, gain.value, gain.high])
        ax.set_title(f"Verdict: {'better' if gain.low > 0 else 'unproven'}")
    for place, (low, value, high) in enumerate(bars.values()):
        ax.errorbar(place, value, [[value - low], [high - value]], fmt="o", capsize=6)
    ax.axhline(logged.value, color="grey", linestyle="--", linewidth=1)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_xticks(range(len(bars)), labels=bars)
    ax.set(xlim=(-0.6, len(bars) - 0.4), ylabel="value, with its 95% interval")
    return ax


def policy_changes(result: Improvement, *, ax: Any = None) -> Any:
    """Plot each action's share, as logged and as improved, along the most useful column.

    Parameters
    ----------
    result : Improvement
        The result of ``improve``.
    ax : matplotlib.axes.Axes or None, default None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. At most the ten most used actions are shown.

    Examples
    --------
    >>> import fastvfa as fv
    >>> result = fv.improve(fv.collect("ChainWalk4-v0", steps=5_000, seed=0), gamma=0.9)
    >>> fv.plot.policy_changes(result).get_xlabel()
    'obs[0], up to'
    """
    profile = instance_of(result, Improvement, "result", "the result of improve").profile
    ax, use = axes_or_new(ax), (profile.logged + profile.improved).sum(axis=0)
    shown, lines = np.sort(np.argsort(-use, kind="stable")[:MOST_LINES]), []
    for action in shown:
        lines += ax.plot(profile.improved[:, action], marker="o")
        ax.plot(profile.logged[:, action], linestyle=":", marker=".", color=lines[-1].get_color())
    # The names are the user's own text, in which a dollar sign is not mathematics.
    names = [profile.actions[action] for action in shown]
    for text in ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        text.set_parse_math(False)
    places = range(len(profile.labels))
    ax.set_xticks(places, labels=profile.labels, parse_math=False, rotation=45, ha="right")
    ax.set_xlabel(profile.name + ("" if profile.is_category else ", up to"), parse_math=False)
    ax.set(ylabel="share of the decisions", title="Improved (solid) and logged (dotted)")
    return ax
