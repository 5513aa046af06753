"""A table of transitions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, floats, instance_of
from fastvfa.data import arrays
from fastvfa.data.actions import Actions, holds_numbers, read_actions
from fastvfa.data.by_name import in_order, text_labels
from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.minari import read_minari
from fastvfa.data.rollouts import as_rows, rollout_shape
from fastvfa.data.tables.columns import Columns, MaskColumns
from fastvfa.data.tables.log import open_log
from fastvfa.envs.layouts import Layout, flattened

_READERS: dict[str, Any] = {
    **dict.fromkeys(["terminated", "truncated", "next_mask", "mask"], arrays.flags),
    **dict.fromkeys(["rho", "discount", "propensity", "elapsed"], floats),
}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Transitions:
    """Logged experience: a batch of transitions, in time order.

    This is what a learner's ``fit`` and ``partial_fit`` take, and what ``collect`` returns. Each
    parameter becomes an attribute of the same name, as a read-only copy. ``len(data)`` counts the
    transitions, and indexing by a slice, or by an array of positions or flags, selects some.
    ``dataclasses.replace`` makes a copy with some columns changed. A column of one value for each
    transition may also be given in the shape (n, 1), and is then flattened, unless it holds
    actions as floats.

    If ``terminated`` or ``truncated`` has the shape (T, n_envs), the columns are a rollout, and all
    must start with those axes. They are stored one environment after another, and the last step of
    each is marked as truncated unless it terminated. A rollout in one environment is already a list
    of transitions, and is left unmarked.

    Parameters
    ----------
    obs : array_like
        The observation that each transition starts from, in any form of batch that the features
        take: an array or data frame, a list of dicts or tuples, a SciPy sparse matrix, or
        ``(indices, values)``. A dict is flattened in the sorted order of its keys.
    reward : array_like of shape (n,) or (n, n_outputs)
        The reward that followed, or one for each output of the learner.
    next_obs : array_like
        The observation that each transition leads to. It is not used where ``terminated`` is set.
    action : array_like of shape (n,) or (n, ...), optional
        The action that was taken. Agents need it, and predictors do not. Numbered actions are
        whole numbers of shape (n,). With further axes, each action is an array of integers, as for
        a ``MultiDiscrete`` space, or of finite floats, as for a ``Box``.
    terminated : array_like of bool, shape (n,), optional
        Whether the episode ended there, so that no reward follows. By default none did.
    truncated : array_like of bool, shape (n,), optional
        Whether the episode was cut off there, as by a time limit. Its value still bootstraps from
        ``next_obs``. By default none was.
    rho : array_like of shape (n,), optional
        Importance ratios: the target policy's probability of the action, divided by the logged
        policy's. By default the transitions are not weighted.
    discount : array_like of shape (n,), optional
        A discount from 0 to 1 for each transition. By default the learner uses its ``gamma``.
    next_action : array_like of the shape of ``action``, optional
        The action taken in ``next_obs``, for methods that bootstrap from it, such as Sarsa.
    next_mask : array_like of bool, shape (n, n_actions), optional
        Which actions are legal in ``next_obs``. Targets use only those. A mask may allow none only
        where ``terminated`` is set. If the next observations are dicts with the key
        ``"action_mask"``, the default is what that holds, and the key also stays part of the
        observation. Otherwise every action is legal by default.
    mask : array_like of bool, shape (n, n_actions), optional
        Which actions were legal in ``obs``. Numbered actions must then start from 0, and each
        must be legal in its own row.
    propensity : array_like of shape (n,), optional
        The logged policy's probability of the logged action: above 0, and at most 1.
    elapsed : array_like of shape (n,), optional
        The time from ``obs`` to ``next_obs``. Unless ``discount`` is given, a transition is
        discounted by ``gamma`` to that power.
    obs_names : sequence of str, optional
        The names of the table's columns that ``obs`` came from. By default a data frame gives its
        own, and so does ``obs_encoding``.
    obs_encoding : ObsEncoding, optional
        How those columns became the numbers of ``obs``. By default each is one of the numbers.
    obs_layout : dict or list, optional
        The keys that the numbers of ``obs`` came from, in order, with how many each holds, such as
        ``{"floor": 1, "load": 2}``. A list of dicts gives its own, and all must have the same.
    action_names : sequence of str, optional
        The names of the actions 0, 1, and so on. By default they have none.
    mask_names : sequence of str, optional
        The names of the table's columns that ``mask`` came from, in the order of the actions.

    See Also
    --------
    fastvfa.collect : Record transitions from an environment.

    Examples
    --------
    >>> import fastvfa as fv
    >>> data = fv.Transitions(obs=[0, 1], reward=[0, 1], next_obs=[1, 2], terminated=[False, True])
    >>> len(data), data[1:].obs.tolist()
    (2, [1])
    >>> model = fv.LSTD(fv.OneHot(3), gamma=0.5, ridge=1e-9).fit(data)
    >>> model.predict([0, 1]).round(2).tolist()
    [0.5, 1.0]
    """

    obs: Any
    reward: Floats
    next_obs: Any
    action: Actions | None
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    rho: Floats | None
    discount: Floats | None
    next_action: Actions | None
    next_mask: NDArray[np.bool_] | None
    mask: NDArray[np.bool_] | None
    propensity: Floats | None
    elapsed: Floats | None
    obs_names: list[str] | None
    obs_encoding: ObsEncoding | None
    obs_layout: Layout
    action_names: list[str] | None
    mask_names: list[str] | None
    _bound: float = field(init=False)  # on the observations' size, so that `fit` can skip a scan

    def __init__(
        self,
        *,
        obs: Any,
        reward: ArrayLike,
        next_obs: Any,
        action: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        discount: ArrayLike | None = None,
        next_action: ArrayLike | None = None,
        next_mask: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        obs_names: Sequence[str] | None = None,
        obs_encoding: ObsEncoding | None = None,
        obs_layout: Layout = None,
        action_names: Sequence[str] | None = None,
        mask_names: Sequence[str] | None = None,
    ) -> None:
        given: dict[str, Any] = {
            **{"obs": obs, "reward": reward, "next_obs": next_obs, "action": action},
            **{"terminated": terminated, "truncated": truncated, "rho": rho, "discount": discount},
            **{"next_action": next_action, "next_mask": next_mask, "mask": mask},
            **{"propensity": propensity, "elapsed": elapsed},
        }
        if shape := rollout_shape(given):
            given = as_rows(given, shape)
            obs, next_obs = given["obs"], given["next_obs"]
        reward = floats(given["reward"], "reward")
        if reward.ndim not in (1, 2):
            raise ValueError(
                f"reward has shape {reward.shape}; expected (rows,) or (rows, outputs)"
            )
        if obs_names is None and getattr(obs, "shape", ())[1:] and (labels := text_labels(obs)):
            obs_names = labels
            if next_obs is not obs and {*text_labels(next_obs)} == {*labels}:
                next_obs = in_order(next_obs, labels)
        if given["next_mask"] is None:
            given["next_mask"] = arrays.masks_within(next_obs)
        obs, next_obs, obs_layout = flattened(obs, next_obs, obs_layout)
        obs, next_obs, bound = arrays.own_copies(obs, next_obs)
        columns: dict[str, Any] = given | {"obs": obs, "reward": reward, "next_obs": next_obs}
        columns |= read_actions(given["action"], given["next_action"])
        for name, read in _READERS.items():
            if given[name] is not None:
                columns[name] = read(given[name], name)
            elif name in ("terminated", "truncated"):
                columns[name] = np.zeros(len(reward), bool)
        for name in columns:
            if not name.endswith(("obs", "mask", "action")):
                columns[name] = arrays.without_unit_axis(columns[name])
        for name, column in columns.items():
            for part in arrays.parts(column):
                arrays.check_shape(part, len(reward), name)
                if not isinstance(part, np.ndarray):
                    continue
                if not (name.endswith("obs") and math.isfinite(bound)):
                    unread = columns["terminated"] if name.startswith("next_") else None
                    arrays.check_finite(part, name, unread)
                part.flags.writeable = False
        names = {"obs_names": obs_names, "action_names": action_names, "mask_names": mask_names}
        for name, listed in names.items():
            columns[name] = None if listed is None else [*map(str, listed)]
        arrays.check_decisions(columns, lambda row, name: f"row {row}: {name}")
        if obs_encoding is not None:
            obs_encoding = _encoding_for(obs, obs_encoding, columns["obs_names"])
        if obs_encoding is not None:
            columns["obs_names"] = obs_encoding.columns
        vars(self).update(columns, obs_encoding=obs_encoding, obs_layout=obs_layout, _bound=bound)

    @classmethod
    def from_table(
        cls,
        source: Any,
        *,
        obs: str | Sequence[str],
        reward: str = "reward",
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
        action_names: Sequence[str] | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
        time_format: str | None = None,
    ) -> Transitions:
        """Read transitions from the named columns of a file or a data frame.

        A row holds an observation, the action taken there and the reward that followed. The rows
        are grouped into episodes and sorted by time. This needs the ``tables`` extra.

        Parameters
        ----------
        source : str, path-like or table
            A CSV, Parquet, JSON Lines or Excel file, a glob of them, or a pandas, Polars or Arrow
            table.
        obs : str or sequence of str
            The columns of the observation: numbers, text or vectors, with or without empty cells.
            `ObsEncoding` says how they become numbers. One name, rather than a list, gives scalars
            if that column has only one dimension.
        reward : str, default "reward"
            The column of the reward that followed this row's action. More is better.
        action : str, optional
            The column of the action. Integers are kept, and names are numbered in sorted order.
        episode : str, optional
            A column of episode ids. Without it and without ``time``, each file is an episode.
        time : str, optional
            A column of numbers or timestamps to sort each episode by. By default the rows keep
            their order.
        next_obs : str or sequence of str, optional
            The columns of the next observation. By default the next row of the episode supplies
            it, and an episode's last row is then a transition only if it is terminated.
        terminated, truncated : str, optional
            Columns of flags: 1 and 0, true and false, or yes and no. Either one ends an episode.
        ends : {"terminated", "truncated"}, optional
            How an episode ends if its last row has no flag set. A table without flag columns needs
            this, unless its ``next_obs`` show it to be one unbroken stream, or it has no
            ``next_obs`` and no reward in any episode's last row. With ``"truncated"``, an episode
            also ends wherever a row's ``next_obs`` is not the ``obs`` of the row that follows.
        categorical : str or sequence of str, optional
            Columns of ``obs`` whose values are names, although they may be numbers, such as ids.
        mask : sequence of str or mapping, optional
            A column of flags for each action, which say if it was allowed in that row. Give a
            mapping from each action to its column, or a list in the order of the actions. If the
            columns are named after the actions, as ``can_call`` is, the order does not matter.
        propensity : str, optional
            The column of the logged policy's probability of the logged action.
        elapsed : str, optional
            The column of the time until the next observation. A row is discounted by ``gamma`` to
            that power.
        action_names : sequence of str, optional
            Every action, in the order in which to number them. By default they are those found.
        decimal : {".", ","}, optional
            The decimal mark. By default it is found from the numbers.
        encoding : {"utf-8", "utf-16", "latin-1"}, default "utf-8"
            The encoding of a CSV file.
        time_format : str, optional
            A ``strptime`` format for ``time``, such as ``"%d/%m/%Y"``. By default the usual formats
            are tried, and all that fit must give the same order.

        Returns
        -------
        Transitions
            The transitions, with ``obs_names`` and ``obs_encoding`` set, and ``action_names`` if
            actions have names.

        Raises
        ------
        ValueError
            If a column is missing or a cell cannot be read. The message says where.

        See Also
        --------
        fastvfa.fit_table : Learn from a table without holding it all in memory.

        Examples
        --------
        >>> import fastvfa as fv, pandas as pd
        >>> log = pd.DataFrame({"basket": [0, 3], "offer": ["coupon", "none"], "reward": [0, 12.5]})
        >>> data = fv.Transitions.from_table(log, obs=["basket"], action="offer", ends="terminated")
        >>> data.action_names, data.terminated.tolist()
        (['coupon', 'none'], [False, True])
        """
        columns = Columns(
            *(obs, reward, action, episode, time, next_obs, terminated, truncated),
            *(categorical, mask, propensity, elapsed),
        )
        with open_log(source, columns, ends, decimal, encoding, time_format, action_names) as log:
            advice = "read a few files at a time for partial_fit, or use fit_table or `fastvfa fit`"
            fetched = log.fetch_all(advice)
        return Transitions(**fetched)  # The database gives up its memory first.

    @classmethod
    def from_minari(cls, dataset_or_id: Any) -> Transitions:
        """Read the transitions of a Minari data set.

        Tuple and Dict observations and actions are flattened. Actions that are not numbers, such
        as text, are left out, which still suits a predictor. With Discrete actions, ``next_mask``
        comes from the key ``"action_mask"`` of the recorded infos, or else of a Dict observation.
        This needs the ``minari`` extra.

        Parameters
        ----------
        dataset_or_id : minari.MinariDataset or str
            The data set, or the id of one that is on this machine. Nothing is downloaded.

        Returns
        -------
        Transitions
            Every episode in turn. One that did not terminate ends in a truncation.
        """
        return Transitions(**read_minari(dataset_or_id))

    @property
    def starts(self) -> NDArray[np.bool_]:
        """For each transition, whether it is the first of its episode."""
        return np.concatenate([[True], self.terminated | self.truncated])[:-1]

    def discounts(self, gamma: float) -> Floats:
        """Return the discount of each transition.

        Parameters
        ----------
        gamma : float
            The discount for one unit of time, from 0 to 1.

        Returns
        -------
        ndarray of shape (n,)
            The column ``discount`` if there is one, or else ``gamma`` to the power of ``elapsed``,
            or else ``gamma``. A termination does not change it.
        """
        if not 0 <= (gamma := _core.read_number(gamma, "gamma")) <= 1:
            raise ValueError(f"gamma must be between 0 and 1, got {gamma}")
        if self.discount is not None:
            return self.discount
        return np.full(len(self), gamma) if self.elapsed is None else gamma**self.elapsed

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise TypeError(f"rows must be a slice or an array of rows, got {type(rows).__name__}")
        if not isinstance(rows, slice):
            _core.require_memory(8.0 * len(rows), "these rows", "take fewer")
        return self._with(**{name: take(column, rows) for name, column in self._columns().items()})

    def _with(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built afresh, so that its columns are read-only too."""
        return partial(type(self), **{k: v for k, v in vars(self).items() if k != "_bound"}), ()

    def __repr__(self) -> str:
        ends = np.count_nonzero(self.terminated | self.truncated)
        return f"<Transitions: {len(self)} rows, {ends} episode ends; {', '.join(self._columns())}>"

    def _columns(self) -> dict[str, Any]:
        return {
            name: column
            for name, column in vars(self).items()
            if column is not None
            and not name.endswith(("_names", "_encoding", "_layout", "_bound"))
        }


def with_numbered_actions(data: Transitions, need: str) -> Transitions:
    """Return the log with one integer for each action, or refuse one whose actions are not so.

    `need` goes in the message, to say what needs them, as in "improving on it needs".
    """
    if data.action is None:
        raise ValueError(f"data has no action column, which {need}")
    if data.action.ndim == 1:
        return data
    if holds_numbers(data.action):
        return data._with(action=data.action[:, 0])
    is_real = data.action.dtype.kind == "f"
    raise ValueError(
        f"data has {'continuous' if is_real else 'vector'} actions of shape "
        f"{data.action.shape[1:]}, but {need} one whole number for each action; "
        f"{'round them to a few levels and ' if is_real else ''}number them, as "
        "numpy.unique(actions, axis=0, return_inverse=True) does"
    )


def take(column: Any, rows: Any) -> Any:
    """Return these rows of a column, which may be a pair of sparse indices and values."""
    return tuple(part[rows] for part in column) if isinstance(column, tuple) else column[rows]


def each_row(obs: Any) -> Iterable[Any]:
    """The observations of a batch, one at a time."""
    if isinstance(obs, tuple):
        return zip(*obs, strict=True)
    return obs if isinstance(obs, np.ndarray) else (obs[[row]] for row in range(obs.shape[0]))


def _encoding_for(obs: Any, encoding: Any, names: list[str] | None) -> ObsEncoding | None:
    """Return the encoding under these names, once it is known to fit the observations."""
    instance_of(encoding, ObsEncoding, "obs_encoding", "an ObsEncoding or None")
    width = math.prod(obs.shape[1:]) if isinstance(obs, np.ndarray) else None
    if width == len(encoding.names) and len(names or encoding.columns) == len(encoding.columns):
        return encoding._renamed(names or encoding.columns)  # type: ignore[no-any-return]
    if encoding._is_plain:  # `replace` gave it other observations, and no meaning is lost.
        return None
    raise ValueError(
        f"obs_encoding has the columns {encoding.columns} and the dimensions {encoding.names}, "
        "which obs and obs_names do not match; pass obs_encoding=None with other observations"
    )
