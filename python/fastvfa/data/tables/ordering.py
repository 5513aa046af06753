"""Putting a log's rows in order, with each episode's together."""

from collections.abc import Callable

from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.times import time_key


def put_in_order(
    database: Database,
    columns: Columns,
    time_format: str | None,
    decimal: str | None,
    describe: Callable[[int], str],
) -> None:
    """Turn the table `cells` into `ordered`. `describe` names a row, given its rowid in `cells`."""

    def first(query: str) -> tuple[int, ...] | None:
        return database.execute(f"{query} LIMIT 1").fetchone()  # type: ignore[no-any-return]

    in_order = True
    if columns.time:
        key = time_key(database, columns.time, time_format, decimal, describe)
        # Parsing times is slow, so store the result once.
        (kind,) = database.sql(f"SELECT {key} FROM cells").types
        database.execute(f"ALTER TABLE cells ALTER time TYPE {kind} USING {key}")
        back = "time < lag(time) OVER (PARTITION BY episode ORDER BY rowid)"
        in_order = first(f"SELECT 1 FROM cells QUALIFY {back}") is None
    ties = "SELECT min(rowid), max(rowid) FROM cells GROUP BY episode, time HAVING count(*) > 1"
    if not in_order and (tie := first(f"{ties} ORDER BY 1")):
        raise ValueError(
            f"{describe(tie[0])} and {describe(tie[1])} have the same episode and time, so their "
            "order is unknown"
        )
    shared = "SELECT episode FROM cells GROUP BY 1 HAVING min(file) < max(file) ORDER BY 1"
    if columns.episode and not columns.time and (episode := first(shared)):
        raise ValueError(
            f"episode {episode[0]!r} is in more than one file; name a time column if it is one "
            "episode, or give each its own id"
        )
    scattered = "SELECT 1 FROM cells GROUP BY episode HAVING max(rowid) - min(rowid) >= count(*)"
    if in_order and not first(scattered):
        database.execute("ALTER TABLE cells RENAME TO ordered")
        return
    # If the rows were shuffled, their order means nothing, so sort the episodes by id.
    by_id = r"regexp_replace(episode, '\d+$', ''), length(episode), episode, time"
    order = "min(rowid) OVER (PARTITION BY episode)" if in_order else by_id
    database.execute(
        f"CREATE TABLE ordered AS FROM cells ORDER BY {order}, rowid; DROP TABLE cells"
    )
