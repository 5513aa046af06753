"""How the columns of a table become the numbers of an observation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, floats, integers
from fastvfa.data import cell_values
from fastvfa.data.by_name import cells_by_name, is_labelled, is_list_of_rows, tidy
from fastvfa.data.cell_values import CellError, has_parts
from fastvfa.data.encoded_columns import CategoryColumn, Flags, NumberColumn, read_column
from fastvfa.saving import Saveable


class ObsEncoding(Saveable):
    """How the columns of a table become the numbers of an observation.

    `Transitions.from_table` makes one, and a learner keeps that of its data, so that it can read
    new rows in the same way. A column of numbers is one dimension, a column of categories is one
    dimension of codes from 0, and a column of vectors is one for each element. If numbers were
    missing in the log, one more dimension is 1 where the cell is empty.

    Parameters
    ----------
    layout : sequence of dict
        For each column, its ``"name"`` and its ``"fill"``: what stands in for an empty cell or an
        unseen value. A column of categories also has ``"categories"``, their names in the order of
        their codes. A column of vectors has ``"elements"``, such as ``["[0]", "[1]"]`` or
        ``[".x", ".y"]``. With ``"marks_empty": True``, numbers or vectors get the extra dimension.
    scalar : bool, default False
        Whether an observation of one dimension is a number, rather than an array of one.

    Examples
    --------
    >>> import fastvfa as fv
    >>> plan = {"name": "plan", "fill": "basic", "categories": ["basic", "pro"]}
    >>> encoding = fv.ObsEncoding([plan, {"name": "spend", "fill": 7.5, "marks_empty": True}])
    >>> encoding.names
    ['plan', 'spend', 'spend is empty']
    >>> values, unknown = encoding.encode({"spend": [2, None], "plan": ["Pro", "gold"]})
    >>> values.tolist()
    [[1.0, 2.0, 0.0], [0.0, 7.5, 1.0]]
    >>> unknown.tolist()
    [[False, False], [True, False]]
    """

    _parts: list[NumberColumn | CategoryColumn]
    _spans: list[slice]
    _shape: tuple[int, ...]  # of one observation
    _is_plain: bool  # whether each dimension is just the number in its column

    def __init__(self, layout: Sequence[Mapping[str, Any]], *, scalar: bool = False) -> None:
        if not isinstance(layout, list | tuple) or not layout:
            raise TypeError(f"layout must be a list with a dict for each column, got {layout!r}")
        self._parts = [read_column(column) for column in layout]
        ends = np.cumsum([0, *(len(part.names) for part in self._parts)]).tolist()
        self._spans = [*map(slice, ends[:-1], ends[1:], strict=True)]
        scalar = _core.read_flag(scalar, "scalar") and ends[-1] == 1
        self._shape = () if scalar else (ends[-1],)
        self._settings = {"layout": [part.settings() for part in self._parts], "scalar": scalar}
        self._is_plain = all(len(column) == 2 for column in self._settings["layout"])

    @classmethod
    def of_numbers(cls, names: Sequence[str], fills: ArrayLike) -> ObsEncoding:
        """Make the encoding of columns that each hold one number.

        Parameters
        ----------
        names : sequence of str
            The columns.
        fills : array_like of shape (n_columns,)
            What stands in for an empty cell of each.

        Returns
        -------
        ObsEncoding
            An encoding with one dimension for each column.
        """
        numbers = floats(fills, "fills")
        if isinstance(names, str) or not has_parts(names) or numbers.shape != (len(names),):
            raise ValueError(f"names is {names!r}; expected a list, with one for each of fills")
        return cls([{"name": n, "fill": fill} for n, fill in zip(names, numbers, strict=True)])

    @property
    def columns(self) -> list[str]:
        """The names of the table's columns."""
        return [part.name for part in self._parts]

    @property
    def sources(self) -> list[int]:
        """For each dimension, the position of its column in `columns`."""
        return [at for at, part in enumerate(self._parts) for _ in part.names]

    @property
    def names(self) -> list[str]:
        """A name for each dimension, such as ``tank[0]`` or ``spend is empty``."""
        return [name for part in self._parts for name in part.names]

    @property
    def categories(self) -> list[list[str] | None]:
        """For each dimension, its categories in the order of their codes, or None for a quantity.

        The category of the empty cells is named ``""``.
        """
        return [
            list(part.categories) if isinstance(part, CategoryColumn) else None
            for part in self._parts
            for _ in part.names
        ]

    def subset(self, column_indices: Sequence[int]) -> ObsEncoding:
        """Return the encoding of just some of the columns.

        Parameters
        ----------
        column_indices : sequence of int
            Positions in `columns`, at least one.

        Returns
        -------
        ObsEncoding
            An encoding that needs only those columns, and gives their dimensions in that order.
        """
        chosen, layout = integers(column_indices, "column_indices"), self._settings["layout"]
        if chosen.ndim != 1 or not len(chosen) or not np.isin(chosen, range(len(layout))).all():
            expected = f"expected a list of one or more from 0 to {len(layout) - 1}"
            raise ValueError(f"column_indices is {chosen}; {expected}")
        return ObsEncoding([layout[at] for at in chosen], scalar=not self._shape)

    def encode(self, obs: Any) -> tuple[Floats, Flags]:
        """Turn one row or many into observations.

        Parameters
        ----------
        obs : table, row or array_like
            A data frame, a dict of columns, a labelled row or a list of such rows is read by name.
            An array is read by position. If it holds only numbers, one for each dimension, they
            are taken as already encoded. Otherwise it holds a cell for each column.

        Returns
        -------
        values : ndarray of shape (n_dimensions,) or (n, n_dimensions)
            The observations, laid out as the ``obs`` of the transitions are. So if those are
            scalars, there is no last axis.
        unknown : ndarray of bool of shape (n_columns,) or (n, n_columns)
            Which cells hold a category that the log lacked, or are empty although none of that
            column was in the log. The column's commonest category or median stands in for them.

        Raises
        ------
        ValueError
            If a column is missing, or a cell is not the number or vector that its column needs.
        """
        if is_labelled(obs, self.columns):
            cells = cells_by_name(obs, self.columns)
            is_table = hasattr(type(obs), "columns") or is_list_of_rows(obs)
            return self._encode_cells(cells, is_table or self._are_columns(cells))
        array = _as_array(obs)
        width, count = self._spans[-1].stop, len(self._parts)
        if array.dtype != object and (batch := _batch_shape(array, width)) is not None:
            return self._as_encoded(array.reshape(-1, width), batch)
        if count == 1 and self._parts[0].elements:
            cells = [array[:, 0] if array.shape[1:] == (1,) else array[()]]
            return self._encode_cells(cells, self._are_columns(cells))
        if (batch := _batch_shape(array, count)) is None:
            raise ValueError(
                f"obs has shape {array.shape}; expected a cell for each of the columns "
                f"{self.columns}, or a number for each of their {width} dimensions"
            )
        return self._encode_cells([*array.reshape(*batch, count).T], bool(batch))

    def _are_columns(self, cells: list[Any]) -> bool:
        """Return whether these are whole columns, rather than the cells of one row."""
        for part, cell in zip(self._parts, cells, strict=True):
            if not part.elements:
                return has_parts(cell)
        first, width = cells[0], len(self._parts[0].elements or ())
        if not has_parts(first) or isinstance(first, Mapping):
            return False
        # An item of a column is a whole vector, and an item of a vector is only a part of one.
        for item in (item for item in first if not cell_values.is_empty(item)):
            is_cell = isinstance(item, str | Mapping)
            return is_cell or len(cell_values.elements_of(item)) == width
        return len(first) != width or hasattr(first, "to_frame")

    def _encode_cells(self, cells: list[Any], is_batch: bool) -> tuple[Floats, Flags]:
        columns = cells if is_batch else [[cell] for cell in cells]
        for part, column in zip(self._parts, columns, strict=True):
            if not has_parts(column) or len(column) != len(columns[0]):
                raise ValueError(f"column {part.name!r} of obs differs in length from the first")
        values, unknown = self._encode_columns(columns, lambda row: f"row {row}")
        values = values.reshape(-1, *self._shape)
        return (values, unknown) if is_batch else (values[0, ...], unknown[0])

    def _encode_columns(
        self, columns: Sequence[Any], describe: Callable[[int], str]
    ) -> tuple[Floats, Flags]:
        """Encode whole columns as a matrix. `describe` names a row, given its position."""
        values = np.empty((len(columns[0]), self._spans[-1].stop), order="F")
        unknown = np.empty((len(values), len(columns)), bool, order="F")
        for at, (part, span) in enumerate(zip(self._parts, self._spans, strict=True)):
            try:
                unknown[:, at] = part.encode(columns[at], values[:, span])
            except CellError as error:
                raise ValueError(f"{describe(error.row)}, column {part.name!r}: {error}") from None
        return np.ascontiguousarray(values), unknown

    def _as_encoded(self, numbers: Any, batch: tuple[int, ...]) -> tuple[Floats, Flags]:
        """Check numbers that are already encoded, and fill in any NaN as an empty cell."""
        values = numbers.astype(float)
        unknown = np.zeros((len(values), len(self._parts)), bool)
        has_gaps = np.isnan(values).any()
        for at, (part, span) in enumerate(zip(self._parts, self._spans, strict=True)):
            if isinstance(part, CategoryColumn):
                part.check_codes(values[:, span.start])
            if has_gaps and (gaps := np.isnan(values[:, span]).any(axis=1)).any():
                filled = np.empty((1, len(part.names)))
                unknown[gaps, at] = part.encode([None], filled)
                values[gaps, span] = filled
        return values.reshape((*batch, *self._shape)), unknown.reshape(*batch, len(self._parts))

    def _renamed(self, names: Sequence[str]) -> ObsEncoding:
        """Return the same encoding for columns that have other names."""
        if list(names) == self.columns:
            return self
        if len(names) != len(self._parts):
            raise ValueError(f"obs has the columns {names}; expected as many as {self.columns}")
        layout = [c | {"name": n} for c, n in zip(self._settings["layout"], names, strict=True)]
        return ObsEncoding(layout, scalar=not self._shape)

    def _agrees_with(self, other: ObsEncoding) -> bool:
        """Return whether the two give the same numbers for every cell that is known to them."""

        def meaning(column: dict[str, Any]) -> dict[str, Any]:
            fill = column["fill"] if "marks_empty" in column else None
            keys = [*map(cell_values.category_key, column.get("categories", ()))]
            return column | {"name": tidy(column["name"]), "fill": fill, "categories": keys}

        own, theirs = ([*map(meaning, one._settings["layout"])] for one in (self, other))
        return own == theirs

    def _decoded(self, values: Any) -> dict[str, Any]:
        """Return the cells of each column, given a batch of observations."""
        matrix = np.reshape(values, (len(values), -1))
        pairs = zip(self._parts, self._spans, strict=True)
        return {part.name: part.decode(matrix[:, span]) for part, span in pairs}

    def _translate(self, values: Any, source: ObsEncoding, used: Flags) -> Floats:
        """Encode afresh what `source` encoded. An unknown cell is refused in the `used` rows."""
        matrix = np.where(used[:, None], np.reshape(values, (len(used), len(source.names))), 0)
        columns = [*source._decoded(matrix).values()]
        for own, theirs in zip(self._parts, source._parts, strict=True):
            if own.elements != theirs.elements:
                raise ValueError(f"these rows have {theirs.names}, but the learner has {own.names}")
        recoded, unknown = self._encode_columns(columns, lambda row: f"row {row}")
        for row, at in np.argwhere(unknown & used[:, None])[:1]:
            raise ValueError(
                f"row {row}: {self._describe(at, columns[at][row])}. The learner's first table had "
                "no such cell, so it has no place for one; fit it on all the tables together"
            )
        return recoded.reshape(-1, *self._shape)

    def _describe(self, at: int, cell: Any) -> str:
        """Say what is unknown about a cell of the column at this position."""
        part = self._parts[at]
        if isinstance(part, CategoryColumn):
            is_blank = cell_values.category_key(cell) in ("", *cell_values.MISSING_LABEL)
        else:
            is_blank = bool(np.isnan(part.numbers([cell])).any())
        shown = repr(cell[:80]) if isinstance(cell, str) else cell_values.category_key(cell)[:80]
        return f"column {part.name!r} " + (
            "is empty" if is_blank else f"has the unseen value {shown}"
        )


def _as_array(obs: Any) -> Any:
    """Return an array of numbers, or else one of objects in which each cell keeps its type."""
    if hasattr(obs, "tocsr"):
        raise TypeError("obs must be a table, a row or an array, got a sparse matrix")
    try:
        array = np.asarray(obs)
    except ValueError:  # Its rows hold vectors beside other cells.
        return np.array(obs, object)
    return array if array.dtype.kind in "biufO" else np.array(obs, object)


def _batch_shape(array: Any, width: int) -> tuple[int, ...] | None:
    """Return () for one row of this width and (n,) for a batch of them, or else None."""
    if width == 1 and array.ndim < 2:
        return tuple(array.shape)
    return tuple(array.shape[:-1]) if array.ndim in (1, 2) and array.shape[-1] == width else None
