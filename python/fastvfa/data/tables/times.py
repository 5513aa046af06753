"""The order that a time column puts rows in."""

from collections.abc import Callable

from fastvfa.data.tables.cells import number_in
from fastvfa.data.tables.database import Database, literal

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
    """Return SQL for a key that sorts the table `cells` by its column `time`.

    If the texts can be parsed in several ways, such as day first and month first, all those ways
    must put the rows in the same order.
    """
    failures = []
    (finer,) = database.execute(
        f"SELECT bool_or(regexp_matches(time, '{PAST_MICROSECONDS}')) FROM cells"
    ).fetchone()
    for readings in _readings(time_format, decimal, finer):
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


def _readings(time_format: str | None, decimal: str | None, finer: bool) -> list[list[str]]:
    """Return SQL for each way to parse a time, in groups to be tried in turn.

    The ways in a group are equally likely. `finer` says that some time has more than microseconds.
    """
    # These keep nanoseconds by themselves, and are the quickest to read.
    integer = r"TRY_CAST(regexp_extract(time, '^-?\d+$') AS HUGEINT)"
    no_offset = rf"^({YEAR_FIRST}[ T:.0-9]*)(Z|\+00|\+00:?00)?$"
    utc = f"TRY_CAST(regexp_extract(time, '{no_offset}', 1) AS TIMESTAMP_NS)"
    exact = [[integer], [utc]] if time_format is None else []
    if not finer:
        return exact + _to_microseconds("time", time_format, decimal)
    # DuckDB's other kinds of time end at microseconds, so the digits past those break their ties.
    shortened = rf"regexp_replace(time, '{PAST_MICROSECONDS}', '\1')"
    sign = r"CASE WHEN regexp_matches(time, '(^| )-\d+:') THEN '-' ELSE '' END"
    rest = f"({sign} || '0.0' || regexp_extract(time, '{PAST_MICROSECONDS}', 2))::DOUBLE"
    return exact + [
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
