"""Smooth features of the states: overlapping tiles, or the hidden layer of a network."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fastvfa._arguments import Floats, Integers
from fastvfa.offline.improvement.scaling import Scale

# Each dimension alone is tiled at these resolutions.
RESOLUTIONS = (2, 5, 13)

# Then come groups of dimensions, as (how many, tiles across each), while there is room for them.
INTERACTIONS = ((2, 3), (3, 2), (2, 5), (3, 3), (4, 2), (2, 9), (3, 5), (4, 3))

# The units of the network bend over these multiples of the inputs' spread.
SHARPNESS = (0.4, 0.8, 1.6)

ROWS_AT_A_TIME = 4096


@dataclass(frozen=True)
class Tiles:
    """Grids of triangular tiles, which is what tile coding becomes with many tilings.

    Each grid lists its dimensions, with the number of tiles across each.
    """

    name: ClassVar[str] = "tiles"
    ridge: ClassVar[float] = 0.1
    grids: list[list[list[int]]]

    @classmethod
    def within(cls, budget: int, scales: list[Scale]) -> Tiles:
        """Choose the grids. The dimensions come most useful first."""

        def grid(dimensions: tuple[int, ...], across: int) -> list[list[int]]:
            return [[d, scales[d].n_tiles(across)] for d in dimensions]

        grids, size = [], 0
        for count, across in [*((1, across) for across in RESOLUTIONS), *INTERACTIONS]:
            leading = range(len(scales) if count == 1 else min(len(scales), 12))
            for dimensions in sorted(itertools.combinations(leading, count), key=sum):
                new = grid(dimensions, across)
                cells = math.prod(tiles for _, tiles in new)
                is_needed = (count, across) == (1, RESOLUTIONS[0])
                if new not in grids and (is_needed or size + cells <= budget):
                    grids.append(new)
                    size += cells
        return cls(grids)

    @cached_property
    def group_sizes(self) -> list[int]:
        return [1, *(math.prod(tiles for _, tiles in grid) for grid in self.grids)]

    def features(self, scales: list[Scale], obs: Floats) -> Any:
        # With a row for each feature, the products below run along contiguous memory.
        dimensions, counts, peaks, spans = self._sides
        places = np.array([scale.place(x) for scale, x in zip(scales, obs.T, strict=True)])
        # The peaks of a side's tiles are spread evenly over the places from 0 to 1.
        positions = (places[dimensions] * (counts[:, None] - 1)).astype(np.float32)
        tiles = np.maximum(1 - np.abs(positions.repeat(counts, axis=0) - peaks), 0)
        groups = [np.ones((1, len(obs)), np.float32)]
        for first, *others in spans:
            cells = tiles[first]
            for span in others:
                cells = (cells[:, None] * tiles[span]).reshape(-1, len(obs))
            groups.append(cells)
        return np.concatenate(groups).T

    @cached_property
    def _sides(self) -> tuple[Integers, Integers, Any, list[list[slice]]]:
        """The dimension and count of each side, its tiles' numbers, and where each grid's lie."""
        sides = sorted({(d, n) for grid in self.grids for d, n in grid})
        dimensions, counts = np.array(sides).T
        ends = dict(zip(sides, counts.cumsum().tolist(), strict=True))
        spans = [[slice(ends[d, n] - n, ends[d, n]) for d, n in grid] for grid in self.grids]
        peaks = np.concatenate([np.arange(n, dtype=np.float32) for n in counts])
        return dimensions, counts, peaks[:, None], spans


@dataclass(frozen=True)
class HiddenLayer:
    """The inputs of a network, and a layer of tanh units with random weights.

    Only the layer after it is fitted, by least squares (Rahimi and Recht 2008).
    """

    name: ClassVar[str] = "network"
    ridge: ClassVar[float] = 0.03
    weights: Any
    biases: Any

    @classmethod
    def within(cls, budget: int, scales: list[Scale], rng: np.random.Generator) -> HiddenLayer:
        n_inputs = sum(scale.n_inputs for scale in scales)
        sharpness = np.repeat(SHARPNESS, budget // len(SHARPNESS)) / np.sqrt(len(scales))
        weights = rng.normal(size=(n_inputs, len(sharpness))) * sharpness
        return cls(weights.astype(np.float32), rng.normal(size=len(sharpness)).astype(np.float32))

    @property
    def group_sizes(self) -> list[int]:
        return [1, len(self.weights), *[len(self.biases) // len(SHARPNESS)] * len(SHARPNESS)]

    def features(self, scales: list[Scale], obs: Floats) -> Any:
        inputs = network_inputs(scales, obs)
        hidden = np.tanh(inputs @ self.weights + self.biases)
        return np.hstack([np.ones((len(obs), 1), np.float32), inputs / 2, 0.3 * hidden])


type Basis = Tiles | HiddenLayer


def features_of(basis: Basis, scales: list[Scale], obs: Floats) -> Any:
    """Return the features of each observation, in single precision. The first is a constant."""
    matrix = np.empty((len(obs), sum(basis.group_sizes)), np.float32)
    for first in range(0, len(obs), ROWS_AT_A_TIME):
        rows = slice(first, first + ROWS_AT_A_TIME)
        matrix[rows] = basis.features(scales, obs[rows])
    return matrix


def network_inputs(scales: list[Scale], obs: Floats) -> Any:
    columns = [scale.inputs(column) for scale, column in zip(scales, obs.T, strict=True)]
    return np.concatenate(columns, axis=1, dtype=np.float32)
