"""Choosing features for a log: as many as its rows can fill, and few enough to solve directly."""

import itertools
import math

import numpy as np

from fastvfa._arguments import Floats, at_least, instance_of
from fastvfa.data import Transitions
from fastvfa.features.base import Features
from fastvfa.features.binary import OneHot, TileCoder

MOST_WEIGHTS = 3000
ROWS_PER_WEIGHT = 8
MOST_TILES = 10


def features_for(data: Transitions, *, n_actions: int | None = None) -> Features:
    """A table if the observations are a few integers, or else tiles over their ranges.

    Each action has weights of its own, so the more there are the fewer the features. By default
    `n_actions` counts those in `data`; 1 suits a predictor.
    """
    obs = instance_of(data, Transitions, "data", "a Transitions").obs
    if not isinstance(obs, np.ndarray) or not len(obs):
        raise ValueError("data must have rows of plain observations to choose features from")
    if n_actions is None:
        n_actions = 1 if data.action is None else len(np.unique(data.action))
    sample = np.concatenate([obs, data.next_obs[~data.terminated]]).astype(np.float64)
    whole = bool((sample == np.floor(sample)).all())
    return compact_features(sample, whole, len(data), at_least(n_actions, 1, "n_actions"))


def compact_features(sample: Floats, whole: bool, rows: int, n_actions: int) -> Features:
    """`sample` includes the extremes, and `whole` says that every value is an integer."""
    low, high = sample.min(axis=0), sample.max(axis=0)
    cells = math.prod(np.ravel(high - low + 1).tolist())
    if whole and cells * n_actions <= max(min(MOST_WEIGHTS, rows / ROWS_PER_WEIGHT), 64):
        return OneHot(high - low + 1, start=low)
    return compact_tiles(*usual_range(sample), rows, n_actions)


def usual_range(sample: Floats) -> tuple[Floats, Floats]:
    """The range of the sample, less any far outliers."""
    first, last = np.quantile(sample, [0.002, 0.998], axis=0)
    margin = np.where(last > first, (last - first) / 4, np.inf)
    return _opened(
        np.maximum(sample.min(axis=0), first - margin),
        np.minimum(sample.max(axis=0), last + margin),
    )


def compact_tiles(low: Floats, high: Floats, rows: int, n_actions: int) -> TileCoder:
    """Tiles all dimensions together if the rows allow it, or else pairs, or else each alone."""
    budget = min(MOST_WEIGHTS, rows / ROWS_PER_WEIGHT) / n_actions
    dimensions = np.size(low)
    for size, tilings in itertools.product((dimensions, min(dimensions, 2), 1), (8, 4)):
        cells = budget / (tilings * math.comb(dimensions, size))
        if (tiles := min(int(cells ** (1 / size)) - 1, MOST_TILES)) >= 3:
            break
    groups = None if size == dimensions else itertools.combinations(range(dimensions), size)
    return TileCoder(*_opened(low, high), tiles=max(tiles, 2), tilings=tilings, groups=groups)


def _opened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A constant dimension still needs a range."""
    return low, np.where(high > low, high, low + np.maximum(np.abs(low), 1))
