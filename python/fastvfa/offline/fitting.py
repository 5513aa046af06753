"""Learning from a table of logged transitions, a chunk at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, check_settings, instance_of, one_of
from fastvfa.data import Transitions
from fastvfa.data.tables.columns import Columns, MaskColumns, read_names
from fastvfa.data.tables.log import Log, open_log
from fastvfa.data.tables.sources import matching_files
from fastvfa.features import Bias, Concat, DenseInput, Features
from fastvfa.features.compact import compact_features, table_features, usual_range
from fastvfa.learners import defaults
from fastvfa.learners.agent import Agent
from fastvfa.learners.batch_control import LSPI
from fastvfa.learners.least_squares import LSTD
from fastvfa.learners.lstdq import LSTDQ
from fastvfa.learners.neural_td import NeuralTD
from fastvfa.offline.evaluation.results import Gain, ValueEstimate
from fastvfa.offline.improving import Improvement, improve
from fastvfa.offline.trust import describe_solve, describe_values
from fastvfa.progress import stages
from fastvfa.saving.atomic import check_not_an_input, check_writable, replacing

CHUNK_ROWS = 250_000
SAMPLE_ROWS = 100_000  # from which the range of each column is found
N_RUNS, RUN_ROWS = 100, 500  # the transitions that show whether the rewards jump
ESTIMATE_ROWS = 2_000_000  # the value estimates hold their transitions in memory, so use no more


@dataclass(frozen=True)
class TableFit:
    """A model that was fitted on a table, and how far to trust it.

    ``fit_table`` returns this, and printing it gives the report. An estimate is None where it does
    not apply or could not be made. The report says why if the log was the cause, as when it has
    fewer than 10 episodes.

    Parameters
    ----------
    model : ImprovedPolicy or learner
        The policy, predictor or agent, which has learned from every transition.
    rows : int
        How many transitions the table held.
    episodes : int
        How many episodes it held.
    features : Features or None
        The model's features, or None if it reads the columns directly.
    report : str
        The findings in plain words, one to a line.
    unsupported : dict of str to float, optional
        For ``LSPI`` and ``FittedQ``: each action's name, and the share of the logged states near
        which it was never taken.
    logged : ValueEstimate, optional
        The value of the policy that made the log. A model with a ``gamma`` for each of several
        outputs has none.
    learned : ValueEstimate, optional
        For ``improve``, ``LSPI`` and ``FittedQ``: the value of the model's policy.
    agreement : float, optional
        For ``LSPI`` and ``FittedQ``, which are judged by learning again on each half of the log:
        the share of the logged states in which those policies choose as ``model`` does.
    beats_logged : bool, optional
        Whether the whole interval of ``gain`` is above zero.
    gain : Gain, optional
        The value of the model's policy minus that of the logged one.
    improvement : Improvement, optional
        For ``improve``: its whole result.

    See Also
    --------
    fit_table : Makes one.

    Examples
    --------
    >>> import fastvfa as fv, pandas as pd
    >>> log = pd.DataFrame({"x": [0, 1] * 20, "reward": [0, 1] * 20, "done": [0, 1] * 20})
    >>> result = fv.fit_table(log, obs=["x"], terminated="done", gamma=0.5)
    >>> print(result)
    LSTD on 40 transitions from 20 episodes, with 2 features
    Value of the logged policy: 0.5, 95% interval 0.5 to 0.5 (mean logged return 0.5)
    >>> round(result.logged.value, 2), result.learned
    (0.5, None)
    """

    model: Any
    rows: int
    episodes: int
    features: Features | None
    report: str
    unsupported: dict[str, float] | None = None
    logged: ValueEstimate | None = None
    learned: ValueEstimate | None = None
    agreement: float | None = None
    beats_logged: bool | None = None
    gain: Gain | None = None
    improvement: Improvement | None = None

    def __str__(self) -> str:
        return self.report


def fit_table(
    table: Any,
    *,
    obs: str | Sequence[str],
    reward: str = "reward",
    cost: str | None = None,
    action: str | None = None,
    episode: str | None = None,
    time: str | None = None,
    next_obs: str | Sequence[str] | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    ends: str | None = None,
    categorical: str | Sequence[str] | None = None,
    mask: MaskColumns | None = None,
    propensity: str | None = None,
    elapsed: str | None = None,
    method: Any = None,
    features: Features | Callable[[Floats, Floats], Features] | str | None = None,
    gamma: float = defaults.GAMMA,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    save_data: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
    time_format: str | None = None,
) -> TableFit:
    """Learn values or a policy from a table of logged transitions, and say how far to trust them.

    With ``action``, the default is ``improve``, which holds the log in memory. For the other
    methods the table is sorted in a temporary folder and passed to ``partial_fit`` 250,000
    transitions at a time. So ``LSTD``, ``LSMC`` and ``LSTDQ`` with a direct solver can take a log
    larger than memory. Their value estimates use the first two million transitions. On a terminal,
    the progress is shown. This is what ``fastvfa fit`` runs, and it needs the ``tables`` extra.

    Parameters
    ----------
    table : str, path-like or table
        A file, a glob of them or a data frame, as in ``Transitions.from_table``.
    obs : str or sequence of str
        The columns of the observation. One name means a list of one.
    reward : str, default "reward"
        The column of the reward that followed each row's action.
    cost : str, optional
        In place of ``reward``, a column to keep low. Values are then minus the cost to come.
    action : str, optional
        The column of the action, which agents need. Integers with gaps between them, such as -50, 0
        and 50, are treated as names.
    episode, time : str, optional
        The columns that group and sort the rows, as in ``Transitions.from_table``.
    next_obs : str or sequence of str, optional
        The columns of the next observation. By default the next row of the episode supplies it.
    terminated, truncated : str, optional
        The columns of flags that end an episode.
    ends : {"terminated", "truncated"}, optional
        How an episode ends if its last row has no flag set, as in ``Transitions.from_table``.
    categorical : str or sequence of str, optional
        Columns of ``obs`` whose values are names, although they may be numbers, such as ids.
    mask : sequence of str or mapping, optional
        A column of flags for each action, as in ``Transitions.from_table``.
    propensity : str, optional
        The column of the logged policy's probability of the logged action.
    elapsed : str, optional
        The column of the time until the next observation. A row is discounted by ``gamma`` to that
        power.
    method : type or function, optional
        ``improve``, or the class of a predictor or an agent. Without ``action`` the default is
        ``LSTD``. With it the default is ``improve``, or ``LSPI`` if ``features`` or a setting
        other than ``seed`` is given, since ``improve`` has no use for those.
        An incremental method, such as ``TD``, makes one pass.
    features : Features, callable or {"table", "linear"}, optional
        A callable, such as ``TileCoder`` or ``partial(Fourier, order=3)``, is called with ``low``
        and ``high``: the range of each column, less any far outliers. ``"table"`` has a feature
        for each state, and ``"linear"`` is the columns themselves and a bias. By default they are
        chosen as ``features_for`` does, except that ``NeuralTD`` reads the columns directly.
    gamma : float, default 0.99
        The discount.
    settings : mapping, optional
        Other keyword arguments of ``method``, such as ``{"ridge": 0.1}``. Its ``seed`` is 0 unless
        it is given here.
    out : str or path-like, optional
        Where to save the model. A new file is no more widely readable than the table's files are.
        By default nothing is saved.
    save_data : bool, default False
        Whether the saved model keeps the log's transitions, so that it can learn further. It is
        refused with ``improve``.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the numbers.
    encoding : {"utf-8", "utf-16", "latin-1"}, default "utf-8"
        The encoding of a CSV file.
    time_format : str, optional
        A ``strptime`` format for ``time``. By default the usual formats are tried.

    Returns
    -------
    TableFit
        The model, the counts and the value estimates. Print it for the report.

    See Also
    --------
    predict_table : Add the model's values and actions to a table.
    Transitions.from_table : Read a whole table into memory.

    Examples
    --------
    Each of these 200 visits is an episode, and a coupon pays only when the basket is empty.

    >>> import fastvfa as fv, pandas as pd
    >>> visits = [(0, "coupon", 1), (0, "none", 0), (1, "coupon", 0), (1, "none", 1)]
    >>> log = pd.DataFrame(visits * 50, columns=["basket", "offer", "reward"]).assign(done=True)
    >>> result = fv.fit_table(log, obs=["basket"], action="offer", terminated="done")
    >>> [result.model.action_names[a] for a in result.model.act([[0], [1]])]
    ['coupon', 'none']
    """
    settings = {"gamma": gamma, "seed": 0, **({} if settings is None else settings)}
    is_for_learner = features is not None or {*settings} != {"gamma", "seed"}
    method = _read_method(method, bool(action), is_for_learner)
    if method is improve and save_data:
        raise ValueError(
            "the policy of improve cannot learn further, so it has no use for save_data; leave "
            "that out, or give a method that can, such as LSPI"
        )
    if cost is not None and reward != "reward":
        raise ValueError("reward and cost are both given; expected one of them")
    if method is not improve:
        check_settings(method, settings)
    if out is not None:
        check_writable(out)
    files = matching_files(os.fspath(table)) if isinstance(table, str | os.PathLike) else []
    check_not_an_input(out, *files, kind="table")
    obs = read_names(obs, "obs")
    columns = Columns(
        *(obs, cost or reward, action, episode, time, next_obs, terminated, truncated),
        *(categorical, mask, propensity, elapsed),
    )

    with stages() as show:
        show(f"reading {table if files else 'the table'}")
        with open_log(table, columns, ends, decimal, encoding, time_format, renumber=True) as log:
            if method is improve:
                fetched = log.fetch_all("use fewer rows or fewer columns")
            else:
                fit = _fit_learner(log, method, features, settings, bool(cost), show)
        if method is improve:
            show("improving")
            data, fetched = _as_transitions(fetched, bool(cost)), {}
            fit = _as_fit(improve(data, **settings), len(data))
    if out is not None:
        with replacing(out, made_from=files) as scratch:
            fit.model.save(scratch, data=save_data)
    return fit


def _read_method(method: Any, has_action: bool, is_for_learner: bool) -> Any:
    """`is_for_learner` says whether any argument was given that only a learner can use."""
    if method is None:
        return LSTD if not has_action else LSPI if is_for_learner else improve
    is_learner = isinstance(method, type) and hasattr(method, "fit") and hasattr(method, "step")
    if not is_learner and method is not improve:
        raise TypeError(
            f"method must be the class of a predictor or an agent, or improve; got {method!r}"
        )
    if (method is improve or issubclass(method, Agent)) and not has_action:
        raise ValueError(f"{method.__name__} learns the values of actions, so it needs action=")
    if method is improve and is_for_learner:
        raise ValueError(
            "improve chooses its own features, keeps no transitions, and has no setting but seed"
        )
    return method


def _as_fit(result: Improvement, rows: int) -> TableFit:
    return TableFit(
        *(result.policy, rows, result.logged.episodes, None, result.report),
        logged=result.logged,
        learned=result.learned,
        beats_logged=result.verdict == "better",
        gain=result.gain,
        improvement=result,
    )


def _fit_learner(
    log: Log,
    method: Any,
    choice: Any,
    settings: dict[str, Any],
    is_cost: bool,
    show: Callable[[str], None],
) -> TableFit:
    """Fit a predictor or an agent. `choice` is the argument `features` of `fit_table`."""
    is_agent, uses_columns = (
        issubclass(method, Agent),
        issubclass(method, NeuralTD) and choice is None,
    )
    features = _choose_features(choice, log, len(log.actions) if is_agent else 1)
    if is_agent:
        settings = settings | {"n_actions": len(log.actions), "action_start": log.actions.start}
    size = len(log.obs_encoding.names) if uses_columns else features.n_features
    make = partial(method, size if uses_columns else features, **settings)
    model = make()
    model._check_values_end(log.terminations > 0)  # a chunk may lack what the log has
    for first in range(0, log.rows, CHUNK_ROWS):
        show(f"fitting: {model.steps:,} of {log.rows:,} rows")
        model.partial_fit(_read(log, first, CHUNK_ROWS, is_cost))
    show("solving")
    model._settle()

    show("estimating values")
    counts = f"{log.rows:,} transitions from {log.episodes:,} episodes"
    lines, found = [f"{method.__name__} on {counts}, with {size:,} features"], {}
    if hasattr(model, "unsupported"):
        found = describe_solve(model, log.action_names or log.actions, lines)
    if not np.ndim(model.gamma):
        # LSTD-Q values a given policy, and every other agent learns one.
        make_twin = make if is_agent and not isinstance(model, LSTDQ) else None
        data = _read(log, 0, ESTIMATE_ROWS, is_cost)
        found |= describe_values(model, make_twin, features, data, lines)
    report = "\n".join(lines)
    return TableFit(
        model, log.rows, log.episodes, None if uses_columns else features, report, **found
    )


def _read(log: Log, first: int, count: int, is_cost: bool) -> Transitions:
    return _as_transitions(log.fetch(first, count), is_cost)


def _as_transitions(columns: dict[str, Any], is_cost: bool) -> Transitions:
    return Transitions(**columns | {"reward": -columns["reward"]} if is_cost else columns)


def _scattered_steps(log: Log) -> Transitions:
    """Return short runs of transitions from all over the log, which may be sorted."""
    starts = range(0, log.rows, max(log.rows // N_RUNS, RUN_ROWS))
    runs = [log.fetch(first, RUN_ROWS) for first in starts]
    names = "obs", "action", "reward", "next_obs", "terminated"
    columns: dict[str, Any] = {name: np.concatenate([run[name] for run in runs]) for name in names}
    return Transitions(**columns)


def _choose_features(choice: Any, log: Log, n_actions: int) -> Features:
    """Return the features that the argument `features` of `fit_table` stands for."""
    if isinstance(choice, Features):
        return choice
    if callable(choice):
        sample, _ = log.sample(SAMPLE_ROWS)
        return instance_of(choice(*usual_range(sample)), Features, "features()", "Features")
    categorical = [names is not None for names in log.obs_encoding.categories]
    chunks = (_read(log, first, CHUNK_ROWS, False) for first in range(0, log.rows, CHUNK_ROWS))
    if choice is None:
        sample, whole = log.sample(SAMPLE_ROWS)
        get_steps = partial(_scattered_steps, log)
        return compact_features(sample, whole, log.rows, n_actions, categorical, chunks, get_steps)
    if one_of(choice, ("table", "linear"), "features") == "linear":
        return Concat(DenseInput(len(categorical)), Bias())
    return table_features(chunks, categorical)
