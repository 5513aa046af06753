"""The order that a time column puts rows in."""

from collections.abc import Callable

from fastvfa.data.tables.database import Database, literal

DATES = [
    *(f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%y", "%Y")),
    *(
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%y",
        "%d-%b-%Y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%Y-%m-%d",
    ),
]
YEAR_FIRST = r"\d{4}-\d+-\d+"
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def time_key(
    database: Database, name: str, time_format: str | None, describe: Callable[[int], str]
) -> str:
    """SQL that sorts the table `cells` by its column `time`. One reading must fit every cell."""
    if time_format is not None:
        exact, dates = [f"try_strptime(time, {literal(time_format)})"], []
    else:
        # Decimals first: a double cannot tell nanoseconds apart.
        exact = [f"TRY_CAST(time AS {kind})" for kind in ("DECIMAL(38, 18)", "DOUBLE")]
        exact += ["TRY_CAST(replace(time, ',', '.') AS DOUBLE)", "TRY_CAST(time AS INTERVAL)"]
        exact += [
            # The first keeps nanoseconds, but would ignore a zone.
            f"TRY_CAST(regexp_extract(time, '^{YEAR_FIRST}{rest}$') AS {kind})"
            for rest, kind in (("[ T:.0-9]*", "TIMESTAMP_NS"), (".*", "TIMESTAMPTZ"))
        ]
        dates = [
            f"try_strptime(time, [{', '.join(literal(date + clock) for clock in CLOCKS)}])"
            for date in DATES
        ]
        dates.append("try_strptime(time, ['%I:%M %p', '%I:%M:%S %p'])")

    fitting, failures = [], []
    for key in exact + dates:
        failure = database.execute(
            f"SELECT rowid, time FROM cells WHERE {key} IS NULL LIMIT 1"
        ).fetchone()
        if failure is None and key in exact:
            return key
        if failure is None:
            fitting.append(key)
        else:
            failures.append(failure)
    if not fitting:
        at, cell = max(failures)
        raise ValueError(
            f"{describe(at)}, column {name!r}: cannot read {cell[:80]!r} as the others' kind of "
            "time; set time_format, such as '%d/%m/%Y %H:%M'"
        )
    for other in fitting[1:]:
        first, second = (
            f"rank() OVER (PARTITION BY episode ORDER BY {key})" for key in (fitting[0], other)
        )
        clash = database.execute(
            f"SELECT rowid, time FROM cells QUALIFY {first} != {second} ORDER BY 1 LIMIT 1"
        ).fetchone()
        if clash:
            raise ValueError(
                f"{describe(clash[0])}, column {name!r}: {clash[1]!r} could have the day or the "
                "month first, and the order of the rows depends on it; set time_format, such as "
                "'%d/%m/%Y'"
            )
    return fitting[0]
