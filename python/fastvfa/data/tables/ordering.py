"""Putting a log's rows in order, with each episode's together."""

from typing import Any

import numpy as np

from fastvfa._arguments import Integers
from fastvfa.data.encoded_columns import Flags
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, is_integer, one_row, types_of
from fastvfa.data.tables.rows import Rows, fetch
from fastvfa.data.tables.times import parse_times


def put_in_order(
    cells: Rows, columns: Columns, time_format: str | None, decimal: str | None
) -> tuple[Rows, Flags]:
    """Return the rows in order, and which is the last of each episode's.

    Rows that are already in order are not copied.
    """
    database = cells.database

    def first(query: str) -> Any:
        return one_row(database, f"{query} LIMIT 1")

    if not (columns.episode or columns.time or len(cells.labels) > 1):
        return cells, _last_before([], cells.count)
    _make_keys(cells, columns, time_format, decimal)
    last, goes_back, scattered = _survey(database, "keys", cells.count, "<")
    back = "time < lag(time) OVER (PARTITION BY episode ORDER BY rowid)"
    shuffled = goes_back or bool(columns.time and scattered and first(f"FROM keys QUALIFY {back}"))
    shared = "SELECT episode::VARCHAR FROM cells GROUP BY episode HAVING min(file) < max(file)"
    may_share = columns.episode and not columns.time and len(cells.labels) > 1
    if may_share and (episode := first(f"{shared} ORDER BY 1")):
        raise ValueError(
            f"episode {episode[0]!r} is in more than one file; name a time column if it is one "
            "episode, or give each its own id"
        )
    if not (shuffled or scattered):
        return cells, last

    # If the rows were shuffled, their order means nothing, so sort the episodes by id.
    by_id = r"regexp_replace(episode, '\d+$', ''), length(episode), episode"
    if is_integer(types_of(database, "keys")["episode"]):
        by_id = "episode < 0, abs(episode::HUGEINT)"
    order = f"{by_id}, time" if shuffled else "min(place) OVER (PARTITION BY episode), place"
    database.execute(
        "CREATE TABLE ordered AS SELECT * EXCLUDE place FROM (SELECT COLUMNS(lambda name: name "
        "NOT IN ('rowid', 'episode', 'time')) FROM cells) POSITIONAL JOIN "
        f"(SELECT rowid AS place, episode, time FROM keys) ORDER BY {order}"
    )
    last, has_ties, _ = _survey(database, "ordered", cells.count, "=")
    if shuffled and has_ties:
        ties = "SELECT min(rowid), max(rowid) FROM keys GROUP BY episode, time HAVING count(*) > 1"
        tie = first(f"{ties} ORDER BY 1")
        raise ValueError(
            f"{cells.describe(tie[0])} and {cells.describe(tie[1])} have the same episode and "
            "time, so their order is unknown"
        )
    database.execute("DROP TABLE IF EXISTS times0; DROP TABLE stored")
    return Rows(database, "ordered", cells.labels), last


def ranks_in_time(rows: Rows, places: Integers) -> Integers:
    """Rank the times at these ascending places, among the rows that `put_in_order` returned."""
    table = "ordered" if rows.table == "ordered" else "keys"
    rows.database.register("wanted", {"place": places})
    (ranks,) = fetch(
        rows.database,
        f"SELECT dense_rank() OVER (ORDER BY time) FROM (SELECT rowid AS place, time FROM {table}) "
        "SEMI JOIN wanted USING (place) ORDER BY place",
    )
    return np.asarray(ranks)


def _make_keys(cells: Rows, columns: Columns, time_format: str | None, decimal: str | None) -> None:
    """Make the view `keys`, with each row's rowid and episode, and a time that can be compared."""
    database, table, time = cells.database, "cells", "time" if columns.time else "0"
    if columns.time and (time_format or types_of(database, "cells")["time"] == "VARCHAR"):
        database.execute(
            "CREATE VIEW texts AS SELECT rowid, episode, time::VARCHAR AS time FROM cells"
        )
        table = parse_times(database, columns.time, time_format, decimal, cells.describe)
    database.execute(f"CREATE VIEW keys AS SELECT rowid, episode, {time} AS time FROM {table}")


def _survey(database: Database, table: str, rows: int, compare: str) -> tuple[Flags, bool, bool]:
    """Compare each row with the one above, which needs no sort, unlike a window by episode.

    Returns which rows end a run of one episode, whether any time within a run stands in the
    relation `compare` to the one above, and whether any episode has several runs.
    """
    database.execute(
        "CREATE TABLE runs AS FROM (SELECT rowid AS place, episode, episode IS DISTINCT FROM "
        f"lag(episode) OVER () AS starts, time {compare} lag(time) OVER () AS holds FROM {table}) "
        "WHERE starts OR holds"
    )
    (starts,) = fetch(database, "SELECT place FROM runs WHERE starts AND place > 0")
    holds, scattered = one_row(
        database,
        "SELECT count(*) FILTER (NOT starts) > 0, count(DISTINCT episode) < count(*) "
        "FILTER (starts) FROM runs",
    )
    database.execute("DROP TABLE runs")
    return _last_before(starts, rows), holds, scattered


def _last_before(starts: Any, rows: int) -> Flags:
    last = np.zeros(rows, bool)
    last[np.asarray(starts, np.int64) - 1] = last[-1:] = True
    return last
