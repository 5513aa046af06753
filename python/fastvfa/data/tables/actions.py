"""The actions of a log, as numbers."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastvfa._arguments import Integers
from fastvfa.data.by_name import plain
from fastvfa.data.cell_values import dictionary_indices
from fastvfa.data.tables.arrow import Array
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.decimals import number_in
from fastvfa.data.tables.sources import natural_order

MOST_ACTIONS = 1000
FEW_ACTIONS, MANY_ACTIONS, FEW_ROWS_EACH = 10, 50, 3
ROUND_IT = "expected discrete actions, so round them to a few levels"


class Actions(NamedTuple):
    names: list[str] | None
    span: range
    numbers: dict[str | int, int]  # of the cells that the log holds

    def of(self, cells: Array) -> Integers:
        """Return the number of each cell of an Arrow dictionary. An empty one gets 0."""
        numbers = [self.numbers.get(cell, 0) for cell in cells.dictionary.to_pylist()]
        return np.array(numbers, np.int64).take(dictionary_indices(cells))


def number_actions(
    database: Database, columns: Columns, names: Sequence[str] | None, renumber: bool
) -> Actions:
    """Give a number to each spelling of an action in `cells`.

    Whole numbers stand for themselves, unless they have gaps and `renumber` is set, or they are not
    the positions of the mask's columns. Anything else is a name, whatever its letter case.
    """
    column = columns.action
    values = " ".join(f"WHEN '{mark}' THEN {number_in('action::VARCHAR', mark)}" for mark in ".,")
    found = database.execute(
        f"SELECT action::VARCHAR, min(CASE action_mark {values} END), action, sum(n) FROM (SELECT "
        "action, action_mark, count(*) AS n FROM cells WHERE action IS NOT NULL GROUP BY ALL) "
        f"GROUP BY action ORDER BY 4 DESC, 1 LIMIT {MOST_ACTIONS + 1}"
    ).fetchall()
    spellings = {spelling: value for spelling, value, *_ in found}
    if len(spellings) > MOST_ACTIONS:
        raise ValueError(
            f"column {column!r} has over {MOST_ACTIONS} different values, so it looks continuous; "
            + ROUND_IT
        )
    if names is None:  # A mask may have a column for an action that was never taken.
        spellings |= {key: None for key in columns.mask_actions or () if key not in spellings}
    meanings = {spelling: meaning_of(spelling, value) for spelling, value in spellings.items()}
    if names is None and not columns.masks:
        _check_discrete(column, {*meanings.values()}, sum(count for *_, count in found))
    numeric = [meaning for meaning in meanings.values() if isinstance(meaning, float)]
    whole = [int(number) for number in numeric if number.is_integer() and abs(number) < 1e15]
    span = range(min(whole, default=0), max(whole, default=0) + 1)
    if columns.masks:
        keeps_numbers = span.start == 0 and span.stop <= len(columns.masks)
        span = range(len(columns.masks))
    else:
        keeps_numbers = not (renumber and len(span) > len(set(whole)))
    if names is None and len(whole) == len(spellings) and keeps_numbers:
        numbers = dict(zip(spellings, whole, strict=True))
    else:
        if names is None:
            usual = {meaning: spelling for spelling, meaning in reversed(meanings.items())}
            names = [usual[meaning] for meaning in sorted(usual, key=label_order)]
        names = [str(name) for name in names]
        places = {meaning_of(name, spellings.get(name)): at for at, name in enumerate(names)}
        for spelling, meaning in meanings.items():
            if meaning not in places:
                raise ValueError(
                    f"column {column!r} has the action {spelling!r}; expected one of {names}"
                )
        numbers = {spelling: places[meaning] for spelling, meaning in meanings.items()}
        span = range(len(names))
    of_cells = {cell: numbers[spelling] for spelling, _, cell, _ in found}
    return Actions(None if names is None else list(names), span, of_cells)


def _check_discrete(column: str | None, meanings: set[float | str], rows: int) -> None:
    """Refuse fractions that seldom repeat, and warn of other numbers that could be a quantity."""
    # A continuous action is often logged as a vector, even if it has one element.
    numbers = [str(x) for x in meanings if isinstance(x, float) or re.match(r"(\w+\()?[\[(]", x)]
    has_fractions = any(re.search(r"\.\d*[1-9](?!\d*e\+)|e-", number) for number in numbers)
    are_rare = rows < FEW_ROWS_EACH * len(numbers)
    cause = (
        f"column {column!r} has {len(numbers):,} different values in {rows:,} rows, so it looks "
        f"continuous; {ROUND_IT}"
    )
    if len(numbers) > FEW_ACTIONS and has_fractions and are_rare:
        raise ValueError(cause)
    if len(numbers) > MANY_ACTIONS and (has_fractions or are_rare):
        warnings.warn(cause, stacklevel=2)


def meaning_of(spelling: str, value: float | None = None) -> float | str:
    """Return what identifies an action: its number if it spells one, or else its plain name.

    `value` is the spelling read with the file's own decimal mark, if that gave a number.
    """
    try:
        number = float(spelling) if value is None else value
    except ValueError:
        return plain(spelling)
    return number if number == number else spelling.casefold()


def label_order(label: float | str) -> tuple[float, list[tuple[str, int]]]:
    """Return a sort key that puts numbers first, by their value, and then names."""
    meaning = label if isinstance(label, float) else meaning_of(label)
    return (meaning, []) if isinstance(meaning, float) else (float("inf"), natural_order(meaning))
