"""Putting labelled observations in the order of the columns that a learner knows."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastvfa._core import read_real_array
from fastvfa.envs.layouts import Layout


def in_order(obs: Any, names: list[str]) -> Any:
    """Return the numbers under `names`, from a data frame, a labelled row or a list of such rows.

    An observation without text labels is returned as it is.
    """
    if not is_labelled(obs, names):
        return obs
    named = zip(names, cells_by_name(obs, names), strict=True)
    columns = [read_real_array(cells, f"column {name!r}") for name, cells in named]
    return np.stack(columns, axis=-1) if columns[0].ndim else [c.item() for c in columns]


def is_labelled(obs: Any, names: list[str]) -> bool:
    """Return whether `obs` is to be read by name, rather than by position."""
    return bool(text_labels(obs)) or is_list_of_rows(obs) or _is_the_column(obs, names)


def is_list_of_rows(obs: Any) -> bool:
    is_list = isinstance(obs, list | tuple) and not hasattr(obs, "_fields")
    return is_list and len(obs) > 0 and bool(text_labels(obs[0]))


def cells_by_name(obs: Any, names: list[str]) -> list[Any]:
    """Return what a labelled `obs` holds under each name: a column, or else one cell."""
    if _is_the_column(obs, names):
        return [obs]
    rows, chosen, cells = obs if is_list_of_rows(obs) else [obs], {}, []
    for row in rows:
        if (labels := tuple(text_labels(row))) not in chosen:
            found = {name: _label_for(name, [*labels]) for name in names}
            check_distinct(found, "obs")
            chosen[labels] = [found[name] for name in names]
        by_label = row._asdict() if hasattr(row, "_asdict") else row
        cells.append([by_label[label] for label in chosen[labels]])
    return [*map(list, zip(*cells, strict=True))] if rows is obs else cells[0]


def _is_the_column(obs: Any, names: list[str]) -> bool:
    """Return whether `obs` is a series that is named as the only column is."""
    name = obs.name if len(names) == 1 and hasattr(type(obs), "to_frame") else None
    return isinstance(name, str) and plain(name) == plain(names[0])


def check_distinct(found: Mapping[str, Any], table: str) -> None:
    """Fail if two names, such as x and X, were matched to the same column of `table`."""
    first: dict[Any, str] = {}
    for name, column in found.items():
        if first.setdefault(column, name) != name:
            raise ValueError(f"{table} has only one column for both {first[column]!r} and {name!r}")


def check_column_order(names: list[str] | None, layout: Layout, named: str, keyed: str) -> None:
    """Refuse columns that are named as the keys are, but would get each other's numbers.

    For the message, `named` says what has the `names`, and `keyed` what has the `layout`.
    """
    keys = [*layout] if isinstance(layout, dict) else []
    own, theirs = [*map(plain, names or [])], [*map(plain, keys)]
    if [name for name in own if name in theirs] != [key for key in theirs if key in own]:
        raise ValueError(
            f"the columns of {named} are {names}, but the observations of {keyed} are read in the "
            f"order {keys}; learn from the columns in that order"
        )


def text_labels(obs: Any) -> list[Any]:
    """Return the labels of the columns or fields of `obs`, or nothing if none is text."""
    labels = [*obs] if isinstance(obs, Mapping) else []
    # These hold the labels of a named tuple, an Arrow table, a frame and a pandas row.
    for attribute in ("_fields", "column_names", "columns", "index"):
        if not labels and hasattr(type(obs), attribute):
            labels = [] if callable(found := getattr(obs, attribute)) else [*found]
    return labels if any(isinstance(label, str) for label in labels) else []


def tidy(name: str) -> str:
    """Return a name in one Unicode form, with a plain space between each of its words."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").split())


def plain(name: str) -> str:
    """Return a name without the differences that users do not mean, letter case among them."""
    return tidy(unicodedata.normalize("NFKC", name)).casefold()


def find_name(name: str, labels: Sequence[Any]) -> list[int]:
    """Return the positions of the labels that equal `name`, or else of the most similar ones."""
    for key in (str, tidy, plain):
        wanted = key(name)
        if found := [at for at, label in enumerate(labels) if key(str(label)) == wanted]:
            break
    return found


def _label_for(name: str, labels: list[Any]) -> Any:
    found = find_name(name, labels)
    if len(found) != 1:
        raise ValueError(
            f"obs has {len(found) or 'no'} columns named {name!r} among {labels}; the learner "
            "reads labelled observations by name, so rename them, or pass a plain array"
        )
    return labels[found[0]]
