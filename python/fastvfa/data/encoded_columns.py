"""How one column of a table becomes one or more dimensions of the observation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, floats, instance_of
from fastvfa.data import cell_values

type Flags = NDArray[np.bool_]


class NumberColumn:
    """A number in each cell, or with `elements`, a vector of them."""

    def __init__(
        self, name: str, fill: Any, elements: Sequence[str] | None = None, marks_empty: bool = False
    ) -> None:
        self.name = name
        self.elements = None if elements is None else _texts(elements, "elements") or None
        self.marks_empty = _core.read_flag(marks_empty, "marks_empty")
        self.fill = floats(fill, "fill")
        shape = (len(self.elements),) if self.elements else ()
        if self.fill.shape != shape or not np.isfinite(self.fill).all():
            raise ValueError(
                f"the fill of column {name!r} is {fill!r}; expected finite numbers of shape {shape}"
            )
        self.names = [name + element for element in self.elements or [""]]
        self.names += [f"{name} is empty"] * self.marks_empty

    def settings(self) -> dict[str, Any]:
        optional = {"elements": self.elements, "marks_empty": self.marks_empty}
        return {"name": self.name, "fill": self.fill.tolist()} | {
            key: value for key, value in optional.items() if value
        }

    def numbers(self, cells: Any) -> Floats:
        """Return a row of numbers for each cell, with NaN where one is missing."""
        if self.elements:
            return cell_values.read_vectors(cells, self.elements)
        return cell_values.read_numbers(cells)[:, None]

    def encode(self, cells: Any, out: Floats) -> Flags:
        """Write the cells' dimensions into `out`, and return which cells the log had no like of."""
        numbers = self.numbers(cells)
        gaps = np.isnan(numbers)
        empty: Flags = np.asarray(gaps.any(axis=1))
        out[:, : self.fill.size] = np.where(gaps, self.fill, numbers) if empty.any() else numbers
        if self.marks_empty:
            out[:, -1] = empty
            return np.zeros_like(empty)
        return empty

    def decode(self, values: Floats) -> Floats:
        """Return the numbers that gave these dimensions, with NaN for those that were filled in."""
        numbers = values[:, : self.fill.size]
        if self.marks_empty:
            numbers = np.where((values[:, -1:] != 0) & (numbers == self.fill), np.nan, numbers)
        return numbers if self.elements else numbers[:, 0]


class CategoryColumn:
    """A name in each cell, which becomes its position among `categories`."""

    elements = None

    def __init__(self, name: str, fill: str, categories: Sequence[str]) -> None:
        self.name, self.names, self.categories = name, [name], _texts(categories, "categories")
        keys = [cell_values.category_key(category) for category in self.categories]
        self._codes = {key: code for code, key in enumerate(keys)}
        if len(self._codes) < len(keys) or not (isinstance(fill, str) and fill in self.categories):
            raise ValueError(
                f"the categories of column {name!r} must all differ, and include its fill {fill!r}"
            )
        self.fill = self.categories.index(fill)
        # NA may be North America, so it is a category. But pandas reads it as an empty cell, so
        # each way to spell one stands in for those that the log lacks.
        blanks = ("", *cell_values.MISSING_LABEL)
        for code in [self._codes[key] for key in blanks if key in self._codes][:1]:
            self._codes = dict.fromkeys(blanks, code) | self._codes

    def settings(self) -> dict[str, Any]:
        fill = self.categories[self.fill]
        return {"name": self.name, "fill": fill, "categories": self.categories}

    def encode(self, cells: Any, out: Floats) -> Flags:
        """Write the cells' codes into `out`, and return which cells the log had no like of."""
        if hasattr(cells, "dictionary") and not cells.indices.null_count:  # of Arrow
            codes = self._codes_of(cells.dictionary).take(cell_values.dictionary_indices(cells))
        else:
            codes = self._codes_of(cells)
        out[:, 0] = np.where(codes < 0, self.fill, codes)
        return codes < 0

    def _codes_of(self, cells: Any) -> Floats:
        return cell_values.map_cells(self._code, cell_values.as_list(cells), "a name or a number")

    def _code(self, cell: Any) -> int:
        return self._codes.get(cell_values.category_key(cell), -1)

    def decode(self, values: Floats) -> NDArray[np.object_]:
        self.check_codes(values[:, 0])
        return np.array(self.categories, object).take(values[:, 0].astype(np.intp))

    def check_codes(self, codes: Floats) -> None:
        if len(wrong := codes[~np.isin(codes, range(len(self.categories))) & ~np.isnan(codes)]):
            raise ValueError(
                f"obs has {wrong[0]:g} for column {self.name!r}, but an array of numbers holds "
                f"codes from 0 to {len(self.categories) - 1}; to give the table's own values, pass "
                "a data frame or a dict"
            )


type EncodedColumn = NumberColumn | CategoryColumn


def read_column(settings: Mapping[str, Any]) -> EncodedColumn:
    """Build a column from an entry of `ObsEncoding`'s `layout`."""
    keys = {*instance_of(settings, Mapping, "each entry of layout", "a dict")}  # type: ignore[type-abstract]
    optional = {"categories"} if "categories" in keys else {"elements", "marks_empty"}
    if keys - optional != {"name", "fill"}:
        raise ValueError(
            f"an entry of layout has the keys {[*settings]}; expected name and fill, and perhaps "
            "categories, or else elements and marks_empty"
        )
    instance_of(settings["name"], str, "a name in layout", "a text")
    return CategoryColumn(**settings) if "categories" in keys else NumberColumn(**settings)


def _texts(value: Any, name: str) -> list[str]:
    if not (isinstance(value, list | tuple) and all(isinstance(text, str) for text in value)):
        raise TypeError(f"{name} must be a list of texts, got {value!r}")
    return [*map(str, value)]
