"""The layout of a nested observation: its keys, and how many numbers each part holds."""

import json
from typing import Any

import numpy as np

from fastvfa import _core

#: A dict or a list of the parts in the order of their numbers. A part is a count or another layout.
type Layout = dict[str, Any] | list[Any] | None


def shared_layout(own: Layout, other: Layout, source: str) -> Layout:
    """Return the layout of a learner that has `own` and meets `other`, which comes from `source`.

    Different keys would mix up the numbers, so they are refused.
    """
    if own is None or not _has_keys(own):
        return other or own
    # JSON keeps the order of the keys, which is that of the numbers.
    if _has_keys(other) and json.dumps(_keyed(own)) != json.dumps(_keyed(other)):
        raise ValueError(
            f"the observations of {source} have the keys and sizes {other}, but the learner's "
            f"have {own}"
        )
    return own


def flattened(obs: Any, next_obs: Any, layout: Layout) -> tuple[Any, Any, Layout]:
    """Turn any list of dicts into rows, by the layout of the first dict, and return that too.

    `layout` describes observations that are already flat. It is dropped if they have another size.
    """
    found = _core.layout_of_rows(obs, "obs"), _core.layout_of_rows(next_obs, "next_obs")
    layout = _core.read_layout(layout)
    if isinstance(obs, np.ndarray) and obs.shape[1:] != (_size(layout or []),):
        layout = None
    layout = found[0] or found[1] or layout
    rows = _core.read_rows(obs, "obs", layout) if found[0] else obs
    if found[1]:
        next_obs = rows if next_obs is obs else _core.read_rows(next_obs, "next_obs", layout)
    return rows, next_obs, layout


def _size(part: Any) -> int:
    if isinstance(part, int):
        return part
    return sum(map(_size, part.values() if isinstance(part, dict) else part))


def _has_keys(part: Any) -> bool:
    return isinstance(part, dict) or (isinstance(part, list) and any(map(_has_keys, part)))


def _keyed(part: Any) -> Any:
    """Replace each tuple that has no keys in it by its count, as an array may stand for it."""
    if isinstance(part, dict):
        return {key: _keyed(inner) for key, inner in part.items()}
    if isinstance(part, list):
        return [*map(_keyed, part)] if _has_keys(part) else _size(part)
    return part
