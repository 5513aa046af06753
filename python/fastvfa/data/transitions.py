"""A table of transitions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, floats, integers
from fastvfa.data.by_name import in_order, text_labels
from fastvfa.data.minari import read_minari
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.log import open_log


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Transitions:
    """Logged experience: a batch of transitions, in time order.

    This is what a learner's ``fit`` and ``partial_fit`` take, and what ``collect`` returns. Each
    parameter becomes an attribute of the same name, as a read-only copy. ``len(data)`` counts the
    transitions, and indexing by a slice, or by an array of positions or flags, selects some.
    ``dataclasses.replace`` makes a copy with some columns changed.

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
    action : array_like of int, shape (n,), optional
        The action that was taken. Agents need it, and predictors do not.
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
    next_action : array_like of int, shape (n,), optional
        The action taken in ``next_obs``, for methods that bootstrap from it, such as Sarsa.
    next_mask : array_like of bool, shape (n, n_actions), optional
        Which actions are legal in ``next_obs``. Targets use only those. A mask may allow none only
        where ``terminated`` is set. If the next observations are dicts with the key
        ``"action_mask"``, the default is what that holds, and the key also stays part of the
        observation. Otherwise every action is legal by default.
    obs_names : sequence of str, optional
        The names of the columns of ``obs``. By default a data frame gives its own.
    action_names : sequence of str, optional
        The names of the actions 0, 1, and so on. By default they have none.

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
    action: Integers | None
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    rho: Floats | None
    discount: Floats | None
    next_action: Integers | None
    next_mask: NDArray[np.bool_] | None
    obs_names: list[str] | None
    action_names: list[str] | None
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
        obs_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        reward = floats(reward, "reward")
        if reward.ndim not in (1, 2):
            raise ValueError(
                f"reward has shape {reward.shape}; expected (rows,) or (rows, outputs)"
            )
        unmarked = np.zeros(len(reward), bool)
        if obs_names is None and getattr(obs, "shape", ())[1:] and (labels := text_labels(obs)):
            obs_names = labels
            if next_obs is not obs and {*text_labels(next_obs)} == {*labels}:
                next_obs = in_order(next_obs, labels)
        next_mask = _masks_within(next_obs) if next_mask is None else next_mask
        obs, next_obs, bound = _own_copies(obs, next_obs)
        columns = {
            "obs": obs,
            "reward": reward,
            "next_obs": next_obs,
            "action": None if action is None else integers(action, "action"),
            "terminated": unmarked if terminated is None else _flags(terminated, "terminated"),
            "truncated": unmarked if truncated is None else _flags(truncated, "truncated"),
            "rho": None if rho is None else floats(rho, "rho"),
            "discount": None if discount is None else floats(discount, "discount"),
            "next_action": None if next_action is None else integers(next_action, "next_action"),
            "next_mask": None if next_mask is None else _flags(next_mask, "next_mask"),
        }
        for name, column in columns.items():
            for part in _parts(column):
                _check_shape(part, len(reward), name)
                if not isinstance(part, np.ndarray):
                    continue
                if not (name.endswith("obs") and math.isfinite(bound)):
                    _check_finite(part, name, columns["terminated"] if name == "next_obs" else None)
                part.flags.writeable = False
        for name, given in {"obs_names": obs_names, "action_names": action_names}.items():
            columns[name] = None if given is None else [*map(str, given)]
        vars(self).update(columns, _bound=bound)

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
        action_names: Sequence[str] | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
        time_format: str | None = None,
    ) -> "Transitions":
        """Read transitions from the named columns of a file or a data frame.

        A row holds an observation, the action taken there and the reward that followed. The rows
        are grouped into episodes and sorted by time. This needs the ``tables`` extra.

        Parameters
        ----------
        source : str, path-like or table
            A CSV or Parquet file, a glob of them, or a pandas, Polars or Arrow table.
        obs : str or sequence of str
            The columns of the observation. One name, rather than a list, gives scalars.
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
            ``next_obs`` and no reward in any episode's last row.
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
            The transitions, with ``obs_names`` set, and ``action_names`` if actions have names.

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
        columns = Columns(obs, reward, action, episode, time, next_obs, terminated, truncated)
        with open_log(source, columns, ends, decimal, encoding, time_format, action_names) as log:
            advice = "read a few files at a time for partial_fit, or use fit_table or `fastvfa fit`"
            size = log.rows * 48 * (len(columns.obs) + 2)
            _core.require_memory(size, f"the table's {log.rows} transitions", advice)
            return Transitions(**log.fetch(0, log.rows))

    @classmethod
    def from_minari(cls, dataset_or_id: Any) -> "Transitions":
        """Read the transitions of a Minari data set.

        Tuple and Dict observations are flattened. Actions are kept if they are Discrete, and are
        otherwise left out, which still suits a predictor. ``next_mask`` comes from the key
        ``"action_mask"`` of the recorded infos, or else of a Dict observation. This needs the
        ``minari`` extra.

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
            if column is not None and not name.endswith(("_names", "_bound"))
        }


def _flags(value: ArrayLike, name: str) -> NDArray[np.bool_]:
    return _core.read_flags(value, name).copy()


def _masks_within(next_obs: Any) -> list[Any] | None:
    """Return each observation's "action_mask", if they are dicts with one, as in PettingZoo."""
    rows = next_obs if isinstance(next_obs, list | tuple) else ()
    masked = rows and all(isinstance(row, dict) and "action_mask" in row for row in rows)
    return [np.ravel(row["action_mask"]) for row in rows] if masked else None


def _own_copies(obs: Any, next_obs: Any) -> tuple[Any, Any, float]:
    """Return copies of both, sharing memory where possible, and a bound on their magnitude."""
    if obs is next_obs:
        both = _copied(_observations(obs, "obs"))
        return both, both, _bound(both)
    obs, next_obs = _observations(obs, "obs"), _observations(next_obs, "next_obs")
    if (stream := _as_stream(obs, next_obs)) is not None:
        return stream[:-1], stream[1:], _bound(stream)
    obs, next_obs = _copied(obs), _copied(next_obs)
    return obs, next_obs, _bound(obs) + _bound(next_obs)


def _observations(value: Any, name: str) -> Any:
    if hasattr(value, "tocsr"):
        return value.tocsr()
    if isinstance(value, tuple) and len(value) == 2 and np.ndim(value[0]) == 2:  # indices, values
        return tuple(_observations(part, name) for part in value)
    return _core.read_rows(value, name)


def _copied(column: Any) -> Any:
    if isinstance(column, tuple):
        return tuple(map(_copied, column))
    if isinstance(column, np.ndarray):
        return np.array(column, order="C")
    matrix = column.copy()
    matrix.check_format(full_check=True)  # SciPy would follow a false index out of its memory
    return matrix


def _as_stream(obs: Any, next_obs: Any) -> NDArray[Any] | None:
    """Return one array of n + 1 observations if each `next_obs` is the following `obs`.

    Both columns can then be views of it, which halves their memory. Otherwise return None.
    """
    if not (isinstance(obs, np.ndarray) and isinstance(next_obs, np.ndarray) and obs.ndim):
        return None
    if len(obs) < 2 or obs.dtype != next_obs.dtype or obs.shape != next_obs.shape:
        return None
    later, earlier = obs[1:], next_obs[:-1]
    if (later.ctypes.data, later.strides) != (earlier.ctypes.data, earlier.strides) and (
        not np.array_equal(later, earlier)
    ):
        return None
    stream = np.concatenate(
        [obs[:1], next_obs], out=np.empty((len(obs) + 1, *obs.shape[1:]), obs.dtype)
    )
    stream.flags.writeable = False
    return stream


def _bound(obs: Any) -> float:
    """Return an upper bound on every number's magnitude. It is finite only if they all are."""
    if not isinstance(obs, np.ndarray):
        return math.inf
    if obs.dtype.kind != "f":
        return 256.0**obs.itemsize
    with np.errstate(all="ignore"):
        return math.sqrt(np.vdot(obs, obs))


def _parts(column: Any) -> tuple[Any, ...]:
    return column if isinstance(column, tuple) else () if column is None else (column,)


def take(column: Any, rows: Any) -> Any:
    """Return these rows of a column, which may be a pair of sparse indices and values."""
    return tuple(part[rows] for part in column) if isinstance(column, tuple) else column[rows]


def each_row(obs: Any) -> Iterable[Any]:
    """The observations of a batch, one at a time."""
    if isinstance(obs, tuple):
        return zip(*obs, strict=True)
    return obs if isinstance(obs, np.ndarray) else (obs[[row]] for row in range(obs.shape[0]))


def _check_shape(column: Any, rows: int, name: str) -> None:
    ndim = column.ndim if name in ("obs", "next_obs", "reward") else 2 if name == "next_mask" else 1
    if column.shape[:1] != (rows,) or column.ndim != ndim:
        expected = f"{rows} rows" if ndim != 1 else f"shape ({rows},)"
        raise ValueError(f"{name} has shape {column.shape}; expected {expected}, as reward has")


def _check_finite(column: NDArray[Any], name: str, unread: NDArray[np.bool_] | None) -> None:
    if column.dtype.kind != "f" or (finite := np.isfinite(column)).all():
        return
    bad = ~finite.reshape(len(column), -1).all(axis=1)
    if unread is not None and unread.shape == bad.shape:
        bad &= ~unread
    if bad.any():
        row = bad.argmax()
        raise ValueError(f"row {row}: {name} is {column[row]}; expected finite numbers")
