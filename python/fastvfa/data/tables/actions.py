"""The actions of a log, as numbers."""

from collections.abc import Sequence

from fastvfa.data.by_name import plain
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.sources import natural_order

MOST_ACTIONS = 1000


def number_actions(
    database: Database, column: str, names: Sequence[str] | None, renumber: bool
) -> tuple[list[str] | None, range]:
    """Fill the table `actions` with each spelling's number. Returns the names and the numbers.

    Whole numbers stand for themselves, unless they have gaps and `renumber` is set. Anything else
    is a name, whatever its letter case.
    """
    query = (
        "SELECT action, min(action_value) FROM cells WHERE action IS NOT NULL GROUP BY 1 "
        f"ORDER BY count(*) DESC, 1 LIMIT {MOST_ACTIONS + 1}"
    )
    spellings = dict(database.execute(query).fetchall())
    if len(spellings) > MOST_ACTIONS:
        raise ValueError(
            f"column {column!r} has over {MOST_ACTIONS} different values; expected discrete actions"
        )
    meanings = {spelling: _meaning(spelling, value) for spelling, value in spellings.items()}
    numeric = [meaning for meaning in meanings.values() if isinstance(meaning, float)]
    whole = [int(number) for number in numeric if number.is_integer() and abs(number) < 1e15]
    span = range(min(whole, default=0), max(whole, default=0) + 1)
    has_gaps = len(span) > len(set(whole))
    if names is None and len(whole) == len(spellings) and not (renumber and has_gaps):
        numbers = dict(zip(spellings, whole, strict=True))
    else:
        if names is None:
            usual = {meaning: spelling for spelling, meaning in reversed(meanings.items())}
            names = [usual[meaning] for meaning in sorted(usual, key=_order)]
        names = [str(name) for name in names]
        places = {_meaning(name, spellings.get(name)): number for number, name in enumerate(names)}
        for spelling, meaning in meanings.items():
            if meaning not in places:
                raise ValueError(
                    f"column {column!r} has the action {spelling!r}; expected one of {names}"
                )
        numbers = {spelling: places[meaning] for spelling, meaning in meanings.items()}
        span = range(len(names))
    pairs = "SELECT unnest($1::VARCHAR[]) AS action, unnest($2::BIGINT[]) AS number"
    database.execute(f"CREATE TABLE actions AS {pairs}", [list(numbers), list(numbers.values())])
    return None if names is None else list(names), span


def _meaning(spelling: str, value: float | None) -> float | str:
    """Return what identifies an action: its number if it spells one, or else its plain name.

    `value` is the spelling read with the file's own decimal mark, if that gave a number.
    """
    try:
        number = float(spelling) if value is None else value
    except ValueError:
        return plain(spelling)
    return number if number == number else spelling.casefold()


def _order(meaning: float | str) -> tuple[float, list[tuple[str, int]]]:
    return (meaning, []) if isinstance(meaning, float) else (float("inf"), natural_order(meaning))
