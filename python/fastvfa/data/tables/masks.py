"""Which of a table's flag columns says that which action was allowed."""

import re
import warnings
from collections.abc import Sequence

from fastvfa.data.by_name import plain
from fastvfa.data.tables.actions import meaning_of
from fastvfa.data.tables.columns import Columns

BY_MAPPING = "give mask as a mapping from each action to its column"


def mask_order(columns: Columns, actions: Sequence[str], is_users_order: bool) -> list[int]:
    """For each of the actions, return the position of its column in `columns.masks`.

    `is_users_order` says that the user chose the order of the actions, and so knows it.
    """
    flags, meanings = columns.masks, [meaning_of(action) for action in actions]
    if columns.mask_actions is not None:
        keys = [meaning_of(action) for action in columns.mask_actions]
        if len(keys) != len(meanings) or {*keys} != {*meanings}:
            raise ValueError(
                f"mask has the actions {columns.mask_actions}; expected each of {[*actions]} once"
            )
        return [keys.index(meaning) for meaning in meanings]
    if len(flags) != len(actions):
        raise ValueError(
            f"mask has {len(flags)} columns, but the actions are {[*actions]}; give one for each, "
            f"or {BY_MAPPING}"
        )
    # Columns such as can_call and can_email show their own order. Numbers show it only if every
    # action has one, since the columns of the actions 0 and 1 may be called ok1 and ok2.
    named = [_action_named_in(flag, actions) for flag in flags]
    are_words = not all(isinstance(meaning, float) for meaning in meanings)
    unnamed = [action for action in range(len(actions)) if action not in named]
    if len(unnamed) == named.count(None) <= are_words:
        return [named.index(action if action in named else None) for action in range(len(actions))]
    pairs = dict(zip(actions, flags, strict=True))
    if are_words and any(action not in (None, at) for at, action in enumerate(named)):
        raise ValueError(
            f"mask does not seem to be in the order of the actions, {pairs}; {BY_MAPPING}"
        )
    if are_words and not is_users_order:
        warnings.warn(f"mask is read as {pairs}; to be sure of it, {BY_MAPPING}", stacklevel=2)
    return list(range(len(flags)))


def _action_named_in(column: str, actions: Sequence[str]) -> int | None:
    """Return the action with the longest name that is part of the column's, unless several tie."""
    lengths = [len(words) * (words in _words(column)) for words in map(_words, actions)]
    longest = max(lengths)
    return lengths.index(longest) if longest and lengths.count(longest) == 1 else None


def _words(name: str) -> str:
    spaced = plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return " ".join(["", *(re.findall(r"[^\W\d_]+|\d+", spaced) or [spaced]), ""])
