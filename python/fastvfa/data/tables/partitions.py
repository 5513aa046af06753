"""The columns that a Hive-partitioned table keeps in the names of its folders, as in day=3."""

import datetime
import glob
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fastvfa.data.by_name import plain
from fastvfa.data.tables.columns import Columns

NULLS = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")


def partition_columns(pattern: str, paths: list[str], columns: Columns) -> list[dict[str, Any]]:
    """For each of the `paths` that `pattern` matched, the names and values that its folders give.

    The folders above the first wildcard may have nothing to do with the table, so they count only
    where the user named the column. The reward has a default name, so it is never taken from them.
    """
    named = {plain(name) for role, name in columns.all().items() if role != "reward"}
    parts = Path(os.path.abspath(os.path.expanduser(pattern))).parts
    fixed = len(parts)
    if paths != [os.path.expanduser(pattern)]:
        fixed = next((at for at, part in enumerate(parts) if glob.has_magic(part)), fixed)
    found: list[dict[str, Any]] = [{} for _ in paths]
    for path, values in zip(paths, found, strict=True):
        for depth, folder in enumerate(Path(os.path.abspath(path)).parent.parts):
            name, equals, value = map(unquote, folder.partition("="))
            if name and equals and (depth >= fixed or plain(name) in named):
                values[name] = None if value in NULLS else value
    for name in {name for values in found for name in values}:
        typed = _typed({values.get(name) for values in found})
        for values in found:
            if values.get(name) is not None:
                values[name] = typed[values[name]]
    return found


def _typed(texts: set[str | None]) -> dict[str, Any]:
    """Map each text to a number or a date if all convert without loss, or else to itself."""
    for parse in (int, float, datetime.date.fromisoformat):
        with suppress(ValueError):
            parsed = {text: parse(text) for text in texts if text is not None}
            if all(str(value) == text and len(text) < 19 for text, value in parsed.items()):
                return parsed
    return {text: text for text in texts if text is not None}
