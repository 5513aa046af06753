"""A table's rows, put in order and paired up into transitions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastvfa._arguments import Floats, instance_of, one_of
from fastvfa.data.tables import cells
from fastvfa.data.tables.actions import number_actions
from fastvfa.data.tables.columns import Columns, read_names
from fastvfa.data.tables.database import Database, open_database
from fastvfa.data.tables.sources import open_sources
from fastvfa.data.tables.times import time_key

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
) -> Iterator["Log"]:
    """Read and check the whole table, then yield its transitions as a `Log`.

    With `renumber`, integer actions that have gaps between them are treated as names.
    """
    read_names([columns.reward], "reward")
    instance_of(encoding, str, "encoding", "the name of one")
    if ends is not None:
        one_of(ends, ("terminated", "truncated"), "ends")
    with open_database() as database:
        log = Log(database, columns)
        log._load(source, cells.DecimalMarks(decimal), encoding)
        if columns.action:
            numbered = number_actions(database, columns.action, action_names, renumber)
            log.action_names, log.actions = numbered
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

    def sample(self, rows: int) -> tuple[Floats, bool]:
        """Return about `rows` observations plus the extremes, and whether all are integers."""
        facts = ", ".join(
            f"min(least(obs{d}, next{d})), max(greatest(obs{d}, next{d})), "
            f"bool_and(obs{d} = floor(obs{d}) AND next{d} = floor(next{d}))"
            for d in range(len(self._columns.obs))
        )
        low, high, whole = np.reshape(self._one(f"SELECT {facts} FROM transitions"), (-1, 3)).T
        one_in = self.rows // rows + 1
        query = f"SELECT COLUMNS('^obs') FROM transitions WHERE hash(rowid) % {one_in} = 0"
        some = np.column_stack(list(self._database.execute(query).fetchnumpy().values()))
        return np.vstack([some, low, high]), bool(whole.all())

    def _load(self, source: Any, marks: cells.DecimalMarks, encoding: str) -> None:
        """Fill the table `cells`, whose rowid follows the order of the files and their rows."""
        sources = open_sources(self._database, source, self._columns, encoding)
        for file, opened in enumerate(sources):
            self._labels.append(opened.label)
            opened.load(self._database, self._columns)
            # With neither an episode column nor a time column, each file is one episode.
            episode = "''" if self._columns.time else f"'{file}'"
            sql = {"episode": episode, "terminated": "0", "truncated": "0"}
            sql |= cells.converted(self._database, opened, self._columns, marks)
            selected = ", ".join(f"{value} AS {role}" for role, value in sql.items())
            into = "INSERT INTO cells" if file else "CREATE TABLE cells AS"
            query = f"SELECT {file} AS file, row, {selected} FROM raw ORDER BY row"
            self._database.execute(f"{into} {query}; DROP TABLE raw")
        # The other cells may be empty in an episode's last row, which is not known yet.
        always = [r for r in self._columns.all() if not r.startswith(("next", "reward", "action"))]
        self._require_filled("cells", dict.fromkeys(always, "true"))

    def _put_in_order(self, time_format: str | None, decimal: str | None) -> None:
        """Fill the table `ordered`, with each episode's rows together and in time order."""
        columns, key, in_order = self._columns, "0", True
        if columns.time:
            key = time_key(self._database, columns.time, time_format, decimal, self._describe_cell)
            # Parsing times is slow, so store the result once. A plain copy keeps each rowid.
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
        # If the rows were shuffled, their order means nothing, so sort the episodes by id.
        by_id = r"regexp_replace(episode, '\d+$', ''), length(episode), episode"
        episodes = "min(rowid) OVER (PARTITION BY episode)" if in_order else by_id
        order = f"{episodes}, {key}" if columns.time else episodes
        self._database.execute(
            f"CREATE TABLE ordered AS FROM cells ORDER BY {order}, rowid; DROP TABLE cells"
        )

    def _pair_up(self, ends: str | None) -> None:
        """Fill the table `transitions`, by giving each row its next observation and flags."""
        columns = self._columns
        changes = "episode IS DISTINCT FROM lead(episode) OVER (ORDER BY rowid)"
        last = f"(terminated = 1 OR truncated = 1 OR {changes})"
        final = f"(terminated = 1 OR (last AND truncated = 0 AND {ends == 'terminated'}))"
        self._database.execute(
            f"CREATE VIEW marked AS SELECT *, {final} AS final FROM "
            f"(SELECT *, rowid AS place, {last} AS last FROM ordered)"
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
            kept = "final OR NOT last"
            cut = "NOT last AND lead(last AND NOT final) OVER (ORDER BY place)"
            nexts = [
                f"CASE WHEN last THEN obs{d} ELSE lead(obs{d}) OVER (ORDER BY place) END"
                for d in dimensions
            ]
            if ends is None:
                self._check_last_rewards()
        outcomes = ["reward", "action"] if columns.action else ["reward"]
        self._require_filled("marked", dict.fromkeys(outcomes, kept))

        selected = [f"obs{d}, {sql} AS next{d}" for d, sql in enumerate(nexts)]
        selected += [*outcomes, "final AS terminated", f"{cut} AS truncated", f"{kept} AS kept"]
        self._database.execute(
            "CREATE TABLE transitions AS SELECT * EXCLUDE (kept, place) FROM (SELECT place, "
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
        """Refuse a table in which episodes seem to end, but which does not say how.

        Mistaking a termination for a truncation would bootstrap past it, and bias every value.
        """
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
        files_are_episodes = len(self._labels) > 1 and not self._columns.time
        if ends is None and (self._columns.episode or files_are_episodes):
            found = self._one("SELECT file, row FROM marked WHERE last ORDER BY place LIMIT 1")
            if found:
                where = self._describe(*found)
                raise ValueError(f"{where} is the last of its episode. {WHICH_END}")

    def _check_last_rewards(self) -> None:
        """Refuse, or warn about, rewards in last rows that do not become transitions."""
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
        """Refuse an empty cell. `needed` maps a column to SQL for the rows that must fill it."""
        which = " ".join(
            f"WHEN {role} IS NULL AND ({rows}) THEN '{role}'" for role, rows in needed.items()
        )
        query = f"SELECT file, row, CASE {which} END AS role FROM {table} WHERE role IS NOT NULL"
        if found := self._one(f"{query} ORDER BY 1, 2 LIMIT 1"):
            raise ValueError(
                f"{self._describe(*found[:2])}, column {self._columns.all()[found[2]]!r}: the "
                "cell is empty"
            )

    def fetch(self, first: int, count: int) -> dict[str, Any]:
        """Return up to `count` transitions from number `first`, as arguments of `Transitions`."""
        columns, end = self._columns, first + count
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

        return {
            **{name: got[name] for name in ("reward", "terminated", "truncated")},
            "obs": stacked("obs"),
            "action": got.get("number"),
            "next_obs": stacked("next"),
            "obs_names": columns.obs,
            "action_names": self.action_names,
        }

    def _describe(self, file: int, row: int) -> str:
        return f"{self._labels[file]}, row {row}"

    def _describe_cell(self, rowid: int) -> str:
        return self._describe(*self._one(f"SELECT file, row FROM cells WHERE rowid = {rowid}"))

    def _one(self, query: str) -> Any:
        return self._database.execute(query).fetchone()
