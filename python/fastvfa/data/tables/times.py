"""The order that a time column puts rows in."""

from collections.abc import Callable

from fastvfa.data.tables.cells import number_in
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
MONTHS = ["%Y-%m", "%Y/%m", "%Y.%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y"]


def time_key(
    database: Database,
    name: str,
    time_format: str | None,
    decimal: str | None,
    describe: Callable[[int], str],
) -> str:
    """SQL that sorts the table `cells` by its column `time`. All readings that fit must agree."""
    failures = []
    for readings in _readings(time_format, decimal):
        unread = {
            key: database.execute(
                f"SELECT rowid, time FROM cells WHERE {key} IS NULL LIMIT 1"
            ).fetchone()
            for key in readings
        }
        failures += [failure for failure in unread.values() if failure]
        if fitting := [key for key, failure in unread.items() if not failure]:
            break
    else:
        at, cell = max(failures)
        raise ValueError(
            f"{describe(at)}, column {name!r}: cannot read {cell[:80]!r} as a time; set "
            "time_format, such as '%d/%m/%Y %H:%M'"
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
                f"{describe(clash[0])}, column {name!r}: times such as {clash[1]!r} can be read "
                "in two ways that order the rows differently; set time_format, such as "
                "'%d/%m/%Y', or for numbers set decimal"
            )
    return fitting[0]


def _readings(time_format: str | None, decimal: str | None) -> list[list[str]]:
    """Groups of rival readings, the surest first."""
    if time_format is not None:
        return [[f"try_strptime(time, {literal(time_format)})"]]
    # Integers and these timestamps keep nanoseconds, which a double would lose.
    integer = r"TRY_CAST(regexp_extract(time, '^-?\d+$') AS HUGEINT)"
    local = rf"TRY_CAST(regexp_extract(time, '^{YEAR_FIRST}[ T:.0-9]*$') AS TIMESTAMP_NS)"
    zoned = rf"TRY_CAST(regexp_extract(time, '^{YEAR_FIRST}.*$') AS TIMESTAMPTZ)"
    numbers = [number_in("time", mark) for mark in decimal or ".,"]
    recent = "CASE WHEN year({0}) BETWEEN 1900 AND 2100 THEN {0} END"
    months = [
        recent.format(f"try_strptime(time, '{month}')")
        for month in MONTHS
        if not (decimal and "." in month)
    ]
    dates = [
        f"try_strptime(time, [{', '.join(literal(date + clock) for clock in CLOCKS)}])"
        for date in DATES
    ]
    clock = "try_strptime(time, ['%I:%M %p', '%I:%M:%S %p'])"
    return [
        [integer],
        [local],
        [zoned],
        numbers + months,
        ["TRY_CAST(time AS INTERVAL)"],
        [*dates, clock],
    ]
