"""Adding a model's values and actions to a table."""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, Integers, instance_of, read_seed
from fastvfa.data import ObsEncoding
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.tables.columns import Columns, MaskColumns, read_names
from fastvfa.data.tables.masks import mask_order
from fastvfa.data.tables.outputs import ending_of, open_output
from fastvfa.data.tables.predictions import Model, write_predictions
from fastvfa.data.tables.sources import matching_files
from fastvfa.learners.agent import Agent
from fastvfa.learners.labelled import keep_within
from fastvfa.offline.improvement.policy import ImprovedPolicy, draw
from fastvfa.saving import load
from fastvfa.saving.atomic import check_not_an_input, check_writable


def predict_table(
    model: Any,
    table: str | os.PathLike[str],
    out: str | os.PathLike[str] | None,
    *,
    obs: list[str] | None = None,
    mask: MaskColumns | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    seed: int | None = None,
) -> None:
    """Write a copy of a table with a model's values and actions added to each row.

    A predictor adds the column ``value``, or ``value_0``, ``value_1`` and so on if it has several
    outputs. An agent adds ``value``, ``best_action`` and a ``q_`` column for each action. ``LSPI``
    and ``FittedQ`` also add ``supported``, and leave empty the values of the actions that their log
    does not support. An ``ImprovedPolicy`` adds the same, and each action's probability in a ``p_``
    column; its ``best_action`` is drawn from those. A name that the table already has gets the
    prefix ``predicted_``.

    An unseen value or an empty cell does not stop the rest. A value from the log stands in for it,
    ``supported`` is false, and a last column, ``warning``, names the cell. That column is added
    only if some row needs it. A model without an ``obs_encoding`` has no value to stand in, so it
    leaves that row's results empty.

    The table may be larger than memory. After an error, nothing has been written. This is what
    ``fastvfa predict`` runs, and it needs the ``tables`` extra.

    Parameters
    ----------
    model : learner, ImprovedPolicy, str or path-like
        A predictor, an agent or a policy, or the file that one was saved in.
    table : str or path-like
        A CSV, Parquet, JSON Lines or Excel file, or a glob of them. For a data frame, pass it to
        the model's own ``predict`` or ``act`` instead.
    out : str, path-like or None
        The file to write, which may not be one of the inputs. Its ending gives the format:
        ``.csv``, ``.csv.gz``, ``.tsv``, ``.tsv.gz``, ``.parquet`` or ``.pq``. None writes CSV to
        standard output.
    obs : list of str, optional
        The columns of the observation. By default they are those that the model was fitted on.
    mask : sequence of str or mapping, optional
        A column of flags for each action, as in ``Transitions.from_table``. Only an allowed action
        is chosen. By default they are the columns that the model was fitted with, if the table has
        them. An empty list means that every action is allowed.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the numbers.
    encoding : {"utf-8", "utf-16", "latin-1"}, default "utf-8"
        The encoding of a CSV table. The output is always UTF-8.
    seed : int, optional
        For an ``ImprovedPolicy``: the seed of its draws, by default its own. The table is part of
        the seed, so the same table gets the same actions, and tomorrow's table gets fresh draws.

    See Also
    --------
    fit_table : Learn a model from a table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import fastvfa as fv
    >>> model = fv.TD(fv.DenseInput(1))
    >>> model.weights = [2.0]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table, out = pathlib.Path(folder, "new.csv"), pathlib.Path(folder, "valued.csv")
    ...     _ = table.write_text("user,basket\\nann,3\\n")
    ...     fv.predict_table(model, table, out, obs=["basket"])
    ...     out.read_text().splitlines()
    ['user,basket,value', 'ann,3,6.0']
    """
    instance_of(encoding, str, "encoding", "the name of one")
    if not isinstance(table, str | os.PathLike):
        raise TypeError(
            f"table must be a path, got {type(table).__name__}; pass a data frame to the model's "
            "own predict, q_values or act"
        )
    model_files = [os.fspath(model)] if isinstance(model, str | os.PathLike) else []
    table, out = os.fspath(table), None if out is None else os.fspath(out)
    check_not_an_input(out, *model_files, kind="model")
    check_not_an_input(out, *(table_files := matching_files(table)), kind="table")
    if out is not None:
        check_writable(out)
    ending = ending_of(out)
    label, model = (model_files[0], load(model)) if model_files else ("model", model)
    if not hasattr(model, "obs_names"):
        raise ValueError(f"{label} holds a {type(model).__name__}; expected a learner")
    if (obs := model.obs_names if obs is None else obs) is None:
        raise ValueError(f"{label} was not fitted on a table, so name its columns with obs=")
    mark: Callable[[Floats, Flags], Floats]
    names, seed, fitted = read_names(obs, "obs"), read_seed(seed), model.obs_encoding
    if isinstance(model, ImprovedPolicy):
        names, mark = model._reader.own_names(names), model._mark_unseen
        rng = _generator(model.seed if seed is None else seed, table_files)
        predict = partial(_policy_columns, model, rng)
    else:
        mark = partial(keep_within, model.features, fitted)
        predict = partial(_agent_columns if isinstance(model, Agent) else _predictor_columns, model)
    wrapped = Model(
        fitted._renamed(names) if fitted else ObsEncoding.of_numbers(names, np.zeros(len(names))),
        predict,
        mark if fitted else None,
        _mask_columns(model, label, names, mask),
        needs_masks=mask is not None,
    )
    with open_output(out, model_files + table_files) as file:
        write_predictions(wrapped, table, file, ending, decimal, encoding)


def _generator(seed: int | None, files: list[str]) -> np.random.Generator:
    """Seed the draws by the table too, or each day's table would get the same ones."""
    digests = []
    for path in files:
        with open(path, "rb") as file:
            digests.append(int.from_bytes(hashlib.file_digest(file, "sha256").digest()))
    return np.random.default_rng(None if seed is None else [seed, *digests])


def _mask_columns(model: Any, label: str, obs: list[str], mask: MaskColumns | None) -> list[str]:
    """Return the columns that say which actions are allowed, in the order of the actions."""
    usual: list[str] = (model.mask_names or []) if isinstance(model, Agent | ImprovedPolicy) else []
    if mask is None or (isinstance(mask, list | tuple) and not mask):
        return usual if mask is None else []
    if not isinstance(model, Agent | ImprovedPolicy):
        raise ValueError(f"{label} holds a {type(model).__name__}, which has no actions to mask")
    columns, actions = Columns(obs, mask=mask), [*map(str, model.action_names or model._actions)]
    if columns.mask_actions is None and sorted(columns.masks) == sorted(usual):
        return usual
    return [columns.masks[at] for at in mask_order(columns, actions, is_users_order=False)]


def _predictor_columns(predictor: Any, obs: Floats, *_: object) -> dict[str, Any]:
    if (values := predictor.predict(obs)).ndim == 1:
        return {"value": values}
    return {f"value_{output}": column for output, column in enumerate(values.T.copy())}


def _agent_columns(agent: Any, obs: Floats, doubtful: Flags, mask: Flags | None) -> dict[str, Any]:
    masks = {} if mask is None else {"mask": mask}
    values, best = agent.q_values(obs), agent.act(obs, greedy=True, **masks) - agent._actions.start
    supported = agent.supported(obs) & ~doubtful[:, None] if hasattr(agent, "supported") else None
    return _action_columns(agent, values, best, supported)


def _policy_columns(
    policy: ImprovedPolicy,
    rng: np.random.Generator,
    obs: Floats,
    doubtful: Flags,
    mask: Flags | None,
) -> dict[str, Any]:
    rows = policy._reader.pick(obs)
    chances, supported = policy._chances(rows, mask), policy._supported(rows) & ~doubtful[:, None]
    columns = _action_columns(policy, policy._q_values(rows), draw(chances, rng), supported)
    return columns | _by_action(policy, "p", chances)


def _action_columns(
    model: Any, values: Floats, chosen: Integers, supported: Flags | None
) -> dict[str, Any]:
    names, rows = np.array(model.action_names or model._actions), np.arange(len(values))
    columns = {"value": values[rows, chosen], "best_action": names[chosen]}
    if supported is not None:
        columns["supported"], values = supported[rows, chosen], np.where(supported, values, np.nan)
    return columns | _by_action(model, "q", values)


def _by_action(model: Any, prefix: str, numbers: Floats) -> dict[str, Any]:
    names = model.action_names or model._actions
    return {f"{prefix}_{name}": x for name, x in zip(names, numbers.T.copy(), strict=True)}
