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


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Transitions:
    """Rows of `obs, action, reward, next_obs, terminated, truncated`, in time order.

    The columns are read-only copies. `obs` and `next_obs` are batches as the features take them;
    `next_obs` is not read where `terminated` is set. `reward` may have a column for each output.
    `rho` holds importance ratios, `discount` replaces `gamma` row by row, and `next_mask` marks the
    legal actions in `next_obs`.
    `obs_names` and `action_names` label the columns of `obs` and the actions 0, 1, …; a data
    frame brings its own.
    Indexing by a slice, or by an array of row numbers or flags, gives those rows.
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
    _bound: float = field(init=False)  # no observation is larger, so `fit` need not look again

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
        object.__setattr__(self, "_bound", bound)
        names = {"obs_names": obs_names, "action_names": action_names}
        vars(self).update(
            columns, **{k: None if v is None else [*map(str, v)] for k, v in names.items()}
        )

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
        """Read a CSV or Parquet path or glob, or a pandas, Polars or Arrow table, by column names.

        A row's reward follows its own action. Without `next_obs`, the next row of the episode
        supplies it; an episode's last row is then a transition only if it is terminated.
        `ends="terminated"` or `"truncated"` says so of every last row. A table with no flags needs
        it, unless its `next_obs` show it to be one unbroken stream.
        """
        from fastvfa.data.tables import Columns, open_log

        columns = Columns.named(obs, reward, action, episode, time, next_obs, terminated, truncated)
        with open_log(
            source,
            columns,
            ends,
            action_names=action_names,
            decimal=decimal,
            encoding=encoding,
            time_format=time_format,
        ) as log:
            return log.whole()

    @classmethod
    def from_minari(cls, dataset_or_id: Any) -> "Transitions":
        """Read a Minari data set, less any continuous actions. An id must be on this machine."""
        from fastvfa.data.minari import read_minari

        return read_minari(dataset_or_id)

    @property
    def starts(self) -> NDArray[np.bool_]:
        """Which rows are the first of an episode."""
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


def _own_copies(obs: Any, next_obs: Any) -> tuple[Any, Any, float]:
    """Both columns, sharing what memory they can, and a bound on their numbers."""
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
    """In an unbroken stream each observation but the first is also a next one, so is kept once."""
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
    """At least the size of every number, or else not finite."""
    if not isinstance(obs, np.ndarray):
        return math.inf
    if obs.dtype.kind != "f":
        return 256.0**obs.itemsize
    with np.errstate(all="ignore"):
        return math.sqrt(np.vdot(obs, obs))


def _parts(column: Any) -> tuple[Any, ...]:
    return column if isinstance(column, tuple) else () if column is None else (column,)


def take(column: Any, rows: Any) -> Any:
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
