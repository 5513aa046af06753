"""A table's rows, put in order and paired up into transitions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, instance_of, one_of
from fastvfa.data.tables import cells
from fastvfa.data.tables.actions import number_actions
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, open_database
from fastvfa.data.tables.sources import open_sources
from fastvfa.data.tables.times import time_key
from fastvfa.data.transitions import Transitions

WHICH_END = (
    'If episodes end there, set ends="terminated"; if the log was only cut off, set '
    'ends="truncated"'
)


@contextmanager
def open_log(
    source: Any,
    columns: Columns,
    ends: str | None,
    *,
    action_names: Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    time_format: str | None = None,
    _renumber: bool = False,
) -> Iterator["Log"]:
    """Reads and checks the whole table before it yields."""
    instance_of(encoding, str, "encoding", "the name of one")
    if ends is not None:
        one_of(ends, ("terminated", "truncated"), "ends")
    with open_database() as database:
        log = Log(database, columns)
        log._load(source, cells.DecimalMarks(decimal), encoding)
        if columns.action:
            log.action_names, log.actions = number_actions(
                database, columns.action, action_names, _renumber
            )
        log._put_in_order(time_format, decimal)
        log._pair_up(ends)
        yield log


class Log:
    """Transitions in the database, which keeps on disk what does not fit in memory."""

    def __init__(self, database: Database, columns: Columns) -> None:
        self._database, self._columns = database, columns
        self._labels: list[str] = []
        self.action_names: list[str] | None = None
        self.actions = range(1)
        self.rows = self.episodes = self.terminations = 0

    def whole(self) -> Transitions:
        size = self.rows * 48 * (len(self._columns.obs) + 2)
        _core.require_memory(
            size,
            f"the table's {self.rows} transitions",
            "read a few files at a time for partial_fit, or use `fastvfa fit`",
        )
        return self._fetch(0, self.rows)

    def chunks(self, rows: int) -> Iterator[Transitions]:
        return (self._fetch(first, first + rows) for first in range(0, self.rows, rows))

    def sample(self, rows: int) -> tuple[Floats, bool]:
        """Observations that include the extremes, and whether all the table's are integers."""
        pairs = [(f"obs{d}", f"next{d}") for d in range(len(self._columns.obs))]
        facts = [
            f"min(least({a}, {b})), max(greatest({a}, {b})), bool_and({a} = floor({a}) AND {b} = "
            f"floor({b}))"
            for a, b in pairs
        ]
        low, high, whole = np.reshape(
            self._one(f"SELECT {', '.join(facts)} FROM transitions"), (-1, 3)
        ).T
        query = (
            "SELECT COLUMNS('^obs') FROM transitions WHERE hash(rowid) % "
            f"{self.rows // rows + 1} = 0"
        )
        some = np.column_stack(list(self._database.execute(query).fetchnumpy().values()))
        return np.vstack([some, low, high]), bool(whole.all())

    def _load(self, source: Any, marks: cells.DecimalMarks, encoding: str) -> None:
        """Fills `cells`, whose rowid is the order of the files and of their rows."""
        for file, opened in enumerate(
            open_sources(self._database, source, self._columns, encoding)
        ):
            self._labels.append(opened.label)
            opened.load(self._database, self._columns)
            # Files that nothing else ties together are separate episodes.
            episode = "''" if self._columns.time else f"'{file}'"
            sql = {"episode": episode, "terminated": "0", "truncated": "0"}
            sql |= cells.converted(self._database, opened, self._columns, marks)
            selected = ", ".join(f"{value} AS {role}" for role, value in sql.items())
            into = "INSERT INTO cells" if file else "CREATE TABLE cells AS"
            self._database.execute(
                f"{into} SELECT {file} AS file, row, {selected} FROM raw ORDER BY row; DROP "
                "TABLE raw"
            )
        self._require_filled(
            "cells",
            {
                role: "true"
                for role in self._columns.all()
                if role.startswith(("obs", "episode", "time", "terminated", "truncated"))
            },
        )

    def _put_in_order(self, time_format: str | None, decimal: str | None) -> None:
        """Fills `ordered`: each episode's rows together and in time order."""
        columns, key, in_order = self._columns, "0", True
        if columns.time:
            key = time_key(self._database, columns.time, time_format, decimal, self._describe_cell)
            # Reading a time is slow, and the steps below each need it. A plain copy keeps rowid.
            self._database.execute(
                f"CREATE OR REPLACE TABLE cells AS SELECT * REPLACE ({key} AS time) FROM cells"
            )
            key = "time"
            back = f"{key} < lag({key}) OVER (PARTITION BY episode ORDER BY rowid)"
            in_order = self._one(f"SELECT 1 FROM cells QUALIFY {back} LIMIT 1") is None
        if not in_order:
            tie = self._one(
                f"SELECT min(rowid), max(rowid) FROM cells GROUP BY episode, {key} HAVING "
                "count(*) > 1 ORDER BY 1 LIMIT 1"
            )
            if tie:
                first, second = map(self._describe_cell, tie)
                raise ValueError(
                    f"{first} and {second} have the same episode and time, so their order is "
                    "unknown"
                )
        if columns.episode and not columns.time and len(self._labels) > 1:
            shared = self._one(
                "SELECT episode FROM cells GROUP BY 1 HAVING min(file) < max(file) ORDER BY 1 "
                "LIMIT 1"
            )
            if shared:
                raise ValueError(
                    f"episode {shared[0]!r} is in more than one file; name a time column if it "
                    "is one episode, or give each its own id"
                )
        # Shuffled rows have no order of episodes but that of their ids.
        by_id = r"regexp_replace(episode, '\d+$', ''), length(episode), episode"
        episodes = "min(rowid) OVER (PARTITION BY episode)" if in_order else by_id
        order = f"{episodes}, {key}" if columns.time else episodes
        self._database.execute(
            f"CREATE TABLE ordered AS FROM cells ORDER BY {order}, rowid; DROP TABLE cells"
        )

    def _pair_up(self, ends: str | None) -> None:
        """Fills `transitions`."""
        columns = self._columns
        last = (
            "(terminated = 1 OR truncated = 1 OR episode IS DISTINCT FROM lead(episode) OVER "
            "(ORDER BY rowid))"
        )
        marked = f"(terminated = 1 OR (last AND truncated = 0 AND {ends == 'terminated'}))"
        self._database.execute(
            f"CREATE VIEW marked AS SELECT *, {marked} AS final FROM (SELECT *, rowid AS place, "
            f"{last} AS last "
            "FROM ordered)"
        )
        dimensions = range(len(columns.obs))
        if columns.next_obs:
            kept, cut = "true", "last AND NOT final"
            nexts = [f"coalesce(next{d}, obs{d})" for d in dimensions]
            self._require_filled("marked", {f"next{d}": "NOT final" for d in dimensions})
            if ends != "truncated" and not columns.flags():
                self._check_unmarked_ends(ends)
        else:
            # The last row of an episode that was cut off only shows where the row before led.
            kept, cut = (
                "final OR NOT last",
                "NOT last AND lead(last AND NOT final) OVER (ORDER BY place)",
            )
            nexts = [
                f"CASE WHEN last THEN obs{d} ELSE lead(obs{d}) OVER (ORDER BY place) END"
                for d in dimensions
            ]
            if ends is None:
                self._check_last_rewards()
        self._require_filled(
            "marked", {role: kept for role in ("reward", "action") if role in columns.all()}
        )

        selected = [f"obs{d}" for d in dimensions] + [
            f"{sql} AS next{d}" for d, sql in enumerate(nexts)
        ]
        selected += [
            "reward",
            "final AS terminated",
            f"{cut} AS truncated",
            f"{kept} AS kept",
            "place",
        ]
        selected += ["action"] if columns.action else []
        self._database.execute(
            "CREATE TABLE transitions AS SELECT * EXCLUDE (kept, place) FROM (SELECT "
            f"{', '.join(selected)} FROM marked) WHERE kept ORDER BY place; DROP TABLE ordered"
        )
        self.rows, self.episodes, self.terminations = self._one(
            "SELECT count(*), count(*) FILTER (terminated OR truncated), count_if(terminated) "
            "FROM transitions"
        )
        if not self.rows:
            raise ValueError(
                f"{self._labels[0]} holds no transition: it has no rows, or only one in each "
                "episode"
            )

    def _check_unmarked_ends(self, ends: str | None) -> None:
        """To take a termination for a cut would bootstrap past it, and inflate every value."""
        jump = " OR ".join(
            f"next{d} != lead(obs{d}) OVER (ORDER BY place)" for d in range(len(self._columns.obs))
        )
        jumps = f"SELECT file, row FROM marked QUALIFY NOT last AND ({jump}) ORDER BY place LIMIT 1"
        if not self._columns.episode and (found := self._one(jumps)):
            raise ValueError(
                f"{self._describe(*found)}: its next_obs is not the obs of the row that follows, "
                "so an episode may end there. Name a terminated column, or an episode column with "
                'ends="terminated"; if nothing terminates, set ends="truncated"'
            )
        if ends is None and (self._columns.episode or self._episodes_are_files()):
            found = self._one("SELECT file, row FROM marked WHERE last ORDER BY place LIMIT 1")
            if found:
                raise ValueError(
                    f"{self._describe(*found)} is the last of its episode. {WHICH_END}"
                )

    def _episodes_are_files(self) -> bool:
        return len(self._labels) > 1 and not self._columns.time

    def _check_last_rewards(self) -> None:
        rewarded = "FROM marked WHERE last AND NOT final AND reward IS NOT NULL"
        if not self._columns.flags() and (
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
        """`needed` gives, for each column, the rows that must have a value in it."""
        which = " ".join(
            f"WHEN {role} IS NULL AND ({rows}) THEN '{role}'" for role, rows in needed.items()
        )
        query = f"SELECT file, row, CASE {which} END AS role FROM {table} WHERE role IS NOT NULL"
        if found := self._one(f"{query} ORDER BY 1, 2 LIMIT 1"):
            raise ValueError(
                f"{self._describe(*found[:2])}, column {self._columns.all()[found[2]]!r}: the "
                "cell is empty"
            )

    def _fetch(self, first: int, end: int) -> Transitions:
        columns = self._columns
        numbered = " LEFT JOIN actions USING (action)" if columns.action else ""
        left_out = " EXCLUDE action" if columns.action else ""
        query = (
            f"SELECT *{left_out} FROM transitions t{numbered} WHERE t.rowid >= {first} AND "
            f"t.rowid < {end} ORDER BY t.rowid"
        )
        got = self._database.execute(query).fetchnumpy()

        def stacked(prefix: str) -> Any:
            parts = [got[f"{prefix}{d}"] for d in range(len(columns.obs))]
            return parts[0] if columns.scalar else np.column_stack(parts)

        return Transitions(
            obs=stacked("obs"),
            action=got.get("number"),
            reward=got["reward"],
            next_obs=stacked("next"),
            terminated=got["terminated"],
            truncated=got["truncated"],
            obs_names=columns.obs,
            action_names=self.action_names,
        )

    def _describe(self, file: int, row: int) -> str:
        return f"{self._labels[file]}, row {row}"

    def _describe_cell(self, rowid: int) -> str:
        return self._describe(*self._one(f"SELECT file, row FROM cells WHERE rowid = {rowid}"))

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()
