"""Working out how to encode a log's observations, from the cells that its columns hold."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np

from fastvfa._arguments import Floats
from fastvfa.data import cell_values
from fastvfa.data.by_name import tidy
from fastvfa.data.cell_values import MISSING_LABEL, CellError
from fastvfa.data.tables.actions import label_order
from fastvfa.data.tables.cells import IF_NAMES

MEDIAN_ROWS = 100_000  # a larger log's medians come from a sample of about this size


class CategoryTally:
    """Counts the spellings in a column of categories, which it takes as an Arrow dictionary."""

    def __init__(self) -> None:
        self._counts: Counter[str | None] = Counter()

    def add(self, cells: Any) -> None:
        counts = np.bincount(cell_values.dictionary_indices(cells), minlength=len(cells.dictionary))
        found = zip(cells.dictionary.to_pylist(), counts.tolist(), strict=True)
        self._counts.update({cell: count for cell, count in found if count})

    def layout(self) -> dict[str, Any]:
        """Name each category by its usual spelling, and sort them with the empty one last."""
        names: dict[str, str] = {}
        totals: Counter[str] = Counter()
        for cell, count in sorted(self._counts.items(), key=lambda x: (-x[1], x[0] or "")):
            key = cell_values.category_key(cell)
            # pandas turns a column of integers into floats if any is missing.
            names.setdefault(key, re.sub(r"^(-?\d+)\.0$", r"\1", tidy(cell or "")))
            totals[key] += count
        keys = sorted(names, key=lambda key: (key in ("", *MISSING_LABEL), label_order(key), key))
        return {
            "fill": names[max(keys, key=totals.__getitem__)],
            "categories": [*map(names.get, keys)],
        }


class NumberTally:
    """Finds the medians of a column of numbers or vectors, and whether any is missing."""

    def __init__(self, rows: int, elements: list[str] | None) -> None:
        self._elements, self._share = elements, MEDIAN_ROWS / max(rows, 1)
        self._sample: list[Floats] = []
        self._has_gaps = False
        self.is_filled = False

    def add(self, cells: Any) -> None:
        if self._elements:
            numbers = cell_values.read_vectors(cells, self._elements)
        else:
            numbers = cell_values.read_numbers(cells)[:, None]
        if (gaps := np.isnan(numbers)).any():
            self._has_gaps, numbers = True, numbers[~gaps.all(axis=1)]
        if self._share < 1 and len(numbers):
            size = math.ceil(self._share * len(numbers))
            numbers = numbers[np.random.default_rng(0).integers(len(numbers), size=size)]
        self._sample.append(numbers)
        self.is_filled |= len(numbers) > 0

    def layout(self) -> dict[str, Any]:
        fill = [_median(numbers) for numbers in np.concatenate(self._sample).T]
        layout = {"fill": fill if self._elements else fill[0], "elements": self._elements}
        return layout | {"marks_empty": self._has_gaps}


def _median(numbers: Floats) -> float:
    """That of whole numbers is whole too, so that they can still be the states of a table."""
    numbers = numbers[~np.isnan(numbers)]
    median = float(np.median(numbers)) if len(numbers) else 0.0
    return float(math.floor(median)) if (numbers == np.floor(numbers)).all() else median


def usual_elements(cells: list[Any]) -> list[str]:
    """Return the elements of the commonest length of vector, or every key of any struct."""
    found = Counter(tuple(cell_values.elements_of(cell)) for cell in cells)
    if not (usual := next((elements for elements, _ in found.most_common() if elements), None)):
        raise CellError(0, cells[0], f"a vector of numbers{IF_NAMES}")
    if usual[0].startswith("["):
        return list(usual)
    paths = {path for elements in found for path in elements if path.startswith(".")}
    # A part that is null in one struct may hold several numbers in another.
    outer = {path[: mark.start()] for path in paths for mark in re.finditer(r"[.\[]", path)}
    return sorted(paths - outer, key=lambda path: re.sub(r"\[(\d+)", _padded, path))


def _padded(index: re.Match[str]) -> str:
    return f"[{index[1]:0>9}"
