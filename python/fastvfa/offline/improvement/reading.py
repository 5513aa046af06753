"""Picking out, from any form of observation, the dimensions that a policy uses."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Floats, floats
from fastvfa.data import ObsEncoding, Transitions
from fastvfa.data.by_name import is_labelled, is_list_of_rows
from fastvfa.data.encoded_columns import Flags
from fastvfa.envs.layouts import Layout
from fastvfa.learners.labelled import is_numeric, warn_of_unknown

# Larger numbers are all alike to a policy, and do not fit single precision.
LARGEST_NUMBER = 1e30


@dataclass(frozen=True)
class Reader:
    """Knows the log's observations, and which of their columns and dimensions are used.

    It keeps the encoding of only the used columns, so no other's categories reach a saved file.
    """

    shape: list[int]  # of one observation of the log
    layout: Layout
    logged_columns: list[str] | None
    encoding: ObsEncoding | None
    encoded: list[int]  # the log's dimensions that `encoding` gives, or else all of them
    used: list[int]  # places in `encoded`, the most useful first

    @classmethod
    def of(cls, data: Transitions, dimensions: list[int]) -> Self:
        shape, encoding = list(data.obs.shape[1:]), data.obs_encoding
        if encoding is None and data.obs_names:
            encoding = ObsEncoding.of_numbers(data.obs_names, np.median(data.obs, axis=0).ravel())
        if encoding is None:
            return cls(shape, data.obs_layout, None, None, [*range(math.prod(shape))], dimensions)
        columns = sorted({encoding.sources[d] for d in dimensions})
        encoded = [d for d, source in enumerate(encoding.sources) if source in columns]
        used = [encoded.index(d) for d in dimensions]
        return cls(shape, None, encoding.columns, encoding.subset(columns), encoded, used)

    @property
    def names(self) -> list[str]:
        """A name for each used dimension."""
        return [self.encoding.names[at] if self.encoding else f"obs[{at}]" for at in self.used]

    @property
    def columns(self) -> list[str]:
        """The names of the used columns, the most useful first."""
        if self.encoding is None:
            return self.names
        columns, sources = self.encoding.columns, self.encoding.sources
        return list(dict.fromkeys(columns[sources[at]] for at in self.used))

    def own_names(self, names: list[str]) -> list[str]:
        """Given a new name for each column of the log, or each used one, return the latter."""
        logged, own = self.logged_columns or [], self.encoding.columns if self.encoding else []
        if len(names) == len(logged):
            return [names[logged.index(name)] for name in own]
        if not logged and len(names) != len(self.encoded):
            raise ValueError(f"obs has the columns {names}; expected {len(self.encoded)} of them")
        return names

    def read(self, obs: Any) -> tuple[Floats, Flags, bool]:
        """Return the used dimensions, which rows have an unknown cell, and if it is one row."""
        if self.encoding is None:
            rows, is_single = self._numbers(obs)
            if not np.isfinite(rows[:, self.used]).all():
                raise ValueError("obs has a number that is not finite")
            return self.pick(rows), np.zeros(len(rows), bool), is_single
        values, unknown = self.encoding.encode(self._own_columns(obs))
        # An array of one cell is one observation if the log's were such arrays, and not a batch.
        is_array = isinstance(obs, list | np.ndarray) and not is_list_of_rows(obs)
        is_single = unknown.ndim == 1 or (is_array and self.shape == [1] and np.shape(obs) == (1,))
        warn_of_unknown(self.encoding, unknown)
        rows = self.pick(values.reshape(-1, len(self.encoded)))
        return rows, np.atleast_2d(unknown).any(axis=1), is_single

    def pick(self, encoded: Floats) -> Floats:
        return np.clip(encoded[:, self.used], -LARGEST_NUMBER, LARGEST_NUMBER)

    def _own_columns(self, obs: Any) -> Any:
        """Drop the unused columns from observations that are to be read by position."""
        assert self.encoding is not None
        assert self.logged_columns is not None
        names, logged = self.encoding.columns, self.logged_columns
        if len(names) == len(logged) or is_labelled(obs, names):
            return obs
        if is_numeric(obs):
            rows, is_single = self._numbers(obs)
            return rows[0, self.encoded] if is_single else rows[:, self.encoded]
        cells = np.array(obs, object)
        if cells.shape[-1:] != (len(logged),):
            raise ValueError(f"obs has shape {cells.shape}; expected a cell for each of {logged}")
        return cells[..., [logged.index(name) for name in names]]

    def _numbers(self, obs: Any) -> tuple[Floats, bool]:
        """Return a row of all the log's dimensions for each observation, and if there is one."""
        size = math.prod(self.shape)
        if self.layout and not isinstance(obs, np.ndarray):
            is_single = not isinstance(obs, list)
            rows = _core.read_rows([obs] if is_single else obs, "obs", self.layout)
            return floats(rows, "obs").reshape(-1, size), is_single
        numbers = floats(obs, "obs")
        is_single = numbers.shape == tuple(self.shape) or (numbers.shape == () and size == 1)
        if not is_single and (not numbers.ndim or math.prod(numbers.shape[1:]) != size):
            expected = f"expected {tuple(self.shape)}, or a batch of those"
            raise ValueError(f"obs has shape {numbers.shape}; {expected}")
        return numbers.reshape(-1, size), is_single
