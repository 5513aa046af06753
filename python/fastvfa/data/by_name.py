"""Putting labelled observations in the order of the columns that a learner knows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastvfa._core import read_real_array


def in_order(obs: Any, names: list[str]) -> Any:
    """Return the values under `names`, from a data frame, a labelled row or a list of such rows.

    An observation without text labels is returned as it is.
    """
    if labels := text_labels(obs):
        by_label = obs._asdict() if isinstance(obs, tuple) else obs  # type: ignore[attr-defined]
        found = {name: _label_for(name, labels) for name in names}
        check_distinct(found, "obs")
        columns = [read_real_array(by_label[found[name]], f"column {name!r}") for name in names]
        return np.stack(columns, axis=-1) if columns[0].ndim else [c.item() for c in columns]
    if isinstance(obs, list | tuple) and obs and text_labels(obs[0]):
        return [in_order(row, names) for row in obs]
    return obs


def check_distinct(found: Mapping[str, Any], table: str) -> None:
    """Fail if two names, such as x and X, were matched to the same column of `table`."""
    first: dict[Any, str] = {}
    for name, column in found.items():
        if first.setdefault(column, name) != name:
            raise ValueError(f"{table} has only one column for both {first[column]!r} and {name!r}")


def text_labels(obs: Any) -> list[Any]:
    """Return the labels of the columns or fields of `obs`, or nothing if none is text."""
    labels = [*obs] if isinstance(obs, Mapping) else []
    # These hold the labels of a named tuple, an Arrow table, a frame and a pandas row.
    for attribute in ("_fields", "column_names", "columns", "index"):
        if not labels and hasattr(type(obs), attribute):
            labels = [] if callable(found := getattr(obs, attribute)) else [*found]
    return labels if any(isinstance(label, str) for label in labels) else []


def plain(name: str) -> str:
    """Return a name without the differences that users do not mean: case and extra spaces."""
    return " ".join(name.split()).casefold()


def find_name(name: str, labels: Sequence[Any]) -> list[int]:
    """Return the positions of the labels that equal `name`, or else of those whose `plain` does."""
    exact = [at for at, label in enumerate(labels) if label == name]
    return exact or [at for at, label in enumerate(labels) if plain(str(label)) == plain(name)]


def _label_for(name: str, labels: list[Any]) -> Any:
    found = find_name(name, labels)
    if len(found) != 1:
        raise ValueError(
            f"obs has {len(found) or 'no'} columns named {name!r} among {labels}; the learner "
            "reads labelled observations by name, so rename them, or pass a plain array"
        )
    return labels[found[0]]
