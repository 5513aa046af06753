"""A table's rows, put in order and paired up into transitions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, instance_of, one_of
from fastvfa.data.arrays import Unshared, check_decisions
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.tables.actions import Actions, number_actions
from fastvfa.data.tables.cells import Kind
from fastvfa.data.tables.censoring import censored_terminations
from fastvfa.data.tables.columns import OUTCOMES, Columns, read_names
from fastvfa.data.tables.database import open_database
from fastvfa.data.tables.decimals import DecimalMarks
from fastvfa.data.tables.loading import Loaded
from fastvfa.data.tables.masks import mask_order
from fastvfa.data.tables.observed import Observed
from fastvfa.data.tables.ordering import put_in_order, ranks_in_time
from fastvfa.data.tables.rows import Rows

CACHED_ROWS = 122_880  # one of DuckDB's row groups; the copies of more would leave the cache

WHICH_END = (
    'If episodes end there, set ends="terminated"; if the log was only cut off, set '
    'ends="truncated"'
)


@contextmanager
def open_log(
    source: Any,
    columns: Columns,
    ends: str | None,
    decimal: str | None,
    encoding: str,
    time_format: str | None,
    action_names: Sequence[str] | None = None,
    renumber: bool = False,
) -> Iterator[Log]:
    """Read and check the whole table, then yield its transitions as a `Log`.

    With `renumber`, integer actions that have gaps between them are treated as names.
    """
    read_names([columns.reward], "reward")
    instance_of(encoding, str, "encoding", "the name of one")
    if ends is not None:
        one_of(ends, ("terminated", "truncated"), "ends")
    if not columns.action and (columns.masks or columns.propensity):
        raise ValueError(
            f"{'mask' if columns.masks else 'propensity'} is about actions, so it needs action="
        )
    with open_database() as database:
        loaded = Loaded(database, source, columns, DecimalMarks(decimal), encoding)
        log = Log(loaded.rows, columns)
        # The other cells may be empty in an episode's last row, which is not known yet.
        always = [role for role in columns.ends() | columns.labels() if role != "action"]
        loaded.rows.require_filled(dict.fromkeys(always), columns.all())
        if columns.action:
            log._number_actions(action_names, renumber)
        log._put_in_order(time_format, decimal)
        log._mark_ends(ends, loaded.kinds)
        log._pair_up(ends)
        yield log


class Log:
    """Transitions in the database, which keeps on disk what does not fit in memory.

    Only a few flags for each row of the table, and a number for each episode, are held here.
    """

    _observed: Observed
    _last: Flags  # whether each row is the last of its episode
    _final: Flags  # whether it terminates
    _cut: Flags  # whether it is a transition that is truncated
    _kept: Flags  # whether it is a transition
    _skipped: Integers  # for each row that is not, how many transitions come before it

    def __init__(self, table: Rows, columns: Columns) -> None:
        self._table, self._columns = table, columns
        self._mask_order: list[int] = []
        self._actions = Actions(None, range(1), {})
        self.rows = self.episodes = self.terminations = 0

    @property
    def obs_encoding(self) -> ObsEncoding:
        return self._observed.encoding

    @property
    def action_names(self) -> list[str] | None:
        return self._actions.names

    @property
    def actions(self) -> range:
        return self._actions.span

    def sample(self, rows: int) -> tuple[Floats, bool]:
        """Return about `rows` observations plus the extremes, and whether all are integers."""
        rng, some, extremes, whole = np.random.default_rng(0), [], [], True
        for _, places in self._chunks(0, self.rows):
            both = self._observed.pairs(places, self._last[places])
            some.append(both[0, rng.random(len(places)) < rows / self.rows])
            columns = np.ascontiguousarray(both.reshape(-1, both.shape[-1]).T)
            extremes += [columns.min(axis=1), columns.max(axis=1)]
            whole = whole and bool((columns == np.floor(columns)).all())
        return np.vstack([*some, np.min(extremes, axis=0), np.max(extremes, axis=0)]), whole

    def fetch(self, first: int, count: int) -> dict[str, Any]:
        """Return up to `count` transitions from number `first`, as arguments of `Transitions`."""
        encoding, count = self.obs_encoding, min(count, self.rows - first)
        obs, next_obs = self._empty_observations(first, count)
        got: dict[str, Any] = {}
        for rows, places in self._chunks(first, count):
            self._observed.read(places, self._last[places], obs[rows], next_obs[rows])
            for name, part in self._other_columns(places).items():
                if name not in got:
                    got[name] = np.empty((count, *part.shape[1:]), part.dtype)
                got[name][rows] = part
        got |= {
            "obs": obs.reshape(-1, *encoding._shape).view(Unshared),
            "next_obs": next_obs.reshape(-1, *encoding._shape).view(Unshared),
            "obs_encoding": encoding,
            "action_names": self.action_names,
        }
        if self._mask_order:
            got["mask_names"] = [self._columns.masks[at] for at in self._mask_order]

        def describe(row: int, role: str) -> str:
            where = self._table.describe(self._place(first + row))
            return f"{where}, column {self._columns.all()[role]!r}: the {role}"

        check_decisions(got, describe)
        return got

    def fetch_all(self, advice: str) -> dict[str, Any]:
        """Fetch every transition, or refuse with this advice if they would not fit in memory."""
        size = self.rows * 32 * (len(self.obs_encoding.names) + 3)
        _core.require_memory(size, f"the table's {self.rows} transitions", advice)
        return self.fetch(0, self.rows)

    def _place(self, transition: int) -> int:
        return transition + int(self._skipped.searchsorted(transition, "right"))

    def _chunks(self, first: int, count: int) -> Iterator[tuple[slice, Integers]]:
        """A few of these transitions at a time: their positions among them, and their places."""
        step = min(self._observed.rows_at_once, CACHED_ROWS)
        for at in range(0, count, step):
            end = min(at + step, count)
            start, stop = self._place(first + at), self._place(first + end - 1) + 1
            yield slice(at, end), start + np.flatnonzero(self._kept[start:stop])

    def _empty_observations(self, first: int, count: int) -> tuple[Floats, Floats]:
        """Within one episode, obs and next_obs can be views of one array."""
        width = len(self.obs_encoding.names)
        last = self._last[self._place(first) : self._place(first + count - 1)]
        if self._columns.next_obs or last.any():
            return np.empty((count, width)), np.empty((count, width))
        stream = np.empty((count + 1, width))
        return stream[:-1], stream[1:]

    def _other_columns(self, places: Integers) -> dict[str, Any]:
        """Every column but the observations, for the transitions at these places."""
        roles = [role for role in self._outcomes() if role in OUTCOMES]
        # Nothing follows a termination, so its time does not matter.
        selected = ["coalesce(elapsed, 1)" if role == "elapsed" else role for role in roles]
        span, own = (places[0], places[-1] + 1), places - places[0]
        cells = zip(roles, self._table.between(selected, *span), strict=True)
        got = {role: np.asarray(column)[own] for role, column in cells}
        if self._columns.action:
            got["action"] = self._actions.of(*self._table.coded(["action"], *span))[own]
        got |= {"terminated": self._final[places], "truncated": self._cut[places]}
        return got | self._masks(places) if self._mask_order else got

    def _masks(self, places: Integers) -> dict[str, Flags]:
        """Every action counts as allowed in a next observation whose mask the log does not give."""
        flags = [f"coalesce(mask{at}, 1) = 1 AS allowed{at}" for at in self._mask_order]
        masks = np.column_stack(self._table.between(flags, places[0], places[-1] + 2))
        own, is_last = places - places[0], self._last[places]
        following = masks[own + ~is_last]
        following[is_last | ~following.any(axis=1)] = True
        return {"mask": masks[own], "next_mask": following}

    def _number_actions(self, names: Sequence[str] | None, renumber: bool) -> None:
        self._actions = number_actions(self._table.database, self._columns, names, renumber)
        if self._columns.masks:
            actions = self.action_names or [*map(str, self.actions)]
            self._mask_order = mask_order(self._columns, actions, names is not None)

    def _put_in_order(self, time_format: str | None, decimal: str | None) -> None:
        self._table, self._last = put_in_order(self._table, self._columns, time_format, decimal)

    def _mark_ends(self, ends: str | None, kinds: list[Kind]) -> None:
        """Find which rows are the last of an episode, and which of those are final."""
        table, columns = self._table, self._columns
        if not table.count:
            self._refuse_as_empty()
        self._final, truncated = table.flags("terminated = 1"), table.flags("truncated = 1")
        if ends == "terminated":
            self._final |= self._last & ~truncated
        self._last |= self._final | truncated
        if columns.next_obs:
            # An empty next_obs is a fault in the log, unless that column of obs has gaps as well.
            dimensions, going = range(len(columns.obs)), ~self._final
            gaps = table.with_gaps(f"obs{d}" for d in dimensions)
            needed = {f"next{d}": going for d in dimensions if f"obs{d}" not in gaps}
            table.require_filled(needed, columns.all())
        self._observed = Observed(table, columns, kinds, self._final)
        if columns.next_obs and ends == "truncated":
            self._last[self._observed.jumps(self._last)] = True
        elif columns.next_obs and not columns.ends():
            self._check_unmarked_ends(ends)

    def _outcomes(self) -> list[str]:
        """The columns that a row must fill if it becomes a transition."""
        roles = self._columns.all()
        return [role for role in roles if role in (*OUTCOMES, "action") or role.startswith("mask")]

    def _pair_up(self, ends: str | None) -> None:
        """Find which rows become transitions, and which of those are truncated."""
        columns, stops = self._columns, self._last & ~self._final
        if columns.next_obs:
            self._kept, self._cut = np.ones_like(stops), stops
        else:
            if ends is None:
                self._check_last_rewards(stops)
            ranks = partial(ranks_in_time, self._table) if columns.time else None
            censored = censored_terminations(self._last, self._final, ranks)
            self._final[censored], stops[censored] = False, True
            # The last row of an episode that was cut off only shows where the row before led.
            self._kept, self._cut = ~stops, ~self._last & np.roll(stops, -1)
        needed = dict.fromkeys(self._outcomes(), self._kept)
        if columns.elapsed:
            needed["elapsed"] = self._kept & ~self._final
        self._table.require_filled(needed, columns.all())

        skipped = np.flatnonzero(~self._kept)
        self._skipped = skipped - np.arange(len(skipped))
        self.rows = self._table.count - len(skipped)
        self.terminations = int(np.count_nonzero(self._final))
        self.episodes = self.terminations + int(np.count_nonzero(self._cut))
        if not self.rows:
            self._refuse_as_empty()

    def _refuse_as_empty(self) -> NoReturn:
        raise ValueError(
            f"{self._table.labels[0]} holds no transition: it has no rows, or only one in each "
            "episode"
        )

    def _check_unmarked_ends(self, ends: str | None) -> None:
        """Refuse a table in which episodes seem to end, but which does not say how.

        Mistaking a termination for a truncation would bootstrap past it, and bias every value.
        """
        for place in () if self._columns.episode else self._observed.jumps(self._last)[:1]:
            raise ValueError(
                f"{self._table.describe(place)}: its next_obs is not the obs of "
                "the row that follows, so an episode may end there. Name a terminated column, or "
                'an episode column with ends="terminated"; if nothing terminates, set '
                'ends="truncated"'
            )
        files_are_episodes = len(self._table.labels) > 1 and not self._columns.time
        if ends is None and (self._columns.episode or files_are_episodes):
            where = self._table.describe(int(self._last.argmax()))
            raise ValueError(f"{where} is the last of its episode. {WHICH_END}")

    def _check_last_rewards(self, stops: Flags) -> None:
        """Refuse, or warn about, rewards in the rows that `stops` flags, which go unused."""
        count, step = 0, self._observed.rows_at_once
        for first in range(0, len(stops), step):
            if not len(rows := np.flatnonzero(stops[first : first + step])):
                continue
            (rewards,) = self._table.between(["reward"], first, first + step)
            rewards = np.ma.filled(rewards[rows], np.nan)
            for at in () if self._columns.ends() else np.flatnonzero(~np.isnan(rewards))[:1]:
                raise ValueError(
                    f"{self._table.describe(first + rows[at])} is the last of its episode and has "
                    f"the reward {rewards[at]:g}. {WHICH_END}"
                )
            count += int(np.count_nonzero(abs(rewards) > 0))
        if count:
            warnings.warn(
                f"{count} episodes stop on a row that is not terminated. Such a row has no next "
                "observation, so its reward is unused. Name next_obs columns to use it, or add "
                'ends="truncated" if the log was only cut off there',
                stacklevel=6,
            )
