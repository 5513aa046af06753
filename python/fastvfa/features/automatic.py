"""Choosing features from a sample of observations, with nothing for the user to tune."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from fastvfa._arguments import Floats
from fastvfa.features.base import Concat, Features
from fastvfa.features.binary import OneHot, TileCoder

# Up to this many combinations of integers get a table of their own.
LARGEST_TABLE = 2**18

# A dimension's reach is this many times its range under a random policy, which is about how much
# farther a trained policy goes.
REACH = 2.5
TILES_IN_REACH = 8

# Tiles along each dimension. Unvisited hashed tiles are free, so the grid far exceeds the reach.
TILES = 2**16

# The most hashed weights for each grid, shared out among the actions.
WEIGHTS = 2**19

# Past this many dimensions a joint tile is rarely visited twice, so small groups are tiled too.
MOST_JOINT_DIMENSIONS = 6
MOST_GROUPS = 64
MOST_DIMENSIONS = 512


def table_for(low: Floats, high: Floats) -> OneHot | None:
    """Return a table over the integers from `low` to `high`, or None if it would be too large."""
    counts = high - low + 1
    if low.size > 1 and math.prod(counts.ravel().tolist()) > LARGEST_TABLE:
        return None
    return OneHot(counts, start=low)


def tiles_for(
    sample: Floats, low: Floats, high: Floats, categorical: NDArray[np.bool_], n_actions: int
) -> Features:
    """Return fine and coarse hashed grids, scaled to the sample. The bounds may be infinite."""
    sample = np.sort(sample.T).T  # Sorted columns make the quantiles several times quicker.
    first, lower, middle, upper, last = np.quantile(sample, [0.001, 0.25, 0.5, 0.75, 0.999], axis=0)
    seen = np.where(last > first, last - first, sample[-1] - sample[0])
    declared = high - low
    # A dimension that was constant takes its scale from its bounds, or else from its magnitude.
    guess = np.where(
        (declared > 0) & (declared < 1e30), declared, TILES_IN_REACH * np.maximum(np.abs(first), 1)
    )
    reach = np.where(seen > 0, np.minimum(REACH * seen, np.maximum(declared, seen)), guess)
    groups = _groups(low.size)
    # Small groups of dimensions have few tilings each, so they need finer tiles to tell as much.
    second = 2 * reach if groups is None else reach / 4
    quartile = np.minimum(middle - lower, upper - middle)
    reaches = [reach, second, *_finer_reaches(reach, quartile)]
    tilings = 16 if groups is None else 4
    size = max(
        min(WEIGHTS * (1 if groups is None else 4) // n_actions, 2 ** (9 + 3 * low.size)), 2**12
    )
    grids = []
    for across in reaches:
        half = across / TILES_IN_REACH * TILES / 2
        # A categorical dimension gets tiles one unit wide, so no two labels ever share a tile.
        tiles = np.where(categorical, np.maximum(declared, 1), TILES)
        lows = np.where(categorical, low, middle - half)
        highs = np.where(categorical, low + tiles, middle + half)
        grids.append(TileCoder(lows, highs, tiles=tiles, tilings=tilings, groups=groups, size=size))
    return Concat(*grids)


def _finer_reaches(reach: Floats, quartile: Floats) -> list[Floats]:
    """Return the reaches of extra grids for skewed values, which would mostly share one tile."""
    # A normal sample's reach is 23 times the gap from its median to a quartile.
    crowding = reach / np.where(quartile > 0, 23 * quartile, reach)
    crowding = np.where(crowding > 8, crowding, 1)
    levels = min(math.ceil(math.log(crowding.max(), 8)), 4)
    return [reach / crowding ** (level / levels) for level in range(1, levels + 1)]


def _groups(dimensions: int) -> list[list[int]] | None:
    if dimensions <= MOST_JOINT_DIMENSIONS:
        return None
    everything = list(range(dimensions))
    if math.comb(dimensions, 3) <= MOST_GROUPS:
        triples = [list(triple) for triple in itertools.combinations(everything, 3)]
    else:
        # Each round shuffles the dimensions and splits them up, so all are used equally often.
        rounds = math.ceil(3 * MOST_GROUPS / dimensions)
        shuffle = np.random.default_rng(0).permutation
        hands = [np.array_split(shuffle(dimensions), dimensions // 3) for _ in range(rounds)]
        triples = [sorted(group.tolist()) for hand in hands for group in hand]
    return [*triples, *[everything] * 4]
