"""The order that a time column puts rows in."""

from collections.abc import Callable, Iterator

from fastvfa.data.tables.database import Database, literal, one_row
from fastvfa.data.tables.decimals import number_in

DATES = [
    *(f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%y", "%Y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%y", "%Y")),
    *("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y"),
    *("%b %d, %Y", "%B %d, %Y", "%Y-%m-%d"),
]
YEAR_FIRST = r"\d{4}-\d+-\d+"
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
MONTHS = ["%Y-%m", "%Y/%m", "%Y.%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y"]
# A clock, or a count of seconds since 1970, up to its microseconds, and the digits that follow.
PAST_MICROSECONDS = r"((?::\d\d|^\d{7,})[.,]\d{6})(\d+)"


def time_key(
    database: Database,
    name: str,
    time_format: str | None,
    decimal: str | None,
    describe: Callable[[int], str],
) -> str:
    """Return SQL for a key that sorts the view `texts` by its column `time`.

    If the texts can be parsed in several ways, such as day first and month first, all those ways
    must put the rows in the same order.
    """
    failures = []
    for readings in _readings(database, time_format, decimal):
        unread = {
            key: one_row(database, f"SELECT rowid, time FROM texts WHERE {key} IS NULL LIMIT 1")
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
        clash = one_row(
            database,
            f"SELECT rowid, time FROM texts QUALIFY {first} != {second} ORDER BY 1 LIMIT 1",
        )
        if clash:
            raise ValueError(
                f"{describe(clash[0])}, column {name!r}: times such as {clash[1]!r} can be read "
                "in two ways that order the rows differently; set time_format, such as "
                "'%d/%m/%Y', or for numbers set decimal"
            )
    return fitting[0]


def _readings(
    database: Database, time_format: str | None, decimal: str | None
) -> Iterator[list[str]]:
    """Yield SQL for each way to parse a time, in groups to be tried in turn.

    The ways in a group are equally likely.
    """
    # These keep nanoseconds by themselves, and are the quickest to read.
    integer = r"TRY_CAST(regexp_extract(time, '^-?\d+$') AS HUGEINT)"
    no_offset = rf"^({YEAR_FIRST}[ T:.0-9]*)(Z|\+00|\+00:?00)?$"
    utc = f"TRY_CAST(regexp_extract(time, '{no_offset}', 1) AS TIMESTAMP_NS)"
    if time_format is None:
        yield from ([integer], [utc])
    finer = f"FROM texts WHERE regexp_matches(time, '{PAST_MICROSECONDS}') LIMIT 1"
    if not one_row(database, finer):
        yield from _to_microseconds("time", time_format, decimal)
        return
    # DuckDB's other kinds of time end at microseconds, so the digits past those break their ties.
    shortened = rf"regexp_replace(time, '{PAST_MICROSECONDS}', '\1')"
    sign = r"CASE WHEN regexp_matches(time, '(^| )-\d+:') THEN '-' ELSE '' END"
    rest = f"({sign} || '0.0' || regexp_extract(time, '{PAST_MICROSECONDS}', 2))::DOUBLE"
    yield from [
        [f"CASE WHEN {key} IS NOT NULL THEN {{'most': {key}, 'rest': {rest}}} END" for key in group]
        for group in _to_microseconds(shortened, time_format, decimal)
    ]


def _to_microseconds(time: str, time_format: str | None, decimal: str | None) -> list[list[str]]:
    """The groups of readings that keep no more than microseconds of the text `time`."""
    if time_format is not None:
        return [[f"try_strptime({time}, {literal(time_format)})"]]
    zoned = rf"TRY_CAST(regexp_extract({time}, '^{YEAR_FIRST}.*$') AS TIMESTAMPTZ)"
    numbers = [number_in(time, mark) for mark in decimal or ".,"]
    recent = "CASE WHEN year({0}) BETWEEN 1900 AND 2100 THEN {0} END"
    months = [
        recent.format(f"try_strptime({time}, '{month}')")
        for month in MONTHS
        if not (decimal and "." in month)
    ]
    dates = [
        f"try_strptime({time}, [{', '.join(literal(date + clock) for clock in CLOCKS)}])"
        for date in DATES
    ]
    clock = f"try_strptime({time}, ['%I:%M %p', '%I:%M:%S %p'])"
    # pandas writes a negative duration as -1 days +23:00:00.
    duration = f"TRY_CAST(replace({time}, ' +', ' ') AS INTERVAL)"
    return [[zoned], numbers + months, [duration], [*dates, clock]]
