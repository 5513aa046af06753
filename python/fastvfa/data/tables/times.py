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
LOCAL = f"{YEAR_FIRST}[ T:.0-9]*"
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
MONTHS = ["%Y-%m", "%Y/%m", "%Y.%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y"]
# A clock, or a count of seconds since 1970, up to its microseconds, and the digits that follow.
PAST_MICROSECONDS = r"((?::\d\d|^\d{7,})[.,]\d{6})(\d+)"


def parse_times(
    database: Database,
    name: str,
    time_format: str | None,
    decimal: str | None,
    describe: Callable[[int], str],
) -> str:
    """Parse the column `time` of the view `texts`. Return a table of each row's episode and time.

    If the texts can be parsed in several ways, such as day first and month first, all those ways
    must put the rows in the same order.
    """
    failures = []
    for readings in _readings(database, time_format, decimal):
        unread = {
            f"times{at}": _parse(database, key, f"times{at}") for at, key in enumerate(readings)
        }
        failures += [place for place in unread.values() if place is not None]
        if fitting := [table for table, place in unread.items() if place is None]:
            break
    else:
        at, cell = max(failures), _text(database, max(failures))
        raise ValueError(
            f"{describe(at)}, column {name!r}: cannot read {cell[:80]!r} as a time; set "
            "time_format, such as '%d/%m/%Y %H:%M'"
        )
    for other in fitting[1:]:
        first, second = (
            f"rank() OVER (PARTITION BY a.episode ORDER BY {table}.time)" for table in "ab"
        )
        both = f"{fitting[0]} AS a POSITIONAL JOIN {other} AS b"
        query = f"SELECT a.rowid FROM {both} QUALIFY {first} != {second} ORDER BY 1 LIMIT 1"
        clash = one_row(database, query)
        if clash:
            text = _text(database, clash[0])
            raise ValueError(
                f"{describe(clash[0])}, column {name!r}: times such as {text!r} can be read "
                "in two ways that order the rows differently; set time_format, such as "
                "'%d/%m/%Y', or for numbers set decimal"
            )
    return fitting[0]


def _parse(database: Database, key: str, table: str) -> int | None:
    """Fill `table`, or return the rowid of the first time that this SQL cannot read."""
    # Parsing is slow, and a wrong reading usually fails at once.
    query = f"SELECT min(rowid) FROM texts WHERE rowid < 200 AND {key} IS NULL"
    place: int | None = one_row(database, query)[0]
    if place is None:
        database.execute(
            f"CREATE OR REPLACE TABLE {table} AS SELECT episode, {key} AS time FROM texts"
        )
        (place,) = one_row(database, f"SELECT min(rowid) FROM {table} WHERE time IS NULL")
    return place


def _text(database: Database, place: int) -> str:
    return str(one_row(database, f"SELECT time FROM texts WHERE rowid = {place}")[0])


def _readings(
    database: Database, time_format: str | None, decimal: str | None
) -> Iterator[list[str]]:
    """Yield SQL for each way to parse a time, in groups to be tried in turn.

    The ways in a group are equally likely.
    """
    # These keep nanoseconds by themselves, and are the quickest to read.
    integer = r"TRY_CAST(regexp_extract(time, '^-?\d+$') AS HUGEINT)"
    no_offset = rf"^({LOCAL})(Z|\+00|\+00:?00)?$"
    utc = (  # Matching is several times as fast as extracting.
        f"TRY_CAST(CASE WHEN regexp_full_match(time, '{LOCAL}') THEN time ELSE "
        f"regexp_extract(time, '{no_offset}', 1) END AS TIMESTAMP_NS)"
    )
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
