"""A table's rows, put in order and paired up into transitions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, instance_of, one_of
from fastvfa.data.arrays import Unshared, check_decisions
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.encoding import ObsEncoding
from fastvfa.data.tables.actions import number_actions
from fastvfa.data.tables.cells import DecimalMarks
from fastvfa.data.tables.columns import OUTCOMES, Columns, read_names
from fastvfa.data.tables.database import Database, open_database
from fastvfa.data.tables.loading import Loaded
from fastvfa.data.tables.masks import mask_order
from fastvfa.data.tables.observed import Observed
from fastvfa.data.tables.ordering import put_in_order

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
        log = Log(
            database, columns, Loaded(database, source, columns, DecimalMarks(decimal), encoding)
        )
        # The other cells may be empty in an episode's last row, which is not known yet.
        always = [role for role in columns.ends() | columns.labels() if role != "action"]
        log._require_filled("cells", dict.fromkeys(always, "true"))
        if columns.action:
            log._number_actions(action_names, renumber)
        put_in_order(database, columns, time_format, decimal, log._loaded.describe_cell)
        log._mark_ends(ends)
        log._pair_up(ends)
        yield log


class Log:
    """Transitions in the database, which keeps on disk what does not fit in memory."""

    _observed: Observed

    def __init__(self, database: Database, columns: Columns, loaded: Loaded) -> None:
        self._database, self._columns, self._loaded = database, columns, loaded
        self._describe = loaded.describe
        self._mask_order: list[int] = []
        self.action_names: list[str] | None = None
        self.actions = range(1)
        self.rows = self.episodes = self.terminations = 0

    @property
    def obs_encoding(self) -> ObsEncoding:
        return self._observed.encoding

    def sample(self, rows: int) -> tuple[Floats, bool]:
        """Return about `rows` observations plus the extremes, and whether all are integers."""
        rng, step = np.random.default_rng(0), self._observed.rows_at_once
        some, extremes, whole = [], [], True
        for first in range(0, self.rows, step):
            got = self._transitions(first, step)
            obs, next_obs = self._observed.read(got["place"], got["last"])
            both = np.vstack([obs, next_obs])
            some.append(obs[rng.random(len(obs)) < rows / self.rows])
            extremes += [both.min(axis=0), both.max(axis=0)]
            whole = whole and bool((both == np.floor(both)).all())
        return np.vstack([*some, np.min(extremes, axis=0), np.max(extremes, axis=0)]), whole

    def fetch(self, first: int, count: int) -> dict[str, Any]:
        """Return up to `count` transitions from number `first`, as arguments of `Transitions`."""
        got, encoding = self._transitions(first, count), self.obs_encoding
        places, is_last = got.pop("place"), got.pop("last")
        obs, next_obs = (np.empty((len(places), len(encoding.names))) for _ in range(2))
        step = self._observed.rows_at_once
        for rows in (slice(at, at + step) for at in range(0, len(places), step)):
            obs[rows], next_obs[rows] = self._observed.read(places[rows], is_last[rows])
        got |= {
            "obs": obs.reshape(-1, *encoding._shape).view(Unshared),
            "next_obs": next_obs.reshape(-1, *encoding._shape).view(Unshared),
            "obs_encoding": encoding,
            "action_names": self.action_names,
        }
        if self._mask_order:
            got |= self._masks(places, is_last)

        def describe(row: int, role: str) -> str:
            where = self._loaded.describe_cell(places[row], "ordered")
            return f"{where}, column {self._columns.all()[role]!r}: the {role}"

        check_decisions(got, describe)
        return got

    def fetch_all(self, advice: str) -> dict[str, Any]:
        """Fetch every transition, or refuse with this advice if they would not fit in memory."""
        size = self.rows * 32 * (len(self.obs_encoding.names) + 3)
        _core.require_memory(size, f"the table's {self.rows} transitions", advice)
        return self.fetch(0, self.rows)

    def _transitions(self, first: int, count: int) -> dict[str, Any]:
        query = f"FROM transitions WHERE rowid >= {first} AND rowid < {first + count}"
        return dict(self._database.execute(query).fetchnumpy())

    def _masks(self, places: Integers, is_last: Flags) -> dict[str, Any]:
        """Every action counts as allowed in a next observation whose mask the log does not give."""
        flags = ", ".join(f"coalesce(mask{at}, 1) = 1 AS allowed{at}" for at in self._mask_order)
        rows = f"rowid >= {places[0]} AND rowid <= {places[-1] + 1}"
        got = self._database.execute(f"SELECT {flags} FROM ordered WHERE {rows}").fetchnumpy()
        masks, own = np.column_stack([*got.values()]), places - places[0]
        following = masks[own + ~is_last]
        following[is_last | ~following.any(axis=1)] = True
        names = [self._columns.masks[at] for at in self._mask_order]
        return {"mask": masks[own], "next_mask": following, "mask_names": names}

    def _number_actions(self, names: Sequence[str] | None, renumber: bool) -> None:
        numbered = number_actions(self._database, self._columns, names, renumber)
        self.action_names, self.actions = numbered
        if self._columns.masks:
            actions = self.action_names or [*map(str, self.actions)]
            self._mask_order = mask_order(self._columns, actions, names is not None)

    def _mark_ends(self, ends: str | None) -> None:
        """Fill the table `marked`, which says if each row is the `last` and a `final` one.

        The observations stay in `ordered`, as copying many columns through a window is slow.
        """
        columns, dimensions = self._columns, range(len(self._columns.obs))
        changes = "episode IS DISTINCT FROM lead(episode) OVER (ORDER BY rowid)"
        last = f"(terminated = 1 OR truncated = 1 OR {changes})"
        final = f"(terminated = 1 OR (last AND truncated = 0 AND {ends == 'terminated'}))"
        self._database.execute(
            f"CREATE TABLE marked AS SELECT * EXCLUDE (terminated, truncated), {final} AS final "
            f"FROM (SELECT file, row, terminated, truncated, {', '.join(self._outcomes())}, "
            f"rowid AS place, {last} AS last FROM ordered) ORDER BY place"
        )
        if self._one("FROM marked LIMIT 1") is None:
            self._refuse_as_empty()
        if columns.next_obs:
            # An empty next_obs is a fault in the log, unless that column of obs has gaps as well.
            gaps = ", ".join(f"count(obs{d}) < count(*)" for d in dimensions)
            has_gaps = self._one(f"SELECT {gaps} FROM ordered")
            needed = {f"next{d}": "NOT final" for d in dimensions if not has_gaps[d]}
            self._require_filled("ordered POSITIONAL JOIN (SELECT final FROM marked)", needed)
        self._observed = Observed(self._database, columns, self._loaded)
        if columns.next_obs and ends == "truncated":
            self._database.register("jumps", {"place": self._observed.jumps()})
            self._database.execute("UPDATE marked SET last = true WHERE place IN (FROM jumps)")
        elif columns.next_obs and not columns.ends():
            self._check_unmarked_ends(ends)

    def _outcomes(self) -> list[str]:
        """The columns that a row must fill if it becomes a transition."""
        roles = self._columns.all()
        return [role for role in roles if role in (*OUTCOMES, "action") or role.startswith("mask")]

    def _pair_up(self, ends: str | None) -> None:
        """Fill the table `transitions`, with the flags of each row that becomes one."""
        columns = self._columns
        if columns.next_obs:
            kept, cut = "true", "last AND NOT final"
        else:
            # The last row of an episode that was cut off only shows where the row before led.
            kept = "final OR NOT last"
            cut = "NOT last AND lead(last AND NOT final) OVER (ORDER BY place)"
            if ends is None:
                self._check_last_rewards()
        needed = dict.fromkeys(self._outcomes(), kept)
        sql = {role: role for role in ("place", "last", *needed) if not role.startswith("mask")}
        if columns.elapsed:  # Nothing follows a termination, so its time does not matter.
            needed["elapsed"], sql["elapsed"] = f"({kept}) AND NOT final", "coalesce(elapsed, 1)"
        if columns.action:
            sql["action"] = "number"
        self._require_filled("marked", needed)

        sql |= {"terminated": "final", "truncated": cut, "kept": kept}
        selected = ", ".join(f"{value} AS {role}" for role, value in sql.items())
        numbered = " LEFT JOIN actions USING (action)" if columns.action else ""
        self._database.execute(
            f"CREATE TABLE transitions AS SELECT * EXCLUDE kept FROM (SELECT {selected} FROM "
            f"marked{numbered}) WHERE kept ORDER BY place; DROP TABLE marked"
        )
        self.rows, self.episodes, self.terminations = self._one(
            "SELECT count(*), count(*) FILTER (terminated OR truncated), count_if(terminated) "
            "FROM transitions"
        )
        if not self.rows:
            self._refuse_as_empty()

    def _refuse_as_empty(self) -> NoReturn:
        raise ValueError(
            f"{self._loaded.labels[0]} holds no transition: it has no rows, or only one in each "
            "episode"
        )

    def _check_unmarked_ends(self, ends: str | None) -> None:
        """Refuse a table in which episodes seem to end, but which does not say how.

        Mistaking a termination for a truncation would bootstrap past it, and bias every value.
        """
        for place in () if self._columns.episode else self._observed.jumps()[:1]:
            raise ValueError(
                f"{self._loaded.describe_cell(place, 'ordered')}: its next_obs is not the obs of "
                "the row that follows, so an episode may end there. Name a terminated column, or "
                'an episode column with ends="terminated"; if nothing terminates, set '
                'ends="truncated"'
            )
        files_are_episodes = len(self._loaded.labels) > 1 and not self._columns.time
        if ends is None and (self._columns.episode or files_are_episodes):
            found = self._one("SELECT file, row FROM marked WHERE last ORDER BY place LIMIT 1")
            if found:
                where = self._describe(*found)
                raise ValueError(f"{where} is the last of its episode. {WHICH_END}")

    def _check_last_rewards(self) -> None:
        """Refuse, or warn about, rewards in last rows that do not become transitions."""
        rewarded = "FROM marked WHERE last AND NOT final AND reward IS NOT NULL"
        if not self._columns.ends() and (
            found := self._one(f"SELECT file, row, reward {rewarded} ORDER BY place LIMIT 1")
        ):
            raise ValueError(
                f"{self._describe(*found[:2])} is the last of its episode and has the reward "
                f"{found[2]:g}. {WHICH_END}"
            )
        (count,) = self._one(f"SELECT count(*) {rewarded} AND reward != 0")
        if count:
            warnings.warn(
                f"{count} episodes stop on a row that is not terminated. It only shows where the "
                "row before led, so its reward is unused; name next_obs columns to use it, or set "
                'ends="truncated" to agree',
                stacklevel=6,
            )

    def _require_filled(self, table: str, needed: dict[str, str]) -> None:
        """Refuse an empty cell. `needed` maps a column to SQL for the rows that must fill it."""
        which = " ".join(
            f"WHEN {role} IS NULL AND ({rows}) THEN '{role}'" for role, rows in needed.items()
        )
        query = f"SELECT file, row, CASE {which} END AS role FROM {table} WHERE role IS NOT NULL"
        if needed and (found := self._one(f"{query} ORDER BY 1, 2 LIMIT 1")):
            raise ValueError(
                f"{self._describe(*found[:2])}, column {self._columns.all()[found[2]]!r}: the "
                "cell is empty"
            )

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()
