"""Putting labelled observations in the order of the columns that a learner knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastvfa._core import read_real_array


def in_order(obs: Any, names: list[str]) -> Any:
    """A data frame, one labelled row or a list of them, by its labels. Else `obs` itself."""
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
    """Empty, if they are only numbers."""
    labels = [*obs] if isinstance(obs, Mapping) else []
    # Of a named tuple, an Arrow table, a frame, or a row of pandas.
    for attribute in ("_fields", "column_names", "columns", "index"):
        if not labels and hasattr(type(obs), attribute):
            labels = [] if callable(found := getattr(obs, attribute)) else [*found]
    return labels if any(isinstance(label, str) for label in labels) else []


def _label_for(name: str, labels: list[Any]) -> Any:
    found = [label for label in labels if label == name] or [
        label for label in labels if str(label).strip().casefold() == name.strip().casefold()
    ]
    if len(found) != 1:
        raise ValueError(
            f"obs has {len(found) or 'no'} columns named {name!r} among {labels}; the learner "
            "reads labelled observations by name, so rename them, or pass a plain array"
        )
    return found[0]
