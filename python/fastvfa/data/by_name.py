"""Putting labelled observations in the order of the columns that a learner knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def in_order(obs: Any, names: list[str]) -> Any:
    """A data frame, a row of one, a dict or a list of dicts, by its labels. Else `obs` itself."""
    if isinstance(obs, list):
        return [in_order(row, names) for row in obs] if obs and isinstance(obs[0], Mapping) else obs
    labels = _labels(obs)
    if not any(isinstance(label, str) for label in labels):
        return obs
    columns = [np.asarray(obs[_label_for(name, labels)]) for name in names]
    return np.stack(columns, axis=-1) if columns[0].ndim else [c.item() for c in columns]


def _labels(obs: Any) -> list[Any]:
    if isinstance(obs, Mapping):
        return [*obs]
    for attribute in ("column_names", "columns", "index"):  # Arrow, a frame, a pandas row
        if hasattr(type(obs), attribute) and not callable(labels := getattr(obs, attribute)):
            return [*labels]
    return []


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
